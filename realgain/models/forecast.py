"""What a run would cost, found by walking through it without sending anything."""

from collections import defaultdict
from dataclasses import dataclass
from typing import TypeVar

import orjson

from realgain.models.caller import Answered, Call
from realgain.models.endpoint import CallError, Reply
from realgain.models.line import Line
from realgain.models.store import CallStore

# Rough on purpose: between English at about 4 bytes a token and Russian at about 5.
BYTES_A_TOKEN = 4
ASSUMED_OUTPUT_TOKENS = 120

T = TypeVar("T")


@dataclass(slots=True)
class Need:
    calls: int = 0
    input_bytes: int = 0


class Forecast:
    """Stands in for a Caller. A missing reply is counted, and `stand_in` gives its value."""

    def __init__(self, store: CallStore) -> None:
        self.needs: dict[Line, Need] = defaultdict(Need)
        self.stored = 0
        self._store = store
        self._seen: set[str] = set()

    async def make(self, call: Call[T]) -> Answered[T]:
        key = call.line.key(call.request, call.repeat, call.draw)
        first_time = key not in self._seen
        self._seen.add(key)
        if reply := self._store.reply(key):
            self.stored += first_time
            return Answered(key, reply, call.parse(reply))
        if first_time:
            self.needs[call.line].calls += 1
            self.needs[call.line].input_bytes += len(orjson.dumps(call.request))
        if call.stand_in is None:
            raise CallError("not stored")
        return Answered(key, Reply("", ""), call.stand_in(key))

    @property
    def calls(self) -> int:
        return sum(need.calls for need in self.needs.values())

    def cost_usd(self, at: float) -> float | None:
        costs = [
            line.endpoint.cost(
                Reply(
                    text="{}",
                    model="",
                    input_tokens=need.input_bytes // BYTES_A_TOKEN,
                    output_tokens=need.calls * ASSUMED_OUTPUT_TOKENS,
                    at=at,
                )
            )
            for line, need in self.needs.items()
        ]
        return None if None in costs else sum(cost or 0.0 for cost in costs)
