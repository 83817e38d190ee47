"""What a reader of another tool's files returns, and the search for the reader that fits."""

import pkgutil
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import Any

from realgain.errors import RealgainError
from realgain.tables import fold_header
from realgain.verdict.readers import tools

_TAKEN = {"id", "repeat", "question", "reference", "answer", "error", "explanations", "fields"}


@dataclass
class Sample:
    """One trial. With no `id` it pairs on the question. A score of None is lost."""

    scores: dict[str, Any]
    id: Any = None
    repeat: Any = None
    question: Any = None
    reference: Any = None
    answer: Any = None
    error: Any = None
    explanations: dict[str, Any] = field(default_factory=dict)
    fields: dict[str, Any] = field(default_factory=dict)

    def record(self) -> dict[str, Any]:
        names = {n: f"{n}_score" if fold_header(n) in _TAKEN else n for n in self.scores}
        record = {name: value for name, value in vars(self).items() if value is not None}
        record["explanations"] = {
            names.get(n, n): why for n, why in self.explanations.items() if why
        }
        del record["scores"]
        return record | {names[name]: score for name, score in self.scores.items()}


@dataclass
class Arm:
    name: str
    samples: list[Sample]
    notes: list[str] = field(default_factory=list)


def read_tool_file(path: Path, document: Any) -> list[Arm] | None:
    """The arms in a file, or None if no tool's reader knows it."""
    for module in pkgutil.iter_modules(tools.__path__):
        reader = import_module(f"{tools.__name__}.{module.name}")
        if not reader.recognises(path, document):
            continue
        try:
            arms: list[Arm] = reader.read(path, document)
        except (KeyError, IndexError, TypeError, AttributeError) as error:
            raise RealgainError(
                f"{path}: looks like a file of {reader.TOOL}, in a layout that realgain does not "
                f"know ({error!r}). Export its rows as CSV or JSONL, with an id and the scores."
            ) from None
        if not any(arm.samples for arm in arms):
            raise RealgainError(f"{path}: has no per-question rows. {reader.WITHOUT_ROWS}")
        return arms
    return None
