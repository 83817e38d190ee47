"""Users' text in Markdown."""

import re

_MARKUP = re.compile(r"([\\`*_\[\]<>|&~$@#!])")
# GitHub finds links, mentions and emoji after it has undone the escapes. A word joiner stops it.
_LINK_STARTS = re.compile(r"(?<=[@#:])(?=\S)|(?<=www)(?=\.)|(?<=\bgh)(?=-\d)", re.IGNORECASE)


def escaped(text: str) -> str:
    """One line that makes no markup, link or mention, in a table's cell too."""
    return _MARKUP.sub(r"\\\1", _LINK_STARTS.sub("\u2060", " ".join(text.split())))
