"""Decide whether the candidate beats the baseline."""

from realgain.pipeline import Experiment, holdout_requested, run, show


def main() -> None:
    experiment = Experiment.load()
    comparison = experiment.compare()
    experiment.record(comparison)
    # Above the holdout's verdict, dev's would be taken for it.
    if not holdout_requested():
        show(comparison)


if __name__ == "__main__":
    run(main)
