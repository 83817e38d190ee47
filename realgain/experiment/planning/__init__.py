"""From conf/ to a plan: two fixed arms and how to run them."""
