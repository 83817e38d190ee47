"""The assistant under test: chunking, retrieval and answerers."""
