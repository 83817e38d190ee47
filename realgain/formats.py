"""The version that stored files carry."""

from realgain.errors import RealgainError

FORMAT = 1


def check_format(found: int, where: object) -> None:
    if found > FORMAT:
        raise RealgainError(
            f"{where}: written by a newer realgain, in format {found}; this one reads up to "
            f"{FORMAT}. Upgrade realgain."
        )
