"""How far apart reruns of one arm land."""

import numpy as np
from numpy.typing import ArrayLike, NDArray


def run_spread(run_means: ArrayLike) -> NDArray[np.float64]:
    """Max − min of two or three runs, along the last axis.

    A range grows with the number of runs while their mean gets more precise. So k > 3 runs
    give the mean range of their triples, scaled by √(3/k).

    >>> float(run_spread([0.70, 0.74, 0.72]).round(2))
    0.04
    """
    means = np.sort(np.asarray(run_means, dtype=float), axis=-1)
    runs = means.shape[-1]
    if runs <= 3:
        return np.asarray(means[..., -1] - means[..., 0])
    # A triple's range is half the sum of its three gaps: 1.5 times the mean gap between two runs.
    below = np.arange(1, runs)
    mean_gap = np.diff(means) @ (below * (runs - below)) / (runs * (runs - 1) / 2)
    return np.asarray(1.5 * mean_gap * np.sqrt(3 / runs))


def is_flaky(scores: NDArray[np.float64]) -> NDArray[np.bool_]:
    """For each question of a table of questions × repeats, whether its scored repeats differ."""
    return np.asarray(np.fmax.reduce(scores, axis=1) > np.fmin.reduce(scores, axis=1))
