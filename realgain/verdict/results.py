"""One arm's scores, as arrays of questions × repeats."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Stop:
    """The look at which a candidate was given up: inside `repeat`, after `questions` of them."""

    repeat: int
    questions: int
    planned_repeats: int
    planned_questions: int


@dataclass(frozen=True)
class Results:
    """What one arm scored.

    A NaN in `scores` is an error where `lost` is true. Any other NaN was never due: the metric
    does not apply to that question, or the run stopped before it.
    """

    source: str
    ids: list[str]
    scores: dict[str, NDArray[np.float64]]
    lost: dict[str, NDArray[np.bool_]]
    # One value a question: cluster, type, category and any other column that can be a slice.
    fields: dict[str, list[str | None]] = field(default_factory=dict)
    dataset_sha: str | None = None
    # For each model name that was asked for, the models that replied.
    served: dict[str, list[str]] = field(default_factory=dict)
    # Unix times of the first and the last answer.
    measured: tuple[float, float] | None = None
    stop: Stop | None = None
    # What the reader decided that the user should hear, such as a column left out.
    notes: list[str] = field(default_factory=list)
