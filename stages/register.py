"""Check the config, and record the hypothesis and the rule before any call."""

from realgain.pipeline import Experiment, holdout_requested, run


def main() -> None:
    experiment = Experiment.load()
    if holdout_requested():
        experiment.check_nomination()
    experiment.register()


if __name__ == "__main__":
    run(main)
