"""Put one repeat of both arms in eval/runs: retrieved, answered and judged."""

import sys

from realgain.pipeline import Experiment, run


def main() -> None:
    Experiment.load().run_repeat(int(sys.argv[1]))


if __name__ == "__main__":
    run(main)
