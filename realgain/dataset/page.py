"""A page of the knowledge base."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Page:
    # Relative to the knowledge base, with forward slashes.
    path: str
    title: str
    # Markdown, without the front matter.
    text: str
    url: str | None = None
    archived: bool = False
    private: bool = False
