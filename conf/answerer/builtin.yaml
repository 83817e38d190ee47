# Picks a sentence from the passages. Not an LLM.
provider: builtin
temperature: 0.7
