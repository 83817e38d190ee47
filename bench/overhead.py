"""CPU time of a new experiment on the demo, against as many DVC stages that do nothing.

python -m bench.overhead
"""

import statistics
import tempfile
from pathlib import Path

import yaml

from bench.harness import timed

STAGES = 8
RUNS = 3


def empty_pipeline(folder):
    folder.mkdir()
    stages = {
        f"s{k}": {
            "cmd": f"python -c pass && echo ${{x}} > out{k}",
            "deps": [f"out{k - 1}"] if k else [],
            "outs": [f"out{k}"],
        }
        for k in range(STAGES)
    }
    (folder / "dvc.yaml").write_text(yaml.safe_dump({"stages": stages}))
    (folder / "params.yaml").write_text("x: 0\n")
    for command in (
        "git init",
        "git config user.name bench",
        "git config user.email bench@localhost",
        "dvc init",
        "dvc repro",
        "git add --all",
        "git commit --message start",
    ):
        timed(folder, *command.split())


def main():
    with tempfile.TemporaryDirectory() as name:
        empty, demo = Path(name, "empty"), Path(name, "demo")
        empty_pipeline(empty)
        timed(name, "realgain", "init", demo)
        pairs = [
            (
                timed(empty, "dvc", "exp", "run", "-S", f"x={run + 1}").cpu_s,
                timed(demo, "dvc", "exp", "run", "-S", f"chunking.size={500 + 50 * run}").cpu_s,
            )
            for run in range(RUNS)
        ]
    floor, ours = map(statistics.median, zip(*pairs, strict=True))
    print(f"{STAGES} empty stages {floor:.2f} s, the demo {ours:.2f} s: {ours / floor:.2f}×")


if __name__ == "__main__":
    main()
