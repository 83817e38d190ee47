import numpy as np
import pytest

from bench.correction import PAIR, differences, page_draws, read_systems, real_draws
from realgain.errors import RealgainError
from realgain.stats import mean_difference
from realgain.stats.correction import MIN_LABELLED, corrected_difference


def sample(labelled=60, questions=300):
    rng = np.random.default_rng(1)
    people = rng.choice([-1.0, 0.0, 1.0], questions, p=[0.15, 0.6, 0.25])
    judge = np.where(rng.random(questions) < 0.25, 1.0, people)
    return np.where(np.arange(questions) < labelled, people, np.nan), judge, people


def test_gain_is_the_regression_estimate_at_the_judges_overall_mean():
    seen, judge, people = sample()
    slope, intercept = np.polyfit(judge[:60], people[:60], 1)
    correction = corrected_difference(seen, judge, None, 1)
    assert correction.weight == pytest.approx(slope)
    assert correction.gain.mean == pytest.approx(intercept + slope * judge.mean())
    assert correction.labelled == 60


def test_a_judge_that_favours_the_candidate_has_a_positive_bias():
    seen, judge, _ = sample()
    assert corrected_difference(seen, judge, None, 1).bias.interval().low > 0


def test_with_every_label_the_judge_plays_no_part():
    _, judge, people = sample()
    pages = np.arange(300) % 23
    gain = corrected_difference(people, judge, pages, 1).gain
    assert gain.interval() == pytest.approx(mean_difference(people, pages, 1).interval())


@pytest.mark.parametrize("sign", [0, -1])
def test_a_constant_or_contrary_judge_leaves_the_labels_alone(sign):
    seen, _, people = sample()
    correction = corrected_difference(seen, sign * people, None, 1)
    assert correction.weight == 0
    assert correction.gain.mean == pytest.approx(people[:60].mean())


def test_questions_that_the_judge_lost_are_left_out():
    seen, judge, _ = sample()
    lost = np.r_[np.nan, judge[1:]]
    assert corrected_difference(seen, lost, None, 1) == corrected_difference(
        seen[1:], judge[1:], None, 1
    )


def test_too_few_labels_are_refused():
    seen, judge, _ = sample(labelled=MIN_LABELLED - 1)
    with pytest.raises(RealgainError, match=f"at least {MIN_LABELLED}"):
        corrected_difference(seen, judge, None, 1)


@pytest.mark.parametrize("resample", [None, "questions", "pages"])
def test_sixty_labels_undo_exact_matchs_bias_on_real_answers(shared_data, resample):
    systems = read_systems(shared_data)
    pair = differences(*(systems[name] for name in PAIR), "exact_match")
    corrected, uncorrected, width, labels_alone = real_draws(
        np.random.default_rng(5), *pair, draws=1000, resample=resample
    )
    assert corrected >= 0.93
    assert uncorrected == 0
    assert width <= labels_alone


def test_interval_covers_when_the_bias_varies_by_page():
    corrected, uncorrected, _, _ = page_draws(np.random.default_rng(5), pages=20, draws=1000)
    assert corrected >= 0.93 > uncorrected
