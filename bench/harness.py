"""What the pipeline benchmarks share: a synthetic shop, a mock server and a stopwatch."""

import json
import os
import random
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

BIN = Path(sys.executable).parent
ENV = os.environ | {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}", "DVC_NO_ANALYTICS": "1"}
PEER_BENCH = Path(__file__).resolve().parents[2] / "shared" / "peer-bench"


@dataclass(frozen=True)
class Cost:
    """CPU time covers every child process; memory is the largest one's peak."""

    wall_s: float
    cpu_s: float
    peak_mb: float

    def __str__(self):
        return f"{self.wall_s:6.2f} s wall {self.cpu_s:6.2f} s CPU {self.peak_mb:5.0f} MB"


def timed(folder, *command):
    started = time.perf_counter()
    process = subprocess.Popen(
        list(map(str, command)),
        cwd=folder,
        env=ENV,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    )
    output = process.stdout.read()
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(output.decode())
    return Cost(
        time.perf_counter() - started, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024
    )


def settings(*overrides):
    return [word for override in overrides for word in ("-S", override)]


def write_shop(folder, pages, questions, holdout=0.3):
    """Pages of about 2 kB in made-up words, and questions on their sentences."""
    chance = random.Random(0)
    words = ["".join(chance.choices("bdfgklmnprstvaeiou", k=7)) for _ in range(20_000)]
    (folder / "kb").mkdir(parents=True)
    facts = []
    for page in range(pages):
        own = [(" ".join(chance.sample(words, 6)), chance.randrange(999)) for _ in range(30)]
        sections = (
            f"## {words[page + start]}\n\n"
            + " ".join(f"The {thing} takes {days} days." for thing, days in own[start : start + 10])
            for start in range(0, 30, 10)
        )
        (folder / "kb" / f"{page}.md").write_text(f"# Page {page}\n\n" + "\n\n".join(sections))
        facts.append(own)
    with (folder / "golden.jsonl").open("w") as golden:
        for number in range(questions):
            page = number % pages
            thing, days = facts[page][number // pages]
            row = {
                "id": f"q{number}",
                "question": f"How long does the {thing} take?",
                "reference": f"{days} days",
                "source_urls": [f"{page}.md"],
                "split": "holdout" if page < holdout * pages else "dev",
            }
            golden.write(json.dumps(row) + "\n")
    return ["--kb", folder / "kb", "--golden", folder / "golden.jsonl"]


@contextmanager
def peers_mock(latency_ms):
    """The server that the peers are measured against; yields its loopback URL."""
    command = [sys.executable, PEER_BENCH / "mock_server.py", f"--latency-ms={latency_ms}"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as server:
        try:
            yield f"http://127.0.0.1:{int(server.stdout.readline())}"
        finally:
            server.terminate()
