"""Read, extend and split the golden set."""

from realgain.pipeline import Experiment, run, say


def main() -> None:
    say(*Experiment.load().prepare_questions())


if __name__ == "__main__":
    run(main)
