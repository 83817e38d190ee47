"""Confirm the nominated candidate, once. Only `dvc repro holdout` unlocks it."""

from realgain.cli.entry import run, say
from realgain.experiment.invocation import holdout_requested


def main() -> None:
    if not holdout_requested():
        say("The holdout stays locked. Only `dvc repro holdout` spends it.")
        return
    from realgain.experiment.holdout import confirm
    from realgain.experiment.params import read_config
    from realgain.experiment.project import Project
    from realgain.report.experiment import show_record

    project = Project.find()
    for record in confirm(project, read_config(project)):
        show_record(record)


if __name__ == "__main__":
    run(main)
