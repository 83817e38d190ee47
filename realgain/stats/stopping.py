"""When to give up on a candidate. A look can end a run; it can never declare a win."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from realgain.digest import digest
from realgain.stats.mean import mean_difference

# A run stops when its estimate happens to be low, so an ordinary interval would sit too low.
WIDEN_AFTER_STOP = 1.25

# The boundary is Wald's straight line: with a share t of the trials done, stop if
# z√t < _SLOPE·t − _HEAD_START. A higher line saves calls and loses wins: see docs/stopping.md.
_SLOPE = 2.0
_HEAD_START = 0.52
# Under a margin most candidates are meant to pass, and the runs' spread bars none of them.
_SLACK_UNDER_MARGIN = 0.4
_LOOKS_IN_FIRST_REPEAT = 16
_LOOKS_IN_LATER_REPEATS = 8

# Below these the standard error is itself a guess.
_MIN_QUESTIONS = 20
_MIN_CLUSTERS = 5


@dataclass(frozen=True)
class Look:
    """Once `questions` of repeat `repeat` (from 1) are done, stop if z is below `threshold`."""

    repeat: int
    questions: int
    threshold: float


def looks(questions: int, repeats: int) -> list[Look]:
    """The fixed points at which a run may stop, in order.

    >>> [(look.repeat, look.questions) for look in looks(400, 2)][14:18]
    [(1, 375), (1, 400), (2, 50), (2, 100)]
    """
    planned = []
    for repeat in range(1, repeats + 1):
        steps = _LOOKS_IN_FIRST_REPEAT if repeat == 1 else _LOOKS_IN_LATER_REPEATS
        for done in sorted({questions * step // steps for step in range(1, steps + 1)}):
            trials = (repeat - 1) * questions + done
            if done >= _MIN_QUESTIONS and trials < questions * repeats:
                share = trials / (questions * repeats)
                planned.append(Look(repeat, done, (_SLOPE * share - _HEAD_START) / share**0.5))
    return planned


def spread_order(ids: Sequence[str], clusters: Sequence[str | None] | None, seed: int) -> list[int]:
    """Row numbers in an order of which every prefix holds each cluster in proportion.

    The order of the ids depends on the seed alone, not on the order of the rows.
    """

    def uniform(kind: str, name: str) -> float:
        return int(digest(seed, kind, name), 16) / 2**128

    members: dict[tuple[str, str], list[int]] = defaultdict(list)
    for row, question in enumerate(ids):
        cluster = None if clusters is None else clusters[row]
        members[("alone", question) if cluster is None else ("cluster", cluster)].append(row)

    places = []
    for name, rows in members.items():
        offset = uniform(*name)
        rows.sort(key=lambda row: uniform("question", ids[row]))
        places += [((rank + offset) / len(rows), ids[row], row) for rank, row in enumerate(rows)]
    return [row for _, _, row in sorted(places)]


def _z_score(
    differences: ArrayLike, clusters: ArrayLike | None, span: float, bar: float = 0.0
) -> float:
    """Standard errors by which the mean difference clears `bar`; NaN on too little data."""
    values = np.asarray(differences, dtype=np.float64)
    scored = ~np.isnan(values)
    if scored.sum() < _MIN_QUESTIONS:
        return math.nan
    groups = None if clusters is None else np.asarray(clusters)[scored]
    if groups is not None and len(set(groups.tolist())) < _MIN_CLUSTERS:
        return math.nan
    estimate = mean_difference(values[scored], groups, span)
    lead = estimate.mean - bar
    if estimate.se == 0:
        return math.copysign(math.inf, lead) if lead else 0.0
    return lead / estimate.se


def should_stop(
    look: Look, differences: ArrayLike, clusters: ArrayLike | None, span: float, bar: float = 0.0
) -> bool:
    """Whether a win has become unlikely.

    `differences` has one value a question, higher for a better candidate and NaN where lost.
    `clusters` has a code for each, as for `mean_difference`.
    `bar` is what the candidate must beat: 0, or minus the non-inferiority margin.
    """
    slack = _SLACK_UNDER_MARGIN if bar < 0 else 0.0
    return _z_score(differences, clusters, span, bar) < look.threshold - slack
