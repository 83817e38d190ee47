"""Git, the project's files and its shared state."""
