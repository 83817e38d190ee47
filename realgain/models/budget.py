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
        self._in_flight_usd = 0.0

    def check(self, next_usd: float = 0.0) -> None:
        """Stop the run unless there is room for the calls in flight, and for one at this price."""
        if self.limit_usd == 0:
            raise BudgetError(
                "budget_usd=0 is a preview, so no call was made. Raise it to run the experiment."
            )
        expected = self.spent.usd + self._in_flight_usd + next_usd
        if self.limit_usd is not None and expected > self.limit_usd:
            raise BudgetError(
                f"Stopped at budget_usd={self.limit_usd:g}. Every reply so far is stored: run "
                "again with a higher budget_usd to pay for the rest."
            )

    @contextmanager
    def reserved(self, own: Spending) -> Iterator[None]:
        """Room for a call at the average of its endpoint's `own` calls, or with none, of all."""
        basis = own if own.calls else self.spent
        price = basis.usd / max(1, basis.calls)
        self.check(price)
        self._in_flight_usd += price
        try:
            yield
        finally:
            self._in_flight_usd -= price

    def charge(self, cost_usd: float | None) -> None:
        self.any_unpriced |= cost_usd is None
        self.spent.add(cost_usd)
