"""Two-sided p-values for paired differences, and their adjustment for many tries."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from realgain.stats.mean import cluster_sums, finite_vector

# With four clusters the smallest possible p is 2 / 2⁴, which is above SUGGESTIVE_P.
MIN_CLUSTERS = 5
SUGGESTIVE_P = 0.1
# Means of repeats that are equal on paper can differ by this share of the largest.
ROUNDING = 1e-9
# Every mean of up to ten whole-number repeats is a multiple of 1 / _LATTICE.
_LATTICE = 2520
_MAX_LATTICE_WORK = 5_000_000
_MAX_ENUMERATED = 16
_MAX_FLIPPED = 128
_DRAWS = 20_000


def sign_test(better: int, worse: int) -> float:
    """Exact sign test on the questions that differ; for pass/fail, McNemar's test.

    >>> round(sign_test(4, 7), 2), round(sign_test(2, 9), 3), sign_test(0, 0)
    (0.55, 0.065, 1.0)
    """
    from scipy.special import bdtr

    if min(better, worse) < 0 or better % 1 or worse % 1:
        raise ValueError(f"better and worse must be counts, not {better} and {worse}")
    if abs(better - worse) <= 1:
        return 1.0
    return 2 * float(bdtr(min(better, worse), int(better + worse), 0.5))


def sign_flip_test(differences: ArrayLike, clusters: ArrayLike | None = None) -> float:
    """How often swapping the arms of whole clusters gives a total this far from 0.

    Exact for a few clusters and for whole-number scores; a seeded simulation otherwise.

    >>> round(sign_flip_test([1] * 8), 4), sign_flip_test([1] * 8, clusters=[0] * 4 + [1] * 4)
    (0.0078, 0.5)
    """
    sums = differing_sums(finite_vector(differences, "differences"), clusters)
    sizes, total = np.sort(np.abs(sums)), abs(float(sums.sum()))
    if not len(sums) or total <= ROUNDING * sizes[-1]:
        return 1.0
    if sizes[-1] - sizes[0] <= ROUNDING * sizes[-1]:
        return sign_test(int(np.sum(sums > 0)), int(np.sum(sums < 0)))
    reached = total - ROUNDING * sizes[-1]
    if len(sizes) <= _MAX_ENUMERATED:
        totals = np.zeros(1)
        for size in sizes:
            totals = np.concatenate([totals - size, totals + size])
        return float(np.mean(np.abs(totals) >= reached))
    return _on_lattice(sizes, total) or _simulated(sizes, reached)


def differing_sums(
    differences: NDArray[np.float64], clusters: ArrayLike | None
) -> NDArray[np.float64]:
    """The summed difference of each cluster in which the arms differ."""
    sums = cluster_sums(differences, clusters)
    return sums[np.abs(sums) > ROUNDING * float(np.abs(differences).max())]


def _on_lattice(sizes: NDArray[np.float64], total: float) -> float | None:
    """The exact p by Fourier transform, where sizes are multiples of one step and that is cheap."""
    scaled = sizes * _LATTICE
    if sizes[-1] > 1e9 or scaled[0] < 0.5 or np.abs(scaled - np.rint(scaled)).max() > 1e-6:
        return None
    whole = np.rint(scaled).astype(np.int64)
    step = int(np.gcd.reduce(whole))
    steps, counts = np.unique(whole // step, return_counts=True)
    most = int(steps @ counts)
    points = 1 << most.bit_length()
    if points * len(steps) > _MAX_LATTICE_WORK:
        return None
    angles = 2 * np.pi * np.arange(points // 2 + 1) / points
    spectrum = np.exp(-0.5j * most * angles)
    for size, count in zip(steps, counts, strict=True):
        spectrum *= np.cos(angles * size / 2) ** count
    # chance[k]: the clusters that come up negative add up to k steps.
    chance = np.fft.irfft(spectrum, points)
    tail = chance[: (most - round(total * _LATTICE / step)) // 2 + 1].sum()
    return float(np.clip(2 * tail, 1e-12, 1))


def _simulated(sizes: NDArray[np.float64], reached: float) -> float:
    """Flip the largest clusters one by one; the many small ones add up to a normal variable."""
    rng = np.random.default_rng(0)
    small, large = sizes[:-_MAX_FLIPPED], sizes[-_MAX_FLIPPED:]
    totals = rng.normal(0, np.sqrt(np.sum(small**2)), _DRAWS) - large.sum()
    for size in large:
        totals += 2 * size * rng.integers(0, 2, _DRAWS, dtype=bool)
    return (1 + int(np.sum(np.abs(totals) >= reached))) / (1 + _DRAWS)


def holm(p_values: Sequence[float]) -> list[float]:
    """Adjust p-values for how many there are (Holm 1979), keeping their order.

    >>> holm([0.04, 0.01, 0.5])
    [0.08, 0.03, 0.5]
    """
    if not all(0 <= p <= 1 for p in p_values):
        raise ValueError(f"p_values must lie between 0 and 1, not {list(p_values)}")
    adjusted, highest = [0.0] * len(p_values), 0.0
    for rank, index in enumerate(sorted(range(len(p_values)), key=list(p_values).__getitem__)):
        highest = max(highest, (len(p_values) - rank) * float(p_values[index]))
        adjusted[index] = min(1.0, highest)
    return adjusted
