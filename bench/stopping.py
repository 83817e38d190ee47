"""What stopping early saves and loses, with the product's own looks and rule.

Run: python -m bench.stopping [--runs 1000] [--data ../shared/data]
"""

import argparse
from dataclasses import dataclass
from functools import partial
from itertools import permutations
from pathlib import Path
from statistics import NormalDist

import numpy as np
import orjson

from realgain.stats.stopping import looks, should_stop, spread_order
from realgain.verdict.comparing import compare_results
from realgain.verdict.results import Results, Stop
from realgain.verdict.rule import Rule

# Trials already in flight when a look says stop.
OVERRUN = 8
MIX = {-0.05: 0.25, 0.0: 0.5, 0.06: 0.25}


@dataclass(frozen=True)
class Trial:
    """Both arms' scores in full, as questions × repeats, and the true gain."""

    baseline: np.ndarray
    candidate: np.ndarray
    clusters: np.ndarray | None
    gain: float


def simulated(rng, gain, questions=300, repeats=3, pages=False):
    """An answer passes when its question's ease plus the draw's luck is above 0.

    The baseline passes 73%, and 25% of its questions are flaky over three repeats. The candidate
    shifts each question's ease by its own amount, and with `pages` each page's too.
    """
    mean_ease, luck, by_question, by_page = 0.7, 0.5, 0.4, 0.3 if pages else 0.0
    count = questions // 8
    page = rng.integers(count, size=questions) if pages else np.arange(questions)
    ease = (
        mean_ease + 0.9 * rng.normal(size=questions) + 0.19**0.5 * rng.normal(size=questions)[page]
    )
    normal = NormalDist()
    target = normal.inv_cdf(normal.cdf(mean_ease / np.hypot(1, luck)) + gain)
    shift = target * np.linalg.norm([1, luck, by_question, by_page]) - mean_ease
    change = shift + rng.normal(0, by_question, questions) + rng.normal(0, by_page, questions)[page]
    baseline, candidate = (
        (arm[:, None] + rng.normal(0, luck, (questions, repeats)) > 0).astype(float)
        for arm in (ease, ease + change)
    )
    return Trial(baseline, candidate, page if pages else None, gain)


def replayed(rng, pairs, questions=300):
    """Questions drawn with replacement, and three of each one's ten real repeats for each arm."""
    first, second = pairs[rng.integers(len(pairs))]
    rows = rng.integers(len(first), size=questions)
    repeats = rng.permuted(np.tile(np.arange(10), (questions, 1)), axis=1)
    return Trial(
        first[rows[:, None], repeats[:, :3]],
        second[rows[:, None], repeats[:, 3:6]],
        None,
        second.mean() - first.mean(),
    )


def read_cruxeval(data):
    models = []
    for path in sorted((data / "results/cruxeval-output").glob("*.jsonl")):
        rows = [orjson.loads(line) for line in path.read_bytes().splitlines()]
        rows.sort(key=lambda row: (row["id"], row["repeat"]))
        models.append(np.array([row["correct"] for row in rows], dtype=float).reshape(-1, 10))
    return models


def run_until_stopped(trial, bar):
    """The look that ends the run, if any, and the candidate's scores as they stand then."""
    questions, repeats = trial.candidate.shape
    ids = [str(row) for row in range(questions)]
    pages = None if trial.clusters is None else [str(page) for page in trial.clusters]
    order = np.array(spread_order(ids, pages, seed=0))
    seen = np.full_like(trial.candidate, np.nan)
    for look in looks(questions, repeats):
        done, column = order[: look.questions], look.repeat - 1
        seen[done, column] = trial.candidate[done, column]
        rows = done if look.repeat == 1 else order
        differences = np.nanmean(seen[rows], axis=1) - trial.baseline[rows, : look.repeat].mean(1)
        clusters = None if trial.clusters is None else trial.clusters[rows]
        if should_stop(look, differences, clusters, 1.0, bar):
            return look, seen
    return None, trial.candidate


def compare(trial, candidate, rule, stop=None):
    ids = [str(row) for row in range(len(candidate))]
    fields = {} if trial.clusters is None else {"cluster": [str(page) for page in trial.clusters]}

    def arm(name, scores, stop=None):
        lost = np.zeros(scores.shape, dtype=bool)
        return Results(name, ids, {"correctness": scores}, {"correctness": lost}, fields, stop=stop)

    return compare_results(arm("baseline", trial.baseline), arm("candidate", candidate, stop), rule)


def play(trial, margin=None):
    """Calls used at 3 and at 2 a trial, a pass without and with looks, and whether it covered."""
    rule = Rule(margin=margin)
    questions, repeats = trial.candidate.shape
    printed = fixed = compare(trial, trial.candidate, rule)
    look, seen = run_until_stopped(trial, -(margin or 0.0))
    trials = guarded = 1.0
    if look:
        stop = Stop(look.repeat, look.questions, repeats, questions)
        printed = compare(trial, seen[:, : look.repeat], rule, stop)
        guarded = (look.repeat - 1) / repeats
        trials = min(1.0, guarded + (look.questions + OVERRUN) / (questions * repeats))
    low, high = printed.metrics["correctness"].interval
    return (
        (2 * trials + guarded) / 3,
        trials,
        fixed.passed,
        printed.passed,
        low <= trial.gain <= high,
    )


def show(case, figures):
    three, two, fixed, stopping, covered = figures
    print(
        f"| {case} | {three:.1%} | {two:.1%} | {fixed:.1%} | {stopping:.1%} "
        f"| {100 * (fixed - stopping):.1f} | {covered:.1%} |",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1000)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    options = parser.parse_args()
    rng = np.random.default_rng(0)

    def measure(case, draw, margin=None):
        figures = np.mean([play(draw(), margin) for _ in range(options.runs)], axis=0)
        show(case, figures)
        return figures

    print("| Case | Calls, 3 a trial | 2 a trial | Passes, fixed | With looks | Lost | Covers |")
    print("|---|---|---|---|---|---|---|")
    for pages, name in ((False, "No pages"), (True, "Pages")):
        draw = partial(simulated, rng, pages=pages)
        mix = [measure(f"{name}, {100 * gain:+.0f} pp", partial(draw, gain)) for gain in MIX]
        show(f"**{name}, the mix**", np.dot(list(MIX.values()), mix))
        measure(f"{name}, equal, margin 5 pp", partial(draw, 0.0), margin=0.05)
        for questions, gain in (
            (200, 0.06),
            (500, 0.06),
            (2000, 0.06),
            (500, 0.035),
            (2000, 0.017),
        ):
            measure(
                f"{name}, {questions} questions, {100 * gain:+g} pp", partial(draw, gain, questions)
            )
    for repeats in (1, 5):
        for gain in (0.0, 0.06):
            measure(
                f"Pages, repeats={repeats}, {100 * gain:+.0f} pp", partial(draw, gain, 300, repeats)
            )

    models = read_cruxeval(options.data)
    pairs = list(permutations(models, 2))
    groups = {
        "3 to 8 pp worse": [(a, b) for a, b in pairs if -0.08 <= b.mean() - a.mean() <= -0.03],
        "against itself": [(model, model) for model in models],
        "3 to 8 pp better": [(a, b) for a, b in pairs if 0.03 <= b.mean() - a.mean() <= 0.08],
    }
    mix = [
        measure(f"CRUXEval, {name} ({len(group)} pairs)", partial(replayed, rng, group))
        for name, group in groups.items()
    ]
    show("**CRUXEval, the mix**", np.dot(list(MIX.values()), mix))


if __name__ == "__main__":
    main()
