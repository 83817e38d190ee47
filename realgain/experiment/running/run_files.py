"""One arm's repeat on disk. It carries its replies, so that a teammate's clone pays for none."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from hashlib import blake2b
from pathlib import Path
from typing import Any

import orjson

from realgain.digest import digest
from realgain.experiment.workspace.project import parse_record, write_record
from realgain.formats import CONFIG, RESULTS
from realgain.models.store import CallStore, reply_from
from realgain.tables import fold_header

Row = dict[str, Any]

CONTEXTS = "contexts.jsonl"

_TEXTS = ("question", "history", "reference", "answer", "explanations", "error", "fields", "calls")


@dataclass(frozen=True, slots=True)
class Trial:
    """A finished row, held as bytes to stay small, with what is needed without parsing it."""

    line: bytes
    failed: bool
    answered_at: float | None
    calls: int
    # None if a model's price is unknown. A user's app that reports no cost adds nothing.
    cost_usd: float | None
    # The store's note that holds the passages that were retrieved or reported.
    contexts_key: str | None


@dataclass
class RunWriter:
    """Turns rows into trials. A private row's texts stay in the store, which DVC never pushes."""

    store: CallStore
    slice_fields: list[str]
    served: dict[str, set[str]] = field(default_factory=dict)

    def trial(self, row: Row, contexts_key: str | None) -> Trial:
        calls = row["calls"]
        for call in calls:
            if "asked" in call:
                self.served.setdefault(call["asked"], set()).add(call["model"])
        if row.pop("private"):
            row = self._withhold(row, contexts_key)
            contexts_key = None
        return Trial(
            # Adding the newline also copies the row out of orjson's much larger buffer.
            orjson.dumps(row) + b"\n",
            failed=row["error"] is not None,
            answered_at=calls[0]["at"] if calls else None,
            calls=len(calls),
            cost_usd=total_cost(c["cost_usd"] for c in calls if c["cost_usd"] or "asked" in c),
            contexts_key=contexts_key,
        )

    def _withhold(self, row: Row, contexts_key: str | None) -> Row:
        texts = {name: row[name] for name in _TEXTS} | {"contexts_key": contexts_key}
        key = f"private {digest(texts)}"
        self.store.keep_notes([(key, texts)])
        return row | {
            **dict.fromkeys(("question", "reference", "answer")),
            "history": [],
            "explanations": {},
            "error": row["error"] and "an error on a private row, which `realgain show` prints",
            "fields": {
                k: v for k, v in row["fields"].items() if fold_header(k) in self.slice_fields
            },
            "calls": [call | {"text": None} for call in row["calls"]],
            "private": key,
        }

    def write(self, folder: Path, trials: dict[str, Trial], config: dict[str, Any]) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        content = blake2b(orjson.dumps(config), digest_size=16)
        with (folder / RESULTS).open("wb") as results, (folder / CONTEXTS).open("wb") as contexts:
            for question, trial in trials.items():
                results.write(trial.line)
                content.update(trial.line)
                if key := trial.contexts_key:
                    passages = orjson.Fragment(self.store.note_json(key) or b"null")
                    row = {"id": question, "key": key, "contexts": passages}
                    contexts.write(orjson.dumps(row, option=orjson.OPT_APPEND_NEWLINE))
        times = [trial.answered_at for trial in trials.values() if trial.answered_at]
        config = config | {
            "sha": content.hexdigest(),
            "errors": sum(trial.failed for trial in trials.values()),
            "calls": sum(trial.calls for trial in trials.values()),
            "cost_usd": total_cost(trial.cost_usd for trial in trials.values()),
            "served": {name: sorted(models) for name, models in self.served.items()},
            "measured": [min(times), max(times)] if times else None,
        }
        write_record(folder / CONFIG, config)
        _remember(self.store, config)


def total_cost(costs: Iterable[float | None]) -> float | None:
    total = 0.0
    for cost in costs:
        if cost is None:
            return None
        total += cost
    return total


def read_config(folder: Path) -> dict[str, Any]:
    return parse_record((folder / CONFIG).read_bytes(), folder / CONFIG)


def repeat_folders(arm_folder: Path) -> list[Path]:
    folders = [config.parent for config in arm_folder.glob(f"[0-9]*/{CONFIG}")]
    return sorted(folders, key=lambda folder: int(folder.name))


def read_lines(path: Path) -> Iterator[Row]:
    with path.open("rb") as lines:
        yield from map(orjson.loads, lines)


def read_whole_rows(arm_folder: Path, store: CallStore, *, contexts: bool = True) -> list[Row]:
    """Every repeat's rows with their contexts, and with private texts if this machine has them."""
    rows = []
    by_key: dict[str, Any] = {}
    for folder in repeat_folders(arm_folder):
        by_id = {
            row["id"]: by_key.setdefault(row["key"], row["contexts"])
            for row in (read_lines(folder / CONTEXTS) if contexts else ())
        }
        for row in read_lines(folder / RESULTS):
            passages = by_id.get(row["id"])
            if row.get("private") and (texts := store.note(row["private"])):
                passages = texts["contexts_key"] and store.note(texts["contexts_key"])
                row |= {name: texts[name] for name in _TEXTS}
            del row["calls"]
            rows.append(row | {"contexts": passages and [passage["text"] for passage in passages]})
    return rows


def is_known(store: CallStore, sha: str) -> bool:
    return store.note(f"run {sha}") is not None


def take_in(folder: Path, store: CallStore) -> None:
    config = read_config(folder)
    if is_known(store, config["sha"]):
        return
    store.take_in(
        (call["key"], reply_from(call))
        for row in read_lines(folder / RESULTS)
        for call in row["calls"]
        if call["text"] is not None
    )
    store.keep_notes((row["key"], row["contexts"]) for row in read_lines(folder / CONTEXTS))
    store.keep_notes([item for item in config["serving"].items() if store.note(item[0]) is None])
    _remember(store, config)


def failed_attempts(store: CallStore, experiment: str) -> int:
    return int(store.note(f"failed attempts {experiment}") or 0)


def _remember(store: CallStore, config: dict[str, Any]) -> None:
    notes: list[tuple[str, object]] = [(f"run {config['sha']}", True)]
    if config["errors"]:
        failed = max(failed_attempts(store, config["experiment"]), config["attempt"] + 1)
        notes.append((f"failed attempts {config['experiment']}", failed))
    store.keep_notes(notes)
