"""CPU time of `realgain compare` against pandas reading the same two files, each a new process.

python -m bench.compare_speed [--questions N]
"""

import argparse
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

READERS = {"jsonl": "pd.read_json(path, lines=True)", "csv": "pd.read_csv(path)"}


def results(questions, rate, rng):
    rows = np.tile(np.arange(questions), 3)
    return pd.DataFrame(
        {
            "id": [f"q{row}" for row in rows],
            "repeat": np.repeat([1, 2, 3], questions),
            "cluster": [f"page{row // 10}" for row in rows],
            "correctness": rng.random(len(rows)) < rate,
            "latency_s": rng.lognormal(size=len(rows)).round(3),
        }
    )


def cpu_seconds(*command):
    """The least of three runs."""
    times = []
    for _ in range(3):
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        times.append(after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime)
    return min(times)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--questions", type=int, default=100_000)
    questions, rng = parser.parse_args().questions, np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder:
        for name, rate in ("a", 0.70), ("b", 0.71):
            table = results(questions, rate, rng)
            table.to_json(Path(folder, f"{name}.jsonl"), orient="records", lines=True)
            table.to_csv(Path(folder, f"{name}.csv"), index=False)
        for suffix, read in READERS.items():
            paths = [str(Path(folder, f"{name}.{suffix}")) for name in "ab"]
            code = f"import pandas as pd\nfor path in {paths}: {read}"
            reading = cpu_seconds(sys.executable, "-c", code)
            comparing = cpu_seconds(Path(sys.executable).with_name("realgain"), "compare", *paths)
            ratio = comparing / reading
            print(f"{suffix}: pandas {reading:.2f} s, realgain {comparing:.2f} s, {ratio:.1f}×")


if __name__ == "__main__":
    main()
