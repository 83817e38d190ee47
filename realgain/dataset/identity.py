"""What makes two sets, or two questions, the same."""

import hashlib
import re
import unicodedata
from collections.abc import Iterable
from typing import Any

import orjson

from realgain.dataset.golden_columns import OTHER_NAMES
from realgain.dataset.question import Question
from realgain.tables import cell_text, parse_number, parse_structure, parse_truth


def dataset_sha(questions: Iterable[Question]) -> str:
    """Identifies the set's content, whatever the file's format or the order of its rows."""
    return hashlib.sha256(b"\n".join(sorted(map(content_of, questions)))).hexdigest()


def content_of(question: Question) -> bytes:
    extra = {name: _untyped(value) for name, value in question.extra.items()}
    fields = [getattr(question, field) for field in OTHER_NAMES]
    return orjson.dumps([fields, extra], option=orjson.OPT_SORT_KEYS)


def _untyped(value: Any) -> str:
    """The same text for a JSON value and for what a spreadsheet makes of it."""
    if (truth := parse_truth(value)) is not None:
        return str(int(truth))
    number = parse_number(value)
    return cell_text(parse_structure(value) if number is None else number)


class _WithoutPunctuation(dict[int, int | None]):
    def __missing__(self, code: int) -> int | None:
        self[code] = None if unicodedata.category(chr(code))[0] in "PZC" else code
        return self[code]


_WITHOUT_PUNCTUATION = _WithoutPunctuation({ord("ё"): ord("е"), ord("#"): ord("#")})
_INSIDE_NUMBER = re.compile(r"[.,:/-](?<=\d.)(?=\d)")


def question_hash(question: Question) -> str:
    """Identifies what is asked: the text and its history, but not case, spacing or punctuation."""
    texts = [*(turn["content"] for turn in question.history), question.question]
    return hashlib.sha256("\n".join(map(_fold, texts)).encode()).hexdigest()[:32]


def _fold(text: str) -> str:
    plain = unicodedata.normalize("NFKC", text).casefold()
    # 1.5 kg is not 15 kg.
    return _INSIDE_NUMBER.sub("^", plain).translate(_WITHOUT_PUNCTUATION) or plain
