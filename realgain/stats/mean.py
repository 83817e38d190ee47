"""The mean of per-question differences, with an error that allows for clusters."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from realgain.stats.interval import Interval, t_quantile, t_tails


@dataclass(frozen=True)
class MeanEstimate:
    """`se` is infinite when it cannot be estimated: one question, or one cluster."""

    mean: float
    se: float
    df: float

    def interval(self, level: float = 0.95, widen: float = 1.0) -> Interval:
        reach = widen * self.se * t_quantile(self.df, level)
        return Interval(self.mean - reach, self.mean + reach)

    @property
    def p(self) -> float:
        """One minus the level at which the interval touches 0."""
        return t_tails(self.mean, self.se, self.df)


def mean_difference(
    differences: ArrayLike, clusters: ArrayLike | None = None, span: float | None = None
) -> MeanEstimate:
    """Estimate a mean from one difference a question; `clusters` holds an integer code for each.

    The variance is the larger of the plain and the CR2 one (Bell and McCaffrey 2002), plus
    (span / n)²: what one more question that flipped would add. That term keeps the interval
    open when few questions differ. `span` is the scale's range; None takes the largest difference.

    >>> gain = mean_difference([1] * 9 + [-1] * 2 + [0] * 49, span=1)
    >>> [round(end, 3) for end in gain.interval()]
    [0.004, 0.229]
    """
    values = finite_vector(differences, "differences")
    plain = paired_t(values)
    variance, df = plain.se**2, plain.df
    if clusters is not None:
        sizes = cluster_sums(np.ones(len(values)), clusters)
        if len(sizes) < 2:
            return MeanEstimate(plain.mean, math.inf, 1.0)
        residuals = cluster_sums(values - plain.mean, clusters)
        clustered = np.sum(residuals**2 / (1 - sizes / len(values))) / len(values) ** 2
        variance, df = max(variance, float(clustered)), cluster_df(sizes)
    if span is None:
        span = float(np.abs(values).max())
    return MeanEstimate(plain.mean, math.sqrt(variance + (span / len(values)) ** 2), df)


def paired_t(differences: ArrayLike) -> MeanEstimate:
    """The textbook estimate, which takes every question as independent.

    >>> [round(100 * end, 2) for end in paired_t([1] * 34 + [-1] * 26 + [0] * 140).interval()]
    [-3.64, 11.64]
    """
    values = finite_vector(differences, "differences")
    if len(values) == 1:
        return MeanEstimate(float(values[0]), math.inf, 1.0)
    se = float(values.std(ddof=1)) / math.sqrt(len(values))
    return MeanEstimate(float(values.mean()), se, len(values) - 1.0)


def cluster_df(sizes: ArrayLike) -> float:
    """Bell-McCaffrey degrees of freedom: clusters − 1 when sizes are even, fewer when not."""
    shares = np.asarray(sizes, dtype=float) / np.sum(np.asarray(sizes))
    pull = shares**2 / (1 - shares)
    return float(1 / (np.sum(shares**2) + pull.sum() ** 2 - np.sum(pull**2)))


def cluster_sums(values: NDArray[np.float64], clusters: ArrayLike | None) -> NDArray[np.float64]:
    """One sum for each cluster that has a question, in the order of the codes."""
    if clusters is None:
        return values
    codes = cluster_codes(clusters, len(values))
    return np.asarray(np.bincount(codes, weights=values), dtype=float)


def cluster_codes(clusters: ArrayLike, questions: int) -> NDArray[np.intp]:
    """Renumber any cluster labels as 0, 1, 2, … with no gaps."""
    labels = np.asarray(clusters)
    if labels.shape != (questions,):
        raise ValueError(f"clusters needs one label for each of {questions}, not {labels.shape}")
    if labels.dtype.kind == "i" and questions and 0 <= labels.min() <= labels.max() < 2 * questions:
        # Codes that are nearly in this form already need no sort.
        return np.asarray((np.cumsum(np.bincount(labels) > 0) - 1)[labels])
    return np.unique(labels, return_inverse=True)[1]


def finite_vector(values: ArrayLike, name: str) -> NDArray[np.float64]:
    vector = np.asarray(values, dtype=float)
    if vector.ndim != 1 or not vector.size:
        raise ValueError(f"{name} needs one number a question, not the shape {vector.shape}")
    if not np.isfinite(vector).all():
        raise ValueError(f"{name} holds NaN or infinity; leave those questions out")
    return vector
