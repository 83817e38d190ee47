"""A comparison in a notebook's cell. Notebooks drop scripts and style sheets, so it has neither."""

from collections.abc import Iterable
from html import escape

from realgain.verdict.claim import claim
from realgain.verdict.comparison import Comparison
from realgain.verdict.table_rows import METRIC_HEADER


def as_html(comparison: Comparison) -> str:
    said = claim(comparison)
    rows = [_each("th", METRIC_HEADER), *(_each("td", row) for row in said.metrics)]
    parts = [
        _each("h4", [said.headline]),
        f'<p style="white-space: pre-wrap">{_each("b", [said.score])}\n{escape(said.interval)}</p>',
        f'<ul style="list-style: none">{_each("li", said.checklist)}</ul>',
        _each("p", [*said.findings, " ".join(said.basis)]),
        f"<table><tr>{'</tr><tr>'.join(rows)}</tr></table>" if said.metrics else "",
        _each("div", [*said.questions, *said.notes, said.next_step]),
    ]
    # These classes keep MathJax from reading a user's $…$ as a formula.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def _each(tag: str, texts: Iterable[str]) -> str:
    return "".join(f"<{tag}>{escape(text)}</{tag}>" for text in texts)
