"""The questions that a plan is run on."""
