"""Carries the calls that failed in one stage to the next, which would retry them at full length."""

from typing import TypeVar

from realgain.experiment.running.session import Session
from realgain.models.caller import Answered, Call
from realgain.models.endpoint import CallError

T = TypeVar("T")


class Failures:
    """Stands in for the session's Caller. `note` must change with each attempt at a run."""

    def __init__(self, session: Session, note: str) -> None:
        self._caller = session.caller
        self._store = session.store
        self._note = note
        self._errors: dict[str, str] = {}

    def keep(self) -> None:
        self._store.keep_notes([(self._note, self._errors)])

    def recall(self) -> None:
        self._errors = self._store.note(self._note) or {}

    async def make(self, call: Call[T]) -> Answered[T]:
        if self._errors and (known := self._errors.get(_key(call))):
            raise CallError(known)
        try:
            return await self._caller.make(call)
        except CallError as error:
            self._errors[_key(call)] = str(error)
            raise


def _key(call: Call[T]) -> str:
    return call.line.key(call.request, call.repeat, call.draw)
