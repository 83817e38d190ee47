import krippendorff
import numpy as np
import orjson
import pytest
from statsmodels.stats.inter_rater import cohens_kappa
from statsmodels.stats.proportion import proportion_confint

from realgain.stats.agreement import agreement, contrast, krippendorff_alpha, rate


def read(path):
    return [orjson.loads(line) for line in path.read_bytes().splitlines()]


def test_gpt4_against_people_on_nq301(shared_data):
    rows = read(shared_data / "judges/nq301-judge/labels.jsonl")
    rows = [row for row in rows if row["gpt4"] is not None]
    found = agreement(*([row[name] for row in rows] for name in ("gpt4", "human", "cluster")))
    assert round(found.agreement.value, 3) == 0.848
    assert round(found.kappa.value, 3) == 0.695
    assert found.false_pass.value == pytest.approx(89 / (89 + 583))
    assert found.false_fail.value == pytest.approx(137 / (137 + 679))
    unclustered = cohens_kappa([[679, 137], [89, 583]])
    assert found.kappa.interval.low < unclustered.kappa_low
    assert found.kappa.interval.high > unclustered.kappa_upp


@pytest.mark.parametrize("level", ["nominal", "ordinal", "interval"])
@pytest.mark.parametrize("criterion", ["faithfulness", "appropriateness", "completeness"])
def test_alpha_matches_the_krippendorff_package_on_mtrag(shared_data, criterion, level):
    rated = [
        row[f"human_{criterion}"] for row in read(shared_data / "judges/mtrag-judge/labels.jsonl")
    ]
    table = [[scores.get(f"r{rater}", np.nan) for scores in rated] for rater in range(1, 8)]
    assert krippendorff_alpha([list(scores.values()) for scores in rated], level) == pytest.approx(
        krippendorff.alpha(table, level_of_measurement=level)
    )


@pytest.mark.parametrize("ratings", [[], [[1], [0]], [[1, 1], [1, 1], [0]]])
def test_alpha_is_unknown_without_overlap_or_variety(ratings):
    assert krippendorff_alpha(ratings) is None


@pytest.mark.parametrize("passed", [0, 7, 40])
def test_rate_without_clusters_is_wilsons(passed):
    assert rate([1] * passed + [0] * (40 - passed)).interval == pytest.approx(
        proportion_confint(passed, 40, method="wilson")
    )


def test_one_cluster_tells_nothing():
    assert rate([1, 1, 0], ["page"] * 3).interval == (0, 1)


def test_a_judge_that_passes_everything_has_kappa_zero():
    found = agreement([1] * 50, [1] * 45 + [0] * 5)
    assert found.agreement.value == pytest.approx(0.9)
    assert found.kappa.value == pytest.approx(0)
    assert found.false_pass.value == 1


def test_figures_that_need_a_failed_answer_are_unknown_without_one():
    found = agreement([1] * 9, [1] * 9)
    assert (found.kappa, found.false_pass, found.false_fail.value) == (None, None, 0)


@pytest.mark.parametrize("pass_rate", [0.5, 0.85])
def test_intervals_cover_when_errors_gather_on_pages(pass_rate):
    rng = np.random.default_rng(0)
    pages, error = np.arange(120) // 6, 0.15
    judge_rate = pass_rate * (1 - error) + (1 - pass_rate) * error
    kappa = 1 - error / (judge_rate * (1 - pass_rate) + pass_rate * (1 - judge_rate))
    covered = []
    for _ in range(600):
        people = rng.random(120) < pass_rate
        found = agreement(people ^ (rng.random(120) < rng.beta(0.6, 3.4, 20)[pages]), people, pages)
        measures = (found.agreement, found.kappa, found.false_pass, found.false_fail)
        truths = (1 - error, kappa, error, error)
        covered.append(
            [m.interval.low <= t <= m.interval.high for m, t in zip(measures, truths, strict=True)]
        )
    assert np.mean(covered, axis=0).min() >= 0.93


def test_contrast_of_paired_groups_is_the_paired_difference():
    rng = np.random.default_rng(0)
    before, after = rng.normal(size=(2, 40))
    second = np.arange(80) >= 40
    gap = contrast(np.r_[before, after], ~second, second, np.arange(80) % 40, 0)
    assert gap.mean == pytest.approx(np.mean(after - before))
    assert gap.se == pytest.approx(np.std(after - before, ddof=1) / 40**0.5, rel=0.1)
