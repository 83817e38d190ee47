"""Decide whether the candidate beats the baseline."""

from realgain.cli.entry import run
from realgain.experiment.aggregation import read_scores
from realgain.experiment.conclusion import conclude
from realgain.experiment.params import read_config
from realgain.experiment.plan import Plan
from realgain.experiment.project import RUNS, Project
from realgain.experiment.recording import record_result
from realgain.report.experiment import show_record


def main() -> None:
    project = Project.find()
    config, plan = read_config(project), Plan.load(project)
    record = conclude(project, config, plan, project.root / RUNS, read_scores(project))
    record_result(project, record)
    show_record(record)


if __name__ == "__main__":
    run(main)
