"""Watches a repeat, and gives up on the candidate at the first look that it fails."""

import asyncio
from collections import deque
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from realgain.dataset.question import Question
from realgain.experiment.planning.plan import Plan
from realgain.experiment.running.run_files import RESULTS, Row, read_lines
from realgain.experiment.workspace.project import ARMS
from realgain.stats.stopping import looks, should_stop, spread_order
from realgain.verdict.results import Stop
from realgain.verdict.rule import DEFAULT_PRIMARY, Rule
from realgain.verdict.scale import scale_of


class Looks:
    """A look uses a fixed prefix of a fixed order, so the stop is the same at any concurrency."""

    def __init__(
        self, plan: Plan, rule: Rule, questions: Sequence[Question], repeat: int, runs: Path
    ) -> None:
        clusters = [question.cluster for question in questions]
        self.order = spread_order([question.id for question in questions], clusters, seed=0)
        self.primary = rule.primary or DEFAULT_PRIMARY
        self.stop: Stop | None = None
        self._bar = -(rule.margin or 0.0)
        self._repeat, self._repeats = repeat, plan.repeats
        self._scale = scale_of(self.primary, np.empty(0), rule, plan.scale_of(self.primary))
        self._clusters = np.unique(np.array(clusters, dtype=str), return_inverse=True)[1][
            self.order
        ]
        self._ahead = deque(x for x in looks(len(questions), plan.repeats) if x.repeat == repeat)
        self._decided = asyncio.Event()
        # Arm × position in the order × repeat.
        self._scores = np.full((len(ARMS), len(questions), repeat), np.nan)
        self._arrived = [0] * len(questions)
        self._whole_prefix = 0
        self._position = {questions[place].id: at for at, place in enumerate(self.order)}
        for arm in ARMS:
            for earlier in range(1, repeat):
                for row in read_lines(runs / arm / str(earlier) / RESULTS):
                    self._note(arm, row)

    async def admits(self, position: int, overrun: int) -> bool:
        """Whether to start this trial of the candidate.

        Work goes on while a look waits for its slowest reply, but only `overrun` trials past it.
        """
        while self._ahead and position >= self._ahead[0].questions + overrun:
            await self._decided.wait()
        return self.stop is None

    def record(self, arm: str, row: Row) -> None:
        self._arrived[self._note(arm, row)] += 1
        arrived = self._arrived
        while self._whole_prefix < len(arrived) and arrived[self._whole_prefix] == len(ARMS):
            self._whole_prefix += 1
        while self._ahead and self._ahead[0].questions <= self._whole_prefix:
            look = self._ahead.popleft()
            differences = self._differences(look.questions)
            if should_stop(look, differences, self._clusters, self._scale.span or 1, self._bar):
                self.stop = Stop(self._repeat, look.questions, self._repeats, len(arrived))
                self._ahead.clear()
            self._wake()

    def abandon(self) -> None:
        """The run is ending on an error, so no look will be decided: free those who wait."""
        self._ahead.clear()
        self._wake()

    def _wake(self) -> None:
        self._decided.set()
        self._decided = asyncio.Event()

    def _note(self, arm: str, row: Row) -> int:
        position = self._position[row["id"]]
        self._scores[ARMS.index(arm), position, row["repeat"] - 1] = row.get(self.primary)
        return position

    def _differences(self, prefix: int) -> NDArray[np.float64]:
        scores = self._scores.copy()
        scores[:, prefix:, -1] = np.nan
        with np.errstate(invalid="ignore"):
            baseline, candidate = np.nansum(scores, axis=2) / (~np.isnan(scores)).sum(axis=2)
        differences: NDArray[np.float64] = self._scale.sign * (candidate - baseline)
        return differences
