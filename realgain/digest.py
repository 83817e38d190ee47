"""Stable names for values."""

from hashlib import blake2b

import orjson


def digest(*values: object) -> str:
    """A hash of JSON values that ignores the order of keys. Stored keys depend on it."""
    return blake2b(orjson.dumps(values, option=orjson.OPT_SORT_KEYS), digest_size=16).hexdigest()
