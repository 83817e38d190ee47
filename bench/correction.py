"""Coverage and width of the corrected gain, on NQ301's systems and on simulated pages.

Run: python -m bench.correction [--data ../shared/data]
"""

import argparse
from itertools import combinations
from pathlib import Path

import numpy as np
import orjson

from realgain.stats import mean_difference
from realgain.stats.correction import MIN_LABELLED, corrected_difference

LABELLED = 60
PAIR = ("fid-kd", "text-davinci-003-zeroshot")


def read_systems(data):
    return {
        path.stem: {row["id"]: row for row in map(orjson.loads, path.read_bytes().splitlines())}
        for path in sorted((data / "judges/nq301-systems").glob("*.jsonl"))
    }


def differences(baseline, candidate, judge):
    """People's and the judge's differences, on the questions where all four values exist."""
    values = np.array(
        [
            [arm[i][column] for column in ("human", judge) for arm in (baseline, candidate)]
            for i in baseline
        ],
        dtype=float,
    )
    values = values[~np.isnan(values).any(axis=1)]
    return values[:, 1] - values[:, 0], values[:, 3] - values[:, 2]


def one_draw(rng, people, judge, clusters, truth, labelled):
    """Whether the corrected and the judge's interval cover; the corrected and the labels' width."""
    chosen = rng.choice(len(people), labelled, replace=False)
    seen = np.full(len(people), np.nan)
    seen[chosen] = people[chosen]
    corrected = corrected_difference(seen, judge, clusters, 1).gain.interval()
    plain = mean_difference(judge, clusters, 1).interval()
    alone = mean_difference(people[chosen], None if clusters is None else clusters[chosen], 1)
    low, high = alone.interval()
    return (
        corrected.low <= truth <= corrected.high,
        plain.low <= truth <= plain.high,
        corrected.high - corrected.low,
        high - low,
    )


def real_draws(rng, people, judge, draws, labelled=LABELLED, resample=None):
    """`resample` is None (these very questions), "questions" or "pages"."""
    results = []
    pages = []
    if resample == "pages":
        # NQ has no pages. Noisy sorting by people's difference makes 60 whose questions are alike.
        pages = np.array_split(np.argsort(people + rng.normal(0, 0.7, len(people))), 60)
    for _ in range(draws):
        rows, clusters = np.arange(len(people)), None
        if resample == "questions":
            rows = rng.integers(len(people), size=len(people))
        elif resample == "pages":
            drawn = [pages[page] for page in rng.integers(len(pages), size=len(pages))]
            rows = np.concatenate(drawn)
            clusters = np.repeat(np.arange(len(drawn)), [len(page) for page in drawn])
        results.append(one_draw(rng, people[rows], judge[rows], clusters, people.mean(), labelled))
    return np.mean(results, axis=0)


def page_draws(rng, pages, draws, labelled=LABELLED, questions=300):
    """Uneven pages on which both the effect and the judge's bias vary. The true gain is 0."""
    results = []
    for _ in range(draws):
        clusters = rng.choice(pages, questions, p=rng.dirichlet(np.full(pages, 3.0)))
        ease = 0.8 + rng.normal(0, 1, questions)
        effect = rng.normal(0, 0.5, pages)[clusters]
        passed = [ease + side * effect + rng.normal(0, 0.7, questions) > 0 for side in (-1, 1)]
        lax = rng.beta(1, 2, pages)[clusters]
        judged = [
            np.where(truth, rng.random(questions) > 0.07, rng.random(questions) < false_pass)
            for truth, false_pass in zip(passed, (0.1, lax), strict=True)
        ]
        people, judge = (after.astype(float) - before for before, after in (passed, judged))
        results.append(one_draw(rng, people, judge, clusters, 0.0, labelled))
    return np.mean(results, axis=0)


def show(case, results):
    results = np.atleast_2d(results)
    covered, plain, width, alone = results.mean(axis=0)
    worst = f" (worst {results[:, 0].min():.1%})" if len(results) > 1 else ""
    print(f"| {case} | {covered:.1%}{worst} | {plain:.1%} | {width / alone:.2f} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    systems = read_systems(parser.parse_args().data)
    rng = np.random.default_rng(0)
    pair = differences(*(systems[name] for name in PAIR), "exact_match")
    pairs = [differences(a, b, "gpt4") for a, b in combinations(systems.values(), 2)]
    print(f"{PAIR[1]} − {PAIR[0]}: people {pair[0].mean():+.3f}, exact match {pair[1].mean():+.3f}")
    print("| Case | Corrected covers | Judge alone covers | Width ÷ labels alone |")
    print("|---|---|---|---|")
    for resample in (None, "questions", "pages"):
        how = f", {resample} resampled" if resample else ""
        show(f"That pair, exact match{how}", real_draws(rng, *pair, 4000, resample=resample))
        show(
            f"{len(pairs)} pairs, GPT-4{how}",
            [real_draws(rng, *each, 600, resample=resample) for each in pairs],
        )
    show(
        f"{len(pairs)} pairs, GPT-4, questions resampled, {MIN_LABELLED} labelled",
        [real_draws(rng, *each, 600, MIN_LABELLED, "questions") for each in pairs],
    )
    for pages in (8, 20, 50):
        for labelled in (MIN_LABELLED, LABELLED):
            show(
                f"Simulated, {pages} pages, {labelled} labelled",
                page_draws(rng, pages, 3000, labelled),
            )


if __name__ == "__main__":
    main()
