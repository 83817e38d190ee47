"""How many requests one endpoint gets at a time."""

import asyncio
import time
from collections import deque


class Limiter:
    """Starts at one, opens fully after the first attempt, and halves when throttled.

    The first request goes alone so that a bad key or a swapped model costs one call, not many.
    """

    def __init__(self, most: int) -> None:
        self._most = most
        self._limit = 1.0
        self._opened = False
        self._halved_at = 0.0
        self._active = 0
        self._waiting: deque[asyncio.Future[None]] = deque()

    async def acquire(self) -> float:
        """Wait for a slot; the result goes back to `release`."""
        while self._active + 1 > self._limit:
            self._waiting.append(asyncio.get_running_loop().create_future())
            await self._waiting[-1]
        self._active += 1
        return time.monotonic()

    def release(self, acquired_at: float, *, throttled: bool = False) -> None:
        self._active -= 1
        if not self._opened:
            self._opened, self._limit = True, self._most
        if not throttled:
            self._limit = min(self._most, self._limit + 0.25)
        elif acquired_at > self._halved_at:  # one burst of refusals is one signal
            self._limit, self._halved_at = max(1.0, self._limit / 2), time.monotonic()
        free = int(self._limit) - self._active
        while free > 0 and self._waiting:
            waiter = self._waiting.popleft()
            if not waiter.done():
                waiter.set_result(None)
                free -= 1
