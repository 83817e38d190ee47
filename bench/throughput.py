"""The peers' job through `dvc exp run`: an answer and a verdict a question, three times over.

python -m bench.throughput [--questions N] [--latency-ms MS]
"""

import argparse
import json
import tempfile
import urllib.request
from pathlib import Path

from bench.harness import peers_mock, settings, timed, write_shop

CONCURRENCY = 64


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--questions", type=int, default=2000)
    parser.add_argument("--latency-ms", type=int, default=0)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name, peers_mock(arguments.latency_ms) as url:
        folder = Path(name)
        files = write_shop(folder, arguments.questions // 10, arguments.questions, holdout=0)
        baseline = settings(
            *(f"{role}=openai" for role in ("answerer", "judge")),
            *(f"{role}.base_url={url}/v1" for role in ("answerer", "judge")),
            *(f"{role}.model={role}" for role in ("answerer", "judge")),
            "judge.criteria.faithfulness=null",
            "retrieval.top_k=3",
            f"concurrency={CONCURRENCY}",
        )
        timed(folder, "realgain", "init", "project", *files, *baseline)
        cost = timed(folder / "project", "dvc", "exp", "run")
        with urllib.request.urlopen(f"{url}/stats") as response:
            served = json.load(response)
        comparison = json.loads((folder / "project/eval/comparison.json").read_bytes())
    print(
        f"{served['requests']:,} requests, {served['request_bytes'] / 2**20:.0f} MB sent, "
        f"at most {served['peak_in_flight']} at once, "
        f"correctness {comparison['metrics']['correctness']['baseline']}: {cost}"
    )
    if arguments.latency_ms:
        floor_s = served["requests"] * arguments.latency_ms / 1000 / CONCURRENCY
        print(f"wall time is {cost.wall_s / floor_s:.2f}× calls × latency ÷ concurrency")


if __name__ == "__main__":
    main()
