"""Makes a plan's calls, and writes each repeat's results."""
