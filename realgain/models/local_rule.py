"""Lets a plain function stand where a model would."""

from typing import Any

from realgain import __version__
from realgain.models.endpoint import Connection, Endpoint, Reply, Request


class LocalRule(Endpoint):
    """Its own connection: it needs no server."""

    provider: str = "builtin"

    def reply(self, request: Request, seed: int) -> str:
        raise NotImplementedError

    def identity(self) -> dict[str, Any]:
        # A release may change the rules, and old and new replies must not be compared.
        return super().identity() | {"release": __version__}

    def connect(self) -> Connection:
        return self

    async def check(self) -> None:
        """Nothing can be down."""

    async def send(self, request: Request, seed: int) -> Reply:
        return Reply(self.reply(request, seed), model=f"builtin {__version__}")

    async def close(self) -> None:
        """Nothing was opened."""
