"""The one error that users see."""


class RealgainError(Exception):
    """Says where, what and the mend. The command line prints it with no traceback."""
