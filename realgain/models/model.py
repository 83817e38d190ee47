"""The settings that every chat or embedding provider shares."""

import base64
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any, ClassVar, Self
from urllib.parse import urlsplit

from pydantic import ConfigDict, Field, field_validator

from realgain.models.address import Url, is_private
from realgain.models.endpoint import Endpoint, Reply, TransientError
from realgain.models.keys import KeyVariable, read_key
from realgain.models.prices import Price, list_price

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray


class Model(Endpoint):
    """A model on a server. A setting left at None is not sent, so the server's default holds."""

    # A refused value may be a key that was pasted in the wrong place.
    model_config = ConfigDict(hide_input_in_errors=True, allow_inf_nan=False)
    plumbing: ClassVar[frozenset[str]] = Endpoint.plumbing | {"price", "local", "api_key_env"}

    model: str = Field(min_length=1)
    base_url: Url
    temperature: float | None = Field(default=None, ge=0, le=2)
    thinking: bool | None = None
    max_tokens: int | None = Field(default=None, gt=0)
    price: Price | None = None
    local: bool | None = None
    api_key_env: KeyVariable | None = None

    @field_validator("base_url", "api_key_env", mode="before")
    @classmethod
    def _default_if_null(cls, value: Any, info: Any) -> Any:
        return cls.model_fields[info.field_name].default if value is None else value

    @field_validator("base_url")
    @classmethod
    def _ready_for_a_path(cls, url: str) -> str:
        if "?" in url or "#" in url:
            raise ValueError("a base URL ends with its path: leave out ? or # and what follows")
        return url.rstrip("/")

    @field_validator("price")
    @classmethod
    def _unset_if_all_null(cls, price: Price | None) -> Price | None:
        return None if price == Price() else price

    @property
    def name(self) -> str:
        return f"{self.provider}/{self.model}"

    @property
    def host(self) -> str:
        return urlsplit(self.base_url).hostname or ""

    @property
    def hosted(self) -> bool:
        """Whether it is known to run on the provider's machines, whatever `local` says."""
        return False

    @property
    def remote(self) -> bool:
        return self.hosted or not (is_private(self.base_url) if self.local is None else self.local)

    @property
    def key_variable(self) -> str | None:
        """The environment variable that holds its key; None if it is sent no key."""
        return self.api_key_env

    def key(self) -> str | None:
        return read_key(self.key_variable, self.name) if self.key_variable else None

    def ignored(self) -> dict[str, str]:
        """The settings that would have no effect if set, each with the reason."""
        return {"local": "it runs on the provider's machines"} if self.hosted and self.local else {}

    def in_effect(self) -> tuple[Self, list[str]]:
        dropped = {
            setting: f"{self.name} runs without {setting}={str(value).lower()}: {reason}."
            for setting, reason in self.ignored().items()
            if (value := getattr(self, setting)) is not None
        }
        return self.model_copy(update=dict.fromkeys(dropped)), list(dropped.values())

    def listed_price(self) -> Price | None:
        return list_price(self.provider, self.model, self.base_url, datetime.now(UTC))

    def priced(self) -> Self:
        """These settings with the rates that `price` leaves out taken from the price list."""
        given = self.price.model_dump(exclude_none=True) if self.price else {}
        if given.keys() >= {"input", "output"} or (listed := self.listed_price()) is None:
            return self
        return self.model_copy(update={"price": listed.model_copy(update=given)})

    def cost(self, reply: Reply) -> float | None:
        return self.price.cost(reply) if self.price else None

    @staticmethod
    def vectors(reply: Reply, count: int) -> "NDArray[np.float32]":
        """The reply to an embed request of `count` texts, a row a text."""
        import numpy as np

        return np.frombuffer(base64.b64decode(reply.text), dtype="<f4").reshape(count, -1)


def pack_vectors(rows: list[list[float]], count: int) -> str:
    """The text of a reply to an embed request: base64 of the float32 matrix."""
    import numpy as np

    matrix = np.array(rows, dtype="<f4")
    if matrix.ndim != 2 or len(matrix) != count or not matrix.size or not np.isfinite(matrix).all():
        raise TransientError(f"the server did not return a vector for each of {count} texts")
    return base64.b64encode(matrix.tobytes()).decode("ascii")
