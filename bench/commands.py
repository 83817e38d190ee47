"""Every command and the Python API, on a small project and on one ten times its size.

python -m bench.commands
"""

import sys
import tempfile
from pathlib import Path

from bench.harness import timed, write_shop

SIZES = [(250, 1_000), (2_500, 10_000)]
ARMS = "eval/runs/baseline eval/runs/candidate"
COMMANDS = [
    "dvc exp run -n first",
    "dvc exp run -n heads -S chunking=headings -S stop_early=false",
    "dvc exp show",
    "realgain --help",
    f"realgain compare {ARMS}",
    "realgain compare first heads",
    "realgain power",
    "realgain show",
    "realgain show heads",
    "realgain table",
    "realgain report",
    "realgain label --export sheet.xlsx",
    "realgain nominate heads",
    "dvc repro holdout",
    "realgain promote heads",
    "realgain redraw",
]


def measure(pages, questions):
    with tempfile.TemporaryDirectory() as name:
        project = Path(name, "project")
        files = write_shop(Path(name), pages, questions)
        costs = {"realgain init": timed(name, "realgain", "init", project, *files)}
        costs |= {command: timed(project, *command.split()) for command in COMMANDS}
        api = f"import realgain; realgain.compare(*{ARMS.split()})"
        return costs | {"realgain.compare(…)": timed(project, sys.executable, "-c", api)}


def main():
    small, large = (measure(*size) for size in SIZES)
    print("| Command | CPU s, 1× | CPU s, 10× | MB, 1× | MB, 10× |\n|---|---|---|---|---|")
    for command in small:
        a, b = small[command], large[command]
        print(
            f"| `{command}` | {a.cpu_s:.1f} | {b.cpu_s:.1f} | {a.peak_mb:.0f} | {b.peak_mb:.0f} |"
        )


if __name__ == "__main__":
    main()
