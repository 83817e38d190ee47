"""The most that one experiment may spend."""

from collections.abc import Iterator
from contextlib import contextmanager

from realgain.errors import RealgainError
from realgain.models.store import Spending


class BudgetError(RealgainError):
    """The run stopped cleanly, and a higher budget resumes it."""


class Budget:
    """Counts over all of an experiment's stages and reruns, so only raising it resumes."""

    def __init__(self, limit_usd: float | None, spent: Spending) -> None:
        self.limit_usd = limit_usd
        self.spent = spent
        self.any_unpriced = False
        self._in_flight = 0

    def check(self) -> None:
        """Stop the run unless there is room for one more call, priced at the average so far."""
        if self.limit_usd == 0:
            raise BudgetError(
                "budget_usd=0 is a preview, so no call was made. Raise it to run the experiment."
            )
        average = self.spent.usd / max(1, self.spent.calls)
        expected = self.spent.usd + (self._in_flight + 1) * average
        if self.limit_usd is not None and expected > self.limit_usd:
            raise BudgetError(
                f"Stopped at budget_usd={self.limit_usd:g}. Every reply so far is stored: run "
                "again with a higher budget_usd to pay for the rest."
            )

    @contextmanager
    def reserved(self) -> Iterator[None]:
        self.check()
        self._in_flight += 1
        try:
            yield
        finally:
            self._in_flight -= 1

    def charge(self, cost_usd: float | None) -> None:
        self.any_unpriced |= cost_usd is None
        self.spent.calls += 1
        self.spent.usd += cost_usd or 0.0
