import tracemalloc

import numpy as np
import pytest
from scipy import stats as reference

from realgain.stats import paired_bootstrap
from realgain.stats.bootstrap import quick_bootstrap


def by_scipy(samples, statistic):
    return reference.bootstrap(
        samples, statistic, paired=True, method="percentile", n_resamples=5000, rng=1, batch=500
    ).confidence_interval


def close(interval, expected):
    return interval == pytest.approx(expected, abs=0.04 * (expected[1] - expected[0]))


@pytest.mark.parametrize("kind", ["pass/fail", "continuous"])
def test_interval_matches_scipy(kind):
    a, b = np.random.default_rng(0).lognormal(size=(2, 600))
    if kind == "pass/fail":
        a, b = (a > 1) * 1.0, (b > 0.8) * 1.0
    assert close(paired_bootstrap(a, b), by_scipy((b - a,), np.mean))


def test_binned_interval_matches_scipy_on_a_heavy_tail():
    differences = np.random.default_rng(0).lognormal(0, 2, 1500)
    assert close(quick_bootstrap(differences), by_scipy((differences,), np.mean))


@pytest.mark.parametrize("statistic", [None, np.mean])
def test_clusters_are_drawn_whole(statistic):
    rng = np.random.default_rng(0)
    codes = np.repeat(np.arange(30), rng.integers(1, 20, 30))
    b = rng.normal(size=30)[codes]
    expected = by_scipy(
        (np.bincount(codes, b), np.bincount(codes)),
        lambda sums, sizes, axis: sums.sum(axis) / sizes.sum(axis),
    )
    assert close(
        paired_bootstrap(0 * b, b, clusters=codes, statistic=statistic, draws=4000), expected
    )


def test_copies_of_a_run_are_not_more_questions():
    a, b = np.random.default_rng(0).integers(0, 2, (2, 80))
    assert paired_bootstrap(np.tile(a[:, None], 5), b) == paired_bootstrap(a, b)


def test_hierarchical_bootstrap_adds_the_noise_of_repeats():
    a, b = np.zeros((100, 1)), np.tile([0.0, 1.0, np.nan], (100, 1))
    assert paired_bootstrap(a, b) == (0.5, 0.5)
    reach = 1.96 * (0.25 / 2 / 100) ** 0.5
    assert close(paired_bootstrap(a, b, hierarchical=True, draws=3000), (0.5 - reach, 0.5 + reach))


def test_memory_does_not_grow_with_draws():
    a, b = np.random.default_rng(0).normal(size=(2, 20_000))
    tracemalloc.start()
    paired_bootstrap(a, b, draws=1000)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10e6


@pytest.mark.parametrize(
    ("a", "b", "message"),
    [([1, 0], [1, 0, 1], "pair them"), ([1], [0], "two or more"), ([1, np.nan], [1, 0], "finite")],
)
def test_unpaired_or_missing_scores_are_refused(a, b, message):
    with pytest.raises(ValueError, match=message):
        paired_bootstrap(a, b)
