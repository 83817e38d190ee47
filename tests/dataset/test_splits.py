from collections import Counter

import pytest

from realgain.dataset.question import Question
from realgain.dataset.splits import assign_splits
from realgain.errors import RealgainError


def questions(pages, each=1):
    return [
        Question(f"{page}-{n}", f"Question {n} of page {page}?", source_urls=[f"{page}.md"])
        for page in range(pages)
        for n in range(each)
    ]


def splits(rows, **options):
    return {question.id: question.split for question in assign_splits(rows, **options)}


def test_whole_clusters_are_assigned_near_the_shares():
    assigned = assign_splits(questions(2000, 2), validation=0.2)
    assert len({(q.cluster, q.split) for q in assigned}) == 2000
    counts = Counter(q.split for q in assigned)
    assert counts["holdout"] / 4000 == pytest.approx(0.3, abs=0.03)
    assert counts["validation"] / 4000 == pytest.approx(0.2, abs=0.03)


def test_adding_or_reordering_questions_moves_none():
    assert splits(questions(30)).items() <= splits(questions(90, 3)[::-1]).items()


def test_adding_a_validation_split_leaves_the_holdout_alone():
    before, after = splits(questions(99)), splits(questions(99), validation=0.2)
    assert all((before[name] == "holdout") == (after[name] == "holdout") for name in before)


def test_a_row_follows_its_clusters_given_split():
    rows = [Question("a", "A?", cluster="c", split="Test"), Question("b", "B?", cluster="c")]
    assert splits(rows, holdout=0) == {"a": "holdout", "b": "holdout"}


def test_a_cluster_is_the_rows_own_then_its_source_then_its_text():
    rows = [
        Question("a", "A?", source_urls=["p.md"], cluster="own"),
        Question("b", "B?", source_urls=["p.md", "q.md"]),
        Question("c", "Same?"),
        Question("d", "same"),
    ]
    own, source, first, second = (question.cluster for question in assign_splits(rows))
    assert (own, source, first) == ("own", "p.md", second)


@pytest.mark.parametrize(("pages", "holdout"), [(10, 3), (3, 1), (2, 0), (1, 0)])
def test_balancing_meets_the_share_and_leaves_dev_two_clusters(pages, holdout):
    counts = Counter(splits(questions(pages, 4), balanced=True).values())
    assert counts == Counter(holdout=4 * holdout, dev=4 * (pages - holdout))


def test_one_question_given_in_two_splits_is_an_error():
    rows = [
        Question("a", "Why so?", split="dev", origin="g.csv:2"),
        Question("b", "why  so", split="holdout", origin="g.csv:9"),
    ]
    with pytest.raises(RealgainError, match=r"g.csv:9: .* holdout, and also in dev at g.csv:2"):
        assign_splits(rows)


@pytest.mark.parametrize("balanced", [False, True])
def test_one_text_on_many_pages_stays_in_one_split(balanced):
    twins = [Question(f"t{page}", "Price?", source_urls=[f"{page}.md"]) for page in range(20)]
    assigned = assign_splits(questions(20) + twins, balanced=balanced)
    assert {q.split for q in assigned[:20]} == {"dev", "holdout"}
    assert {q.split for q in assigned[20:]} == {"dev"}
    assert len({(q.cluster, q.split) for q in assigned}) == 20


def test_shares_that_leave_no_dev_are_refused():
    with pytest.raises(RealgainError, match="below 1"):
        assign_splits(questions(3), holdout=0.5, validation=0.5)
