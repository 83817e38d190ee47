import pytest

from tests.projects import asked_of, flags

BETTER = "answerer.prompt=knows 3"


def run_files(project):
    paths = (path for path in (project.root / "eval/runs").rglob("*") if path.is_file())
    return {str(path.relative_to(project.root)): path.read_bytes() for path in paths}


def test_slots_are_filled_across_repeats_and_rows_keep_their_order(catalogue, mock):
    project = catalogue("concurrency=40")
    mock.latency_s = 0.5
    # Its retry finishes after the rows that follow it.
    mock.fault = lambda index, body: 500 if index == 0 else None
    project.experiment()
    assert 18 < mock.peak_in_flight <= 40
    dev = sorted(row["id"] for row in project.lines("eval/golden.jsonl") if row["split"] == "dev")
    for repeat in (1, 2, 3):
        rows = project.rows("baseline", repeat)
        assert [(row["id"], row["repeat"]) for row in rows] == [(name, repeat) for name in dev]
    assert not (project.root / "eval/runs/waiting").exists()


def test_later_stage_run_alone_pays_for_what_the_store_lacks(catalogue, mock):
    project = catalogue()
    project.experiment(BETTER)
    for path in (project.root / ".git/realgain").glob("calls.sqlite*"):
        path.unlink()
    mock.requests.clear()
    project.run("dvc", "repro", "--single-item", "--force", "run@3")
    assert len(asked_of(mock, "answerer")) == 18 * 2
    assert [row["correctness"] for row in project.rows("candidate", 3)] == [True] * 18


@pytest.mark.parametrize(
    "size",
    [{"knows": 3}, {"dev_pages": 18, "holdout_pages": 2, "parts": 12, "knows": 9}],
    ids=["whole", "stopped"],
)
def test_repeats_left_waiting_by_another_experiment_are_not_taken(catalogue, mock, size):
    project = catalogue(**size)
    ours, theirs = (flags([f"answerer.prompt=knows {knows}"]) for knows in (2, 1))
    project.run("dvc", "exp", "run", *ours)
    assert bool(project.comparison["stop"]) == ("parts" in size)
    expected = run_files(project)

    project.run("dvc", "exp", "run", "run@1", *theirs)
    assert "'run@1' is cached" in project.run("dvc", "exp", "run", "run@1", *ours)
    assert (project.root / "eval/runs/waiting/candidate/2/config.json").exists()
    mock.requests.clear()
    project.run("dvc", "repro", "--single-item", "--force", "run@2", "run@3")
    assert run_files(project) == expected
    assert mock.requests == []
