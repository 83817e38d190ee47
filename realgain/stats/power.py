"""How large a gain a set can show, and how large a set a gain needs."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import NormalDist

import numpy as np
from numpy.typing import ArrayLike

from realgain.stats.bootstrap import Floats, question_means
from realgain.stats.interval import t_quantile
from realgain.stats.mean import cluster_df, cluster_sums
from realgain.stats.significance import MIN_CLUSTERS, SUGGESTIVE_P
from realgain.stats.spread import run_spread

POWER = 0.8
MAX_QUESTIONS = 10_000_000
_DRAWS = 4000


@dataclass(frozen=True)
class Noise:
    """The variance of one question's difference in a single run, by its source."""

    pages: float
    questions: float
    repeats: float


def textbook_questions(gain: float, variance: float, power: float = POWER) -> int:
    """Questions for a two-sided z-test at 5% on independent differences (Miller 2024).

    >>> textbook_questions(0.03, 1 / 9)
    969
    """
    z = NormalDist().inv_cdf
    return math.ceil((z(0.975) + z(power)) ** 2 * variance / gain**2)


def measure_noise(a: Floats, b: Floats, clusters: ArrayLike | None) -> Noise:
    """Split the variance of b − a, two tables of questions × repeats, by the method of moments.

    With one repeat in both arms, the noise of repeats stays inside that of the questions.
    """
    differences = question_means(b) - question_means(a)
    size, total = len(differences), float(differences.var(ddof=1))
    within = [v for v in map(_repeat_variance, (a, b)) if v is not None] or [0.0]
    averaged = sum(
        variance * float(np.mean(1 / np.sum(~np.isnan(arm), axis=1)))
        for variance, arm in ((within[0], a), (within[-1], b))
    )
    sizes = cluster_sums(np.ones(size), clusters)
    pages = 0.0
    if 1 < len(sizes) < size:
        between = float(
            np.sum(cluster_sums(differences - differences.mean(), clusters) ** 2 / sizes)
        )
        inside = (total * (size - 1) - between) / (size - len(sizes))
        pages = max(
            0.0, (between - (len(sizes) - 1) * inside) / (size - float(sizes @ sizes) / size)
        )
    return Noise(float(pages), max(0.0, total - pages - averaged), within[0] + within[-1])


def _repeat_variance(scores: Floats) -> float | None:
    freedom = int(np.sum(~np.isnan(scores))) - len(scores)
    if not freedom:
        return None
    return float(np.nansum((scores - question_means(scores)[:, None]) ** 2)) / freedom


@dataclass(frozen=True)
class Design:
    """A planned experiment, and how the default rule would fare on it.

    `crowding` is the size of the cluster that the average question is in. `interval_only` is
    for a margin or a minimal effect, where gains are measured from that threshold.
    """

    noise: Noise
    questions: float
    clusters: float
    crowding: float
    df: float
    repeats: int
    span: float
    pass_fail: bool
    interval_only: bool = False

    @classmethod
    def of(
        cls, noise: Noise, cluster_sizes: ArrayLike, repeats: int, span: float, pass_fail: bool
    ) -> "Design":
        sizes = np.asarray(cluster_sizes, dtype=float)
        total = float(sizes.sum())
        df = cluster_df(sizes) if len(sizes) > 1 else 1.0
        crowding = float(sizes @ sizes) / total
        return cls(noise, total, len(sizes), crowding, df, repeats, span, pass_fail)

    def variances(self) -> Noise:
        """What each source adds to the variance of the mean difference."""
        return Noise(
            self.noise.pages * self.crowding / self.questions,
            self.noise.questions / self.questions,
            self.noise.repeats / self.repeats / self.questions,
        )

    def power(self, gain: float) -> float:
        """The chance that a true gain of this size passes, under normal errors."""
        if self.clusters < MIN_CLUSTERS:
            return 0.0
        noise, size = self.noise, self.questions
        per_question = noise.pages + noise.questions + noise.repeats / self.repeats
        if self.pass_fail and not self.interval_only:
            # A pass rate cannot rise without questions flipping, however quiet the run was.
            unexplained = gain * (1 - gain) - noise.pages - noise.questions - noise.repeats
            per_question += max(0.0, unexplained)
        variance = (per_question + noise.pages * (self.crowding - 1)) / size
        error, wobble, spread = self._draws
        estimated = np.maximum(variance * wobble, per_question / size if self.crowding > 1 else 0)
        bar = t_quantile(self.df) * np.sqrt(estimated + (self.span / size) ** 2)
        if self.repeats > 1 and noise.repeats > 0 and not self.interval_only:
            if self.pass_fail:
                flip = t_quantile(self.df, 1 - SUGGESTIVE_P) * np.sqrt(variance * wobble)
                bar = np.minimum(bar, flip + 0.5 / (self.repeats * size))
            bar = np.maximum(bar, spread * math.sqrt(noise.repeats / 2 / size))
        return float(np.mean(gain + error * math.sqrt(variance) > bar))

    def detectable_gain(self) -> float | None:
        """The smallest gain with 80% power; None if no gain has it."""
        noise = self.noise
        reach = self.span + 100 * math.sqrt(noise.pages + noise.questions + noise.repeats)
        most = 1.0 if self.pass_fail else reach
        return _least(lambda gain: self.power(gain) >= POWER, most * 1e-7, most) if most else None

    def questions_for(self, gain: float) -> int | None:
        """Questions for 80% power, on further pages like these; None past ten million."""
        found = _least(lambda size: self.grown_to(size).power(gain) >= POWER, 2, MAX_QUESTIONS)
        return None if found is None else math.ceil(found)

    def grown_to(self, questions: float) -> "Design":
        factor = questions / self.questions
        df = max(1.0, (self.df + 1) * factor - 1)
        return replace(self, questions=questions, clusters=self.clusters * factor, df=df)

    @cached_property
    def _draws(self) -> tuple[Floats, Floats, Floats]:
        """Standard draws of the estimate's error, its variance's error and the runs' spread."""
        from scipy.special import ndtri

        rng = np.random.default_rng(0)
        spread = run_spread(rng.standard_normal((_DRAWS, self.repeats)))
        # Evenly spaced quantiles leave far less simulation error than random ones.
        error = np.asarray(ndtri((np.arange(_DRAWS) + 0.5) / _DRAWS))
        return error, rng.chisquare(self.df, _DRAWS) / self.df, spread


def _least(enough: Callable[[float], bool], low: float, high: float) -> float | None:
    if not enough(high):
        return None
    while high > low * 1.001:
        middle = math.sqrt(low * high)
        low, high = (low, middle) if enough(middle) else (middle, high)
    return high
