"""Time and memory of a 10,000-draw paired bootstrap, against batched scipy.stats.bootstrap.

python -m bench.bootstrap [--questions N]
"""

import argparse
import time
import tracemalloc

import numpy as np
from scipy import stats

from realgain.stats import paired_bootstrap


def by_scipy(a, b):
    # Given the differences, which is its fastest use.
    return stats.bootstrap(
        (b - a,), np.mean, n_resamples=10_000, batch=20, method="percentile", rng=0
    ).confidence_interval


def measure(bootstrap, a, b):
    tracemalloc.start()
    start = time.process_time()
    low, high = bootstrap(a, b)
    seconds, peak = time.process_time() - start, tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    print(
        f"  {bootstrap.__name__}: {seconds:.3f} CPU-s, {peak / 1e6:.0f} MB, {low:.4f} … {high:.4f}"
    )
    return seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--questions", type=int, default=100_000)
    scores = np.random.default_rng(0).random((2, parser.parse_args().questions))
    for name, (a, b) in {"pass/fail": (scores < 0.7) * 1.0, "continuous": scores}.items():
        print(name)
        print(f"  {measure(by_scipy, a, b) / measure(paired_bootstrap, a, b):.1f}× as fast")


if __name__ == "__main__":
    main()
