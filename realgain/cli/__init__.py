"""The realgain command."""
