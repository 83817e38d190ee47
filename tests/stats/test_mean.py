import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats as reference
from statsmodels.stats.proportion import proportion_confint

from realgain.stats import mean_difference, paired_t, wilson


def cr2_by_matrices(values, codes):
    """Bell and McCaffrey's variance and degrees of freedom, from their matrix definition."""
    n = len(values)
    residual_maker = np.eye(n) - 1 / n
    columns = []
    for code in np.unique(codes):
        rows = codes == code
        eigenvalues, vectors = np.linalg.eigh(residual_maker[np.ix_(rows, rows)])
        inverse_root = vectors / np.sqrt(eigenvalues) @ vectors.T
        columns.append(residual_maker[:, rows] @ inverse_root @ np.ones(rows.sum()) / n)
    g = np.array(columns).T
    eigenvalues = np.linalg.eigvalsh(g.T @ g)
    return np.sum((values @ g) ** 2), eigenvalues.sum() ** 2 / np.sum(eigenvalues**2)


def test_clustered_error_and_df_match_the_matrix_definition():
    rng = np.random.default_rng(0)
    codes = np.repeat([3, 9, 4, 20, 7, 1], [30, 2, 9, 1, 14, 5])
    values = rng.normal(size=21)[codes] + 0.3 * rng.normal(size=len(codes))
    variance, df = cr2_by_matrices(values, codes)
    estimate = mean_difference(values, codes, span=2)
    assert estimate.se == pytest.approx(math.sqrt(variance + (2 / len(codes)) ** 2))
    assert estimate.df == pytest.approx(df)


@given(st.lists(st.tuples(st.integers(-4, 4), st.integers(0, 5)), min_size=2, max_size=40))
def test_interval_is_never_narrower_than_paired_t(rows):
    values, codes = zip(*rows, strict=True)
    ours, plain = mean_difference(values, codes, 4).interval(), paired_t(values).interval()
    assert ours.low < plain.low <= plain.high < ours.high


def test_paired_t_matches_scipy():
    values = np.random.default_rng(1).normal(0.2, 1, 30)
    expected = reference.ttest_1samp(values, 0)
    assert paired_t(values).interval(0.8) == pytest.approx(expected.confidence_interval(0.8))
    assert paired_t(values).p == pytest.approx(expected.pvalue)


def test_no_differing_question_still_leaves_an_interval():
    assert mean_difference([0] * 50, span=1).interval().high == pytest.approx(2.0096 / 50, abs=1e-5)


def test_one_cluster_rules_nothing_out():
    assert mean_difference([1, 1, 0], [7, 7, 7], 1).interval() == (-math.inf, math.inf)


@pytest.mark.parametrize("values", [[], [1, math.nan], [[1, 2]]])
def test_unusable_differences_are_refused(values):
    with pytest.raises(ValueError, match="differences"):
        mean_difference(values)


@pytest.mark.parametrize(("passed", "total"), [(36, 50), (0, 7), (7, 7), (1, 1000)])
def test_wilson_matches_statsmodels(passed, total):
    expected = proportion_confint(passed, total, method="wilson")
    assert wilson(passed, total) == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize("arguments", [(5, 4), (-1, 4), (0, 0), (1, 2, 95)])
def test_wilson_refuses_impossible_input(arguments):
    with pytest.raises(ValueError, match="not"):
        wilson(*arguments)
