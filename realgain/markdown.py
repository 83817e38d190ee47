"""The outline of a page or of a piece cut from one: headings, tables, code and statements.

One pass over the lines, because every stage reads the whole knowledge base again.
"""

import html
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate
from typing import Literal

from realgain.text import sentences

# Labels are repeated beside every row and item, so their length is bounded.
_LONGEST_LABEL = 300
_FENCE = re.compile(r"\s*(?:[-+*] +|\d+\. +)?(`{3,}(?=[^`]*$)|~{3,})")
_HEADING = re.compile(r" {0,3}(#{1,6})[ \t]+(?=\S)")
_UNDERLINE = re.compile(r" {0,3}(?:=+|-+)\s*")
_TABLE_RULE = re.compile(r"(?=.*\|)(?=.*-)[ \t|:-]+\s?")
_CELL_BORDER = re.compile(r"(?<!\\)\|")
_ITEM = re.compile(r"\s*(?:[-+*•]|\d{1,3}[.)])\s+")
_LINK = re.compile(r"!?\[([^\[\]]{0,300})\]\([^()\s]{0,500}(?: \"[^\"]{0,200}\")?\)")
_TAG = re.compile(r"</?(?:a|b|i|p|br|em|strong|span|div|img|sup|sub|code)\b[^<>@]{0,300}>")
_MARKUP = re.compile(r"\\([!-/:-@\[-`{-~])|\*\*|`+|(?<![\w*])\*(?=\w)|(?<=\S)\*(?![\w*])")


@dataclass(frozen=True, slots=True)
class Block:
    kind: Literal["heading", "table", "code", "paragraph"]
    # Offsets into the text.
    start: int
    end: int
    # A heading's depth, from 1.
    level: int = 0


@dataclass(frozen=True, slots=True)
class Statement:
    """A sentence, a list item or a table row, as plain text that reads on its own."""

    text: str
    # The heading above it, and the line that introduces its list.
    topic: str = ""
    # A table row's values, without the headers.
    cells: tuple[str, ...] = ()


def blocks(text: str) -> Iterator[Block]:
    lines = text.split("\n")
    offsets = [0, *accumulate(len(line) + 1 for line in lines)]
    row = 0
    while row < len(lines):
        if not lines[row].strip():
            row += 1
            continue
        kind, after, level = _block_at(lines, row)
        yield Block(kind, offsets[row], offsets[after] - 1, level)
        row = after


def _block_at(
    lines: list[str], row: int
) -> tuple[Literal["heading", "table", "code", "paragraph"], int, int]:
    """The kind of the block that starts on this row, the row after it, and its level."""
    line, after = lines[row], row + 1
    if fence := _FENCE.match(line):
        while after < len(lines) and not _closes(lines[after], fence[1]):
            after += 1
        return "code", min(after + 1, len(lines)), 0
    if heading := _HEADING.match(line):
        return "heading", after, len(heading[1])
    if _starts_table(lines, row):
        while after < len(lines) and "|" in lines[after] and not _HEADING.match(lines[after]):
            after += 1
        return "table", after, 0
    if after < len(lines) and _UNDERLINE.fullmatch(lines[after]) and not _ITEM.match(line):
        return "heading", after + 1, 1 if "=" in lines[after] else 2
    while after < len(lines) and not _ends_paragraph(lines, after):
        after += 1
    return "paragraph", after, 0


def _closes(line: str, fence: str) -> bool:
    line = line.strip()
    return line.startswith(fence) and not line.strip(fence[0])


def _starts_table(lines: list[str], row: int) -> bool:
    return (
        "|" in lines[row] and row + 1 < len(lines) and bool(_TABLE_RULE.fullmatch(lines[row + 1]))
    )


def _ends_paragraph(lines: list[str], row: int) -> bool:
    line = lines[row]
    return bool(
        not line.strip() or _HEADING.match(line) or _FENCE.match(line) or _starts_table(lines, row)
    )


def plain(text: str) -> str:
    r"""One line of text, without links, emphasis, anchors and backslash escapes.

    >>> plain(r"**Multi\-AZ** is [free](prices.md)\.<a name='az'></a>")
    'Multi-AZ is free.'
    """
    if any(mark in text for mark in "[<\\*`"):
        text = _MARKUP.sub(r"\1", _TAG.sub(" ", _LINK.sub(r"\1", text)))
    return " ".join(html.unescape(text).split())


def heading_title(heading: str) -> str:
    return plain(heading.partition("\n")[0].strip().lstrip("#")).rstrip("#").rstrip()


def statements(text: str) -> list[Statement]:
    r"""Everything that a text states, in order.

    >>> [s.text for s in statements("Rates\n\n| City | Price |\n|---|---|\n| Omsk | 450 |")]
    ['Rates', 'City: Omsk; Price: 450']
    """
    found: list[Statement] = []
    heading = lead_in = ""
    for block in blocks(text):
        source = text[block.start : block.end]
        if block.kind == "heading":
            heading, lead_in = heading_title(source)[:_LONGEST_LABEL], ""
        elif block.kind == "table":
            found += _rows(source, f"{heading} {lead_in}".strip())
        else:
            for is_item, passage in _passages(source):
                topic = f"{heading} {lead_in}".strip() if is_item else heading
                found += [Statement(sentence, topic) for sentence in sentences(passage)]
                if not is_item:
                    lead_in = found[-1].text[-_LONGEST_LABEL:] if passage.endswith(":") else ""
    return found


def _rows(table: str, topic: str) -> Iterator[Statement]:
    header, _, *rows = (
        [plain(cell) for cell in _CELL_BORDER.split(line.strip().removeprefix("|"))]
        for line in table.split("\n")
    )
    for cells in rows:
        labels = header[: len(cells)] + [""] * (len(cells) - len(header))
        parts = [
            f"{label[:_LONGEST_LABEL]}: {cell}" if label else cell
            for label, cell in zip(labels, cells, strict=True)
            if cell
        ]
        if parts:
            yield Statement("; ".join(parts), topic, tuple(cell for cell in cells if cell))


def _passages(source: str) -> Iterator[tuple[bool, str]]:
    """A block's list items and runs of prose, with wrapped lines joined, and which are items."""
    passages: list[tuple[bool, list[str]]] = []
    for line in source.split("\n"):
        if _FENCE.match(line) or _UNDERLINE.fullmatch(line):
            continue
        line = line.lstrip("> ")
        item = _ITEM.match(line)
        previous = passages[-1][1][-1] if passages else ""
        # A short line was ended by its writer, not by an editor's margin.
        wrapped = line[:1].islower() or (len(previous) >= 60 and not previous.endswith("  "))
        if item or not passages or not wrapped:
            passages.append((bool(item), []))
        passages[-1][1].append(line[item.end() :] if item else line)
    for is_item, lines in passages:
        if passage := plain(" ".join(lines)):
            yield is_item, passage
