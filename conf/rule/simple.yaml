# The textbook rule, for those who registered it.
preset: simple
