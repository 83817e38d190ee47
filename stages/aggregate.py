"""Gather the repeats into per-question and per-run means."""

from realgain.cli.entry import run
from realgain.experiment.aggregation import gather_scores, write_scores
from realgain.experiment.plan import Plan
from realgain.experiment.project import RUNS, Project


def main() -> None:
    project = Project.find()
    write_scores(project, gather_scores(Plan.load(project), project.shown(RUNS)))


if __name__ == "__main__":
    run(main)
