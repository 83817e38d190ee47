"""Gather the repeats into per-question and per-run means."""

from realgain.pipeline import Experiment, run


def main() -> None:
    Experiment.load().aggregate()


if __name__ == "__main__":
    run(main)
