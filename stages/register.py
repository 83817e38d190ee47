"""Check the config, and record the hypothesis and the rule before any call."""

from realgain.cli.entry import run
from realgain.experiment import registration
from realgain.experiment.invocation import holdout_requested
from realgain.experiment.params import read_config
from realgain.experiment.project import Project


def main() -> None:
    project = Project.find()
    if holdout_requested():
        from realgain.experiment.nomination import check_sitting

        config = read_config(project)
        check_sitting(project, config)
    else:
        registration.clear_verdict(project)
        config = read_config(project)
        registration.check_composed(project, config)
    registration.register(project, config)


if __name__ == "__main__":
    run(main)
