# Rules over words and numbers. Not an LLM.
provider: builtin
thinking: true # check the facts one by one; false is one overlap pass
