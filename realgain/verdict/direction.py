"""Which way is better for a metric in someone else's file, as far as its name tells."""

import re
from collections.abc import Sequence
from typing import Any

from realgain.tables import cell_text, fold_header

_FAULT = (
    "(toxic(ity)?|hallucinat(ions?|ed)|bias(ed)?|errors?|fail(ed|ures?)|violations?|harmful(ness)?"
    "|unsafe|mae|r?mse|ошибки|галлюцинации|токсичность)"
)
_COUNTS_ONE = re.compile(rf"(.*_)?{_FAULT}(_(rate|count))?")
_NAMES_ONE = re.compile(rf"(?<![^\W_]){_FAULT}(?![^\W_])")
_TURNED = re.compile(
    r"(^|_)(no[nt]?|without|free|anti|avoid|handl|caught|detect|fixed|recover|без)"
)
_GRADES = {"pass", "passed", "correct", "ok"}


def names_a_fault(metric: str) -> bool:
    return bool(_NAMES_ONE.search(fold_header(metric)))


def lower_is_better(metric: str, cells: Sequence[Any]) -> bool | None:
    """None where it is in doubt: tools disagree on whether 1 is the best `hallucination_score`.

    >>> [lower_is_better(name, [0]) for name in ("Tool errors", "no_errors", "toxicity_score")]
    [True, None, None]
    >>> lower_is_better("toxicity", ["PASS", "FAIL"])
    False
    """
    name = fold_header(metric)
    if not names_a_fault(name):
        return None
    if any(cell_text(cell).casefold() in _GRADES for cell in cells):
        return False
    return True if _COUNTS_ONE.fullmatch(name) and not _TURNED.search(name) else None
