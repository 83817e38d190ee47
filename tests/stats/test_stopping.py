import subprocess
import sys
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from realgain.stats.stopping import Look, looks, should_stop, spread_order


@given(st.integers(1, 5000), st.integers(1, 12))
def test_looks_move_forward_get_stricter_and_leave_the_end_to_the_rule(questions, repeats):
    planned = looks(questions, repeats)
    places = [(look.repeat, look.questions) for look in planned]
    thresholds = [look.threshold for look in planned]
    assert places == sorted(set(places))
    assert all(1 <= repeat <= repeats and 0 < done <= questions for repeat, done in places)
    assert (repeats, questions) not in places
    assert thresholds == sorted(thresholds)
    assert all(threshold < 1.645 for threshold in thresholds)  # the z of p = 0.1


def test_every_repeat_but_the_last_ends_with_a_look():
    assert [look.repeat for look in looks(301, 4) if look.questions == 301] == [1, 2, 3]


def test_order_ignores_the_order_of_rows_and_follows_the_seed():
    ids = [f"q{row}" for row in range(90)]
    pages = [None if row % 9 == 0 else f"p{row % 7}" for row in range(90)]

    def ordered(ids, pages, seed):
        return [ids[row] for row in spread_order(ids, pages, seed)]

    assert sorted(ordered(ids, pages, 0)) == sorted(ids)
    assert ordered(ids, pages, 0) == ordered(ids[::-1], pages[::-1], 0)
    assert ordered(ids, pages, 0) != ordered(ids, pages, 1)
    assert ordered(ids, None, 0) != ids


def test_a_quarter_of_the_order_holds_a_quarter_of_each_page():
    sizes = {"a": 120, "b": 40, "c": 24, "d": 12, "e": 4}
    pages = [page for page, size in sizes.items() for _ in range(size)]
    order = spread_order([str(row) for row in range(200)], pages, seed=3)
    assert Counter(pages[row] for row in order[:50]) == {p: n // 4 for p, n in sizes.items()}


def test_a_loser_stops_and_a_winner_goes_on():
    losing = np.array([-1.0] * 15 + [1.0] * 2 + [0.0] * 58)
    assert should_stop(Look(1, 75, -1.0), losing, None, 1)
    assert not should_stop(Look(2, 75, 1.0), -losing, None, 1)


@pytest.mark.parametrize("span", [0.0, 1.0])
def test_an_unchanged_candidate_stops_once_the_threshold_passes_zero(span):
    same = np.zeros(300)
    assert not should_stop(Look(1, 300, -0.1), same, None, span)
    assert should_stop(Look(1, 300, 0.1), same, None, span)


def test_an_unchanged_candidate_never_stops_under_a_margin():
    assert not any(should_stop(look, np.zeros(300), None, 1, bar=-0.02) for look in looks(300, 3))


def test_under_a_margin_a_near_miss_goes_on_and_a_clear_loser_stops():
    at_the_margin = np.array([-1.0] * 15 + [1.0] * 10 + [0.0] * 75)
    assert not should_stop(Look(1, 100, 0.25), at_the_margin, None, 1, bar=-0.05)
    assert should_stop(Look(1, 100, 0.25), at_the_margin, None, 1, bar=-0.01)


@pytest.mark.parametrize(
    ("differences", "clusters"),
    [
        ([], None),
        ([-1.0] * 19, None),
        ([-1.0] * 10 + [np.nan] * 90, None),
        ([-1.0] * 100, np.arange(100) % 4),
    ],
)
def test_too_little_data_never_stops(differences, clusters):
    assert not should_stop(Look(1, 100, 1.0), differences, clusters, 1)


def test_one_broken_page_counts_as_one_observation():
    pages = np.arange(100) // 10
    differences = np.where(pages == 0, -1.0, 0.0)
    assert should_stop(Look(1, 100, -1.2), differences, None, 1)
    assert not should_stop(Look(1, 100, -1.2), differences, pages, 1)


def test_a_look_does_not_import_scipy():
    script = (
        "import sys; from realgain.stats.stopping import *;"
        "assert should_stop(Look(1, 50, 0), [-1] * 50, range(50), 1);"
        "assert 'scipy' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_looks_save_most_calls_on_no_effect_and_keep_a_real_gain():
    from bench.stopping import play, simulated

    rng = np.random.default_rng(7)
    useless, real = (
        np.mean([play(simulated(rng, gain, pages=True)) for _ in range(60)], axis=0)
        for gain in (0.0, 0.08)
    )
    assert useless[0] < 0.45
    assert real[3] > 0.85
