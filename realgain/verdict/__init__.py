"""Two tables of results and a rule in, a Comparison out."""
