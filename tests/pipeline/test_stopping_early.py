import shutil

from tests.projects import asked_of


def test_loser_stops_at_the_same_place_at_any_concurrency_and_finishing_pays_the_rest(
    catalogue, mock
):
    project = catalogue(dev_pages=18, holdout_pages=2, parts=12, knows=9)
    project.experiment()
    mock.requests.clear()
    said = project.experiment("answerer.prompt=knows 7", "concurrency=1")
    stop, figures = project.comparison["stop"], project.primary
    assert project.comparison["verdict"] in ("stopped", "worse")
    assert stop["repeat"] == 1
    assert "stop_early=false" in said
    assert stop["questions"] <= len(asked_of(mock, "answerer")) <= stop["questions"] + 1
    assert not any(
        "contexts" in body["messages"][-1]["content"] for body in asked_of(mock, "judge")
    )
    assert project.rows("candidate", 3) == []

    shutil.rmtree(project.root / ".git/realgain")
    shutil.rmtree(project.root / "eval/runs")
    shutil.rmtree(project.root / ".dvc/cache")
    project.run("dvc", "exp", "remove", "--all-commits")
    mock.requests.clear()
    project.run(
        "dvc", "exp", "run", "--force", "-S", "answerer.prompt=knows 7", "-S", "concurrency=32"
    )
    assert (project.comparison["stop"], project.primary["interval"]) == (stop, figures["interval"])
    assert len(project.rows("baseline", 3)) == 216

    project.experiment("answerer.prompt=knows 7", "stop_early=false")
    assert project.comparison["verdict"] == "worse"
    assert len(asked_of(mock, "answerer")) == 216 * 3 * 2


def test_winner_gets_every_question_repeat_and_guard(catalogue):
    project = catalogue(dev_pages=18, holdout_pages=2, parts=12, knows=7)
    project.experiment("answerer.prompt=knows 9")
    assert project.comparison["verdict"] == "improved"
    for repeat in (1, 2, 3):
        assert sum(row["faithfulness"] for row in project.rows("candidate", repeat)) == 216
