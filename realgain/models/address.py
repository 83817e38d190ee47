"""Where a server is: whether its URL is usable, on the user's own network, and listening."""

import asyncio
import ipaddress
import re
from typing import Annotated
from urllib.parse import urlsplit

from pydantic import BeforeValidator

_SECRET_PARAMETER = re.compile(r"(key|token|secret|password|auth|sig|signature)=", re.IGNORECASE)
_CONNECT_TIMEOUT_S = 5


def _usable(given: object) -> str:
    url = str(given)
    parts = urlsplit(url)
    if "@" in url.partition("?")[0] or _SECRET_PARAMETER.search(parts.query):
        raise ValueError(
            "the URL holds credentials, which would be saved with the results. "
            "Put the key in .env and name its variable in api_key_env"
        )
    if (
        parts.scheme not in ("http", "https")
        or not parts.hostname
        or parts.port == 0
        or re.search(r"[\s\\]", url)
    ):
        raise ValueError("give a whole URL, such as http://localhost:8000/v1")
    return url


Url = Annotated[str, BeforeValidator(_usable)]


def is_private(url: str) -> bool:
    """Whether the URL names loopback or a private IP address. A host name could lead anywhere.

    >>> is_private("http://192.168.1.5:8000"), is_private("https://localhost.example.com")
    (True, False)
    """
    host = urlsplit(url).hostname or ""
    try:
        return ipaddress.ip_address(host).is_private
    except ValueError:
        return host == "localhost"


async def is_listening(url: str) -> bool:
    parts = urlsplit(url)
    port = parts.port or (443 if parts.scheme == "https" else 80)
    try:
        async with asyncio.timeout(_CONNECT_TIMEOUT_S):
            _, writer = await asyncio.open_connection(parts.hostname, port)
    except OSError:
        return False
    writer.close()
    return True
