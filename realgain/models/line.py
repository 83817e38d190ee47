"""One endpoint in use: its connection, its pace and its recent failures."""

import asyncio
import time
from collections.abc import Callable

from realgain.digest import digest
from realgain.errors import RealgainError
from realgain.models.budget import Budget
from realgain.models.endpoint import Connection, Endpoint, Reply, Request, TransientError
from realgain.models.limiter import Limiter
from realgain.models.store import Spending

# After this many calls in a row have used up their retries, the endpoint is taken to be down.
FAILURES_WHEN_DOWN = 10


class DeadlineError(TransientError):
    """No whole reply arrived within the endpoint's `timeout_s`."""


class Line:
    """Connects on first use, so a run with every reply stored needs no server and no SDK.

    `vet` sees each new reply, and raises RealgainError if it came from the wrong model.
    """

    def __init__(self, endpoint: Endpoint, concurrency: int, vet: Callable[[Reply], None]) -> None:
        self.endpoint = endpoint
        self.failures_in_a_row = 0
        self._limiter = Limiter(concurrency)
        self._identity = digest(endpoint.identity())
        self._vet = vet
        self._spent = Spending()
        self._opening = asyncio.Lock()
        self._connection: Connection | None = None
        self._refusal: RealgainError | None = None

    @property
    def down(self) -> bool:
        return self.failures_in_a_row >= FAILURES_WHEN_DOWN

    def key(self, request: Request, repeat: int, draw: str) -> str:
        return digest(self._identity, request, repeat, draw)

    async def open(self) -> Connection:
        async with self._opening:
            if self._connection is None:
                connection = self.endpoint.connect()
                try:
                    await connection.check()
                except BaseException:
                    await connection.close()
                    raise
                self._connection = connection
        return self._connection

    async def close(self) -> None:
        if self._connection is not None:
            await self._connection.close()

    async def send(self, request: Request, seed: int, budget: Budget) -> Reply:
        """One attempt."""
        slot = await self._limiter.acquire()
        throttled = False
        try:
            if self._refusal:
                raise self._refusal
            with budget.reserved(self._spent):
                reply = await self._timed(request, seed)
                budget.charge(reply.cost_usd)
                self._spent.add(reply.cost_usd)
            self._vet(reply)
            return reply
        except TransientError as error:
            throttled = error.throttled
            raise
        except RealgainError as error:
            self._refusal = error
            raise
        finally:
            self._limiter.release(slot, throttled=throttled)

    async def _timed(self, request: Request, seed: int) -> Reply:
        connection = self._connection or await self.open()
        started = time.perf_counter()
        try:
            # A total deadline: keep-alive bytes reset an SDK's own timeout for ever.
            async with asyncio.timeout(self.endpoint.timeout_s):
                reply = await connection.send(request, seed)
        except TimeoutError:
            raise DeadlineError(f"no reply within timeout_s={self.endpoint.timeout_s:g}") from None
        reply.seconds = round(reply.seconds or time.perf_counter() - started, 6)
        reply.at = round(time.time(), 3)
        reply.cost_usd = self.endpoint.cost(reply)
        return reply
