"""The version that stored files carry, and the names that their writer and reader share."""

from realgain.errors import RealgainError

FORMAT = 1
RESULTS = "results.jsonl"
CONFIG = "config.json"


def check_format(found: int, where: object) -> None:
    if found > FORMAT:
        raise RealgainError(
            f"{where}: written by a newer realgain, in format {found}; this one reads up to "
            f"{FORMAT}. Upgrade realgain."
        )
