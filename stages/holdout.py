"""Confirm the nominated candidate, once."""

from realgain.pipeline import Experiment, holdout_requested, run, say, show


def main() -> None:
    if not holdout_requested():
        say("The holdout stays locked. Only `dvc repro holdout` spends it.")
        return
    for comparison in Experiment.load().confirm():
        show(comparison)


if __name__ == "__main__":
    run(main)
