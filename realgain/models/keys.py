"""API keys: read from the environment, and kept out of settings and messages."""

import os
import re
from typing import Annotated

from pydantic import AfterValidator

from realgain.errors import RealgainError

_SECRET_VARIABLE = re.compile(r"(KEY|TOKEN|SECRET|PASSWORD)$")
_WORD = re.compile(r"""[^\s"'`,;:()]+""")
# A word that shares this many characters in a row with a key is taken for a part of it.
_TELLING_LENGTH = 8


def _variable_name(name: str) -> str:
    if not re.fullmatch(r"[A-Z_][A-Z0-9_]*", name):
        raise ValueError(
            "give the name of an environment variable in capitals, such as MY_API_KEY, "
            "and put the key itself in .env"
        )
    return name


KeyVariable = Annotated[str, AfterValidator(_variable_name)]


def read_key(variable: str, needed_by: str) -> str:
    key = os.environ.get(variable, "").strip()
    if not key:
        raise RealgainError(
            f"{needed_by} needs a key, and {variable} is not set. Export it or add it to .env."
        )
    if not re.fullmatch(r"[!-~]+", key):
        raise RealgainError(
            f"{variable} holds a space or a character that no key has. Copy the key again."
        )
    return key


def redact(text: str, key: str | None = None) -> str:
    """Someone else's words, without `key` or the environment's secrets, whole or partly masked.

    >>> redact("Wrong key: sk-ab****wxyz, sorry", "sk-abcdefghijklmnopqrstuvwxyz")
    'Wrong key: [key], sorry'
    """
    secrets = [
        value.strip()
        for name, value in os.environ.items()
        if _SECRET_VARIABLE.search(name) and len(value.strip()) >= _TELLING_LENGTH
    ]
    if key:
        secrets.append(key)
    ends = [end for secret in secrets for end in (secret[-4:], secret[:_TELLING_LENGTH])]
    for secret in secrets:
        text = text.replace(secret, "[key]")

    def hide(match: re.Match[str]) -> str:
        word = match[0]
        runs = (word[at : at + _TELLING_LENGTH] for at in range(len(word) - _TELLING_LENGTH + 1))
        telling = (
            "***" in word
            or any(end in word for end in ends)
            or any(run in secret for run in runs for secret in secrets)
        )
        return "[key]" if telling else word

    return _WORD.sub(hide, text)
