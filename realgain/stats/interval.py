"""Intervals, and the one for a pass rate."""

import math
from statistics import NormalDist
from typing import NamedTuple


class Interval(NamedTuple):
    low: float
    high: float


def upper_tail(level: float) -> float:
    """The probability at which a two-sided interval of this level ends."""
    if not 0 < level < 1:
        raise ValueError(f"level must be between 0 and 1, such as 0.95, not {level}")
    return (1 + level) / 2


def t_quantile(df: float, level: float = 0.95) -> float:
    """How many standard errors a two-sided interval reaches to each side."""
    from scipy.special import stdtrit

    return float(stdtrit(df, upper_tail(level)))


def t_tails(estimate: float, se: float, df: float) -> float:
    """The two-sided p of a t-test against 0."""
    from scipy.special import stdtr

    if se == 0:
        return float(estimate == 0)
    return 2 * float(stdtr(df, -abs(estimate) / se))


def wilson(passed: float, total: float, level: float = 0.95) -> Interval:
    """Score interval for a pass rate (Wilson 1927). `passed` may be a sum of question means.

    >>> low, high = wilson(36, 50)
    >>> round(low, 2), round(high, 2)
    (0.58, 0.83)
    """
    if not 0 <= passed <= total or total <= 0:
        raise ValueError(f"need 0 <= passed <= total and total > 0, not {passed} of {total}")
    z = NormalDist().inv_cdf(upper_tail(level))
    centre = (passed + z**2 / 2) / (total + z**2)
    reach = z * math.sqrt(passed * (total - passed) / total + z**2 / 4) / (total + z**2)
    return Interval(
        0.0 if passed == 0 else centre - reach, 1.0 if passed == total else centre + reach
    )
