"""From whatever the user passes to one arm's rows."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from realgain.errors import RealgainError
from realgain.tables import ABSENT, Table, cell_text, fold_header, read_table
from realgain.tables.files import (
    JSON_SUFFIXES,
    WORKBOOK_SUFFIXES,
    check_file,
    collector_paused,
    json_table,
    read_json,
    split_choice,
)
from realgain.tables.grids import NoSuchSheet
from realgain.verdict.readers.folders import config_beside, files_in
from realgain.verdict.readers.run import HEADERS, Run, is_own, read_run, require_scores
from realgain.verdict.readers.samples import read_tool_file
from realgain.verdict.readers.trials import choose_arm, one_arm, without_summary

if TYPE_CHECKING:
    from pandas import DataFrame

Source: TypeAlias = "str | PathLike[str] | Sequence[str | PathLike[str]] | DataFrame"


@dataclass
class Rows:
    source: str
    runs: list[Run] = field(default_factory=list)
    configs: list[dict[str, Any]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @cached_property
    def metrics(self) -> dict[str, str]:
        """Each metric's spelling, by its folded name."""
        metrics: dict[str, str] = {}
        for run in self.runs:
            for name in run.scores:
                metrics.setdefault(name, run.table.spelling[name])
        return metrics

    @cached_property
    def rows(self) -> list[dict[str, Any]]:
        """A flat row for each trial, whatever the format.

        It has `id`, `repeat` (from 1), `explanations` and the metrics (None if lost, absent if
        not due), and `cluster`, `question`, `reference`, `answer` and `error` where the file does.
        """
        rows: list[dict[str, Any]] = []
        first_repeat = 1
        for run in self.runs:
            rows += self._flat(run, first_repeat)
            first_repeat += len(run.repeats.names)
        return rows

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return iter(self.rows)

    def _flat(self, run: Run, first_repeat: int) -> list[dict[str, Any]]:
        rows: list[dict[str, Any]] = [
            {"id": run.ids.names[code], "repeat": first_repeat + repeat, "explanations": {}}
            for code, repeat in zip(run.ids.codes.tolist(), run.repeats.codes.tolist(), strict=True)
        ]
        named = {n: run.fields[n] for n in ("cluster", "type", "category") if n in run.fields}
        for name, cells in (named | run.texts).items():
            for row, cell in zip(rows, cells, strict=True):
                row[name] = cell_text(cell) or None
        for name in ("explanations", "pages", "private"):
            for row, cell in zip(rows, run.table.columns.get(name, ()), strict=False):
                if isinstance(cell, dict) or (run.own and cell not in (None, ABSENT)):
                    row[name] = cell
        for name, scores in run.scores.items():
            for row, score, lost in zip(rows, scores.tolist(), run.lost[name], strict=True):
                if lost or score == score:  # NaN is unequal to itself
                    row[self.metrics[name]] = None if lost else score
        return rows


def read_rows(source: Source, *, keep: Collection[str] = ()) -> Rows:
    """Read a file, a folder of runs, a list of either or a DataFrame.

    `file#2` or `file#name` picks one of a file's arms, or one of a workbook's sheets.
    """
    kept = {fold_header(name) for name in keep}
    with collector_paused():
        if isinstance(source, str | PathLike):
            rows = _read_paths(str(source), [source], kept)
        elif isinstance(source, Sequence) and all(isinstance(p, str | PathLike) for p in source):
            rows = _read_paths(", ".join(map(str, source)) or "The list of files", source, kept)
        else:
            rows = Rows("DataFrame")
            if len(table := _frame_table(source)):
                rows.runs.append(read_run(one_arm(table, None), is_own(table), kept, rows.notes))
    if not rows.runs:
        raise RealgainError(f"{rows.source}: has no rows. Pass results with a row a question.")
    if not any(config.get("stop") for config in rows.configs):
        require_scores(rows.runs, rows.source)
    return rows


def _read_paths(source: str, paths: Sequence[str | PathLike[str]], keep: set[str]) -> Rows:
    rows = Rows(source)
    files = [f for p in map(Path, paths) for f in (files_in(p, rows.notes) if p.is_dir() else [p])]
    if len({file.resolve() for file in files}) < len(files):
        raise RealgainError(f"{source}: names one file twice. Pass each run once.")
    for file in files:
        if config := config_beside(file):
            rows.configs.append(config)
        table = _file_table(file, rows.notes)
        if len(table):
            rows.runs.append(read_run(table, bool(config) or is_own(table), keep, rows.notes))
        elif not config:
            raise RealgainError(f"{file}: has no rows. Pass results with a row a question.")
    return rows


def _file_table(path: Path, notes: list[str]) -> Table:
    file, choice = split_choice(path)
    check_file(file)
    suffix = file.suffix.lower()
    document = read_json(file) if suffix in JSON_SUFFIXES else None
    if (arms := read_tool_file(file, document.value if document else None)) is not None:
        arm = arms[choose_arm(str(file), [arm.name for arm in arms], choice)]
        notes += arm.notes
        return Table.of_records(str(path), [sample.record() for sample in arm.samples])
    if document:
        table = json_table(str(file), document, HEADERS)
    elif suffix in WORKBOOK_SUFFIXES:
        table, choice = _sheet_table(path, file, choice)
    else:
        table = read_table(file, headers=HEADERS)
    if not len(table) or is_own(table):
        return table
    return one_arm(table if document else without_summary(table, notes), choice)


def _sheet_table(path: Path, file: Path, choice: str | None) -> tuple[Table, str | None]:
    """In a workbook the choice names a sheet if there is such a sheet, and otherwise an arm."""
    try:
        return read_table(path, headers=HEADERS), None
    except NoSuchSheet:
        return read_table(file, headers=HEADERS), choice


def _frame_table(frame: Any) -> Table:
    if not hasattr(frame, "notna") or not hasattr(frame, "columns"):
        raise RealgainError(
            f"Results must be a path, a list of paths or a DataFrame, not {type(frame).__name__}. "
            "For a list of rows, pass pandas.DataFrame(rows)."
        )
    if named := [name for name in frame.index.names if name and name not in frame.columns]:
        frame = frame.reset_index(named)
    table = Table("DataFrame", {}, {}, range(1, len(frame) + 1), by_line=False)
    for name, column in frame.items():
        table.add(str(name), column.astype(object).where(column.notna(), None).tolist())
    if is_own(table) and "error" in table.columns:
        # pandas makes NaN of both an absent key and a null; only a null comes with an error.
        errors = table.columns["error"]
        for name, cells in table.columns.items():
            pairs = zip(cells, errors, strict=True)
            table.columns[name] = [ABSENT if c is None and not error else c for c, error in pairs]
    return table
