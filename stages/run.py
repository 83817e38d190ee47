"""Retrieve, answer and judge one repeat of both arms."""

import sys

from realgain.pipeline import Experiment, run


def main() -> None:
    Experiment.load().run_repeat(int(sys.argv[1]))


if __name__ == "__main__":
    run(main)
