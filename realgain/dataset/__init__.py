"""The knowledge base, the golden set, its splits and generated questions."""
