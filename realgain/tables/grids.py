"""CSV files and spreadsheets: find the header row and read what is under it."""

import csv
import datetime
import io
from collections.abc import Sequence
from itertools import islice, zip_longest
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from realgain.errors import RealgainError
from realgain.tables.cells import cell_text, fold_header
from realgain.tables.table import Table, check_length, check_width

if TYPE_CHECKING:
    from python_calamine import CalamineWorkbook

Grid = Sequence[Sequence[Any]]

HEADER_WITHIN = 50
_OPENING = 200_000


class NoSuchSheet(RealgainError):
    pass


class _Header(NamedTuple):
    known_names: int
    width: int
    row: int


def read_delimited(source: str, text: str, headers: set[str], limit: int) -> Table:
    csv.field_size_limit(2**31 - 1)
    opening = text[:_OPENING]

    def fit(delimiter: str) -> tuple[int, int]:
        rows = csv.reader(io.StringIO(opening, newline=""), delimiter=delimiter)
        return _find_header(list(islice(rows, HEADER_WITHIN)), headers)[:2]

    delimiter = max("\t,;|" if source.lower().endswith(".tsv") else ",;\t|", key=fit)
    # Spreadsheets separate with semicolons where the comma is the decimal mark.
    decimal = "," if delimiter == ";" else None
    if columns := _plain_columns(text, delimiter, headers):
        check_width(source, len(columns))
        return _named(source, columns, 1, range(2, len(columns[0]) + 1), decimal)
    reader = csv.reader(
        io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True, strict=True
    )
    grid, lines, line = [], [], 1
    try:
        for row in reader:
            if "".join(row).strip():
                grid.append(row)
                lines.append(line)
                if len(grid) > limit + HEADER_WITHIN:
                    check_length(source, len(grid), limit)
            line = reader.line_num + 1
    except csv.Error as error:
        raise RealgainError(
            f"{source}:{line}: a quotation mark is out of place ({error}). Put the whole cell in "
            'quotes and double those inside it: "a ""quoted"" word".'
        ) from None
    return _under_header(source, grid, lines, headers, decimal)


def _plain_columns(text: str, delimiter: str, headers: set[str]) -> list[list[str]] | None:
    """Cut a file with no quotes, title or odd rows straight into columns, which is far quicker."""
    if '"' in text or f"{delimiter} " in text:
        return None
    text = text.removesuffix("\n")
    opening = [line.split(delimiter) for line in text[:_OPENING].split("\n")[:HEADER_WITHIN]]
    width, breaks = len(opening[0]), text.count("\n")
    # Each line break becomes a cell of its own, so in an even table they make one more column.
    cells = text.replace("\n", f"{delimiter}\n{delimiter}").split(delimiter)
    *columns, ends = (cells[place :: width + 1] for place in range(width + 1))
    even = len(cells) == breaks * (width + 1) + width and ends.count("\n") == breaks
    if not even or _find_header(opening, headers).row or columns[0].count(cells[0]) > 1:
        return None
    return columns if all(map(str.strip, columns[0])) else None


def read_workbook(path: Path, sheet: str | None, headers: set[str]) -> Table:
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    can_merge = path.suffix.lower() != ".ods"
    try:
        with CalamineWorkbook.from_path(path) as book:
            names = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
            if sheet and sheet not in names:
                raise NoSuchSheet(f'{path}: no sheet "{sheet}". It has: {", ".join(names)}.')
            sheets = {name: _cells(book, name, can_merge) for name in ([sheet] if sheet else names)}
    except (CalamineError, OSError) as error:
        raise RealgainError(
            f"{path}: cannot be opened as a workbook ({error}). "
            "Save it again as .xlsx, with no password."
        ) from None
    grid, lines = [], []
    for line, cells in enumerate(_only_table(path, sheets, headers), 1):
        if any(map(cell_text, cells)):
            grid.append([_sheet_value(cell) for cell in cells])
            lines.append(line)
    return _under_header(f"{path}#{sheet}" if sheet else str(path), grid, lines, headers, None)


def _cells(book: "CalamineWorkbook", name: str, can_merge: bool) -> list[list[Any]]:
    """A cell that is merged down several rows belongs to each of them."""
    sheet = book.get_sheet_by_name(name, load_merged_cells=can_merge)
    grid: list[list[Any]] = sheet.to_python(skip_empty_area=False)
    for (top, column), (bottom, _) in (sheet.merged_cell_ranges if can_merge else None) or ():
        for row in grid[top + 1 : bottom + 1]:
            if column < len(row) and any(map(cell_text, row)):
                row[column] = grid[top][column]
    return grid


def _only_table(path: Path, sheets: dict[str, Any], headers: set[str]) -> Grid:
    known = {name: _find_header(grid, headers).known_names for name, grid in sheets.items() if grid}
    # One known name is not enough beside a real table: a sheet of notes can mention a column.
    enough = min(2, max(known.values(), default=0))
    tables = [name for name, count in known.items() if count >= enough]
    if len(tables) > 1 and enough:
        raise RealgainError(
            f"{path}: several sheets hold a table ({', '.join(tables)}). "
            f"Name one, as in '{path}#{tables[0]}'."
        )
    return sheets[tables[0]] if tables else []


def _sheet_value(cell: Any) -> Any:
    if isinstance(cell, float):
        return int(cell) if cell.is_integer() and abs(cell) < 2**53 else cell
    if isinstance(cell, datetime.date | datetime.time | datetime.timedelta):
        return str(cell)
    return cell


def _find_header(grid: Grid, headers: set[str]) -> _Header:
    """The first row with the most known names; if none has any, the first that is no title."""
    found = [
        _Header(
            len(headers.intersection(map(fold_header, cells))),
            sum(1 for cell in cells if cell_text(cell)),
            row,
        )
        for row, cells in enumerate(grid[:HEADER_WITHIN])
    ]
    if named := [header for header in found if header.known_names]:
        return max(named, key=lambda header: (header.known_names, header.width > 1))
    return next((header for header in found if header.width > 1), _Header(0, 1, 0))


def _under_header(
    source: str, grid: Grid, lines: list[int], headers: set[str], decimal: str | None
) -> Table:
    if not grid:
        return Table(source, {}, {}, [])
    top = _find_header(grid, headers).row
    header, header_line = grid[top], lines[top]
    check_width(source, len(header))
    grid, lines = grid[top + 1 :], lines[top + 1 :]
    if header in grid:  # files joined end to end
        lines = [line for line, row in zip(lines, grid, strict=True) if row != header]
        grid = [row for row in grid if row != header]
    if max(map(len, grid), default=0) > len(header):
        _refuse_overflow(source, grid, lines, len(header))
        grid = [row[: len(header)] for row in grid]
    columns = list(zip_longest(header, *grid, fillvalue=""))
    return _named(source, columns, header_line, lines, decimal)


def _named(
    source: str, columns: Grid, header_line: int, lines: Sequence[int], decimal: str | None
) -> Table:
    """A table of columns that each begin with their title."""
    table = Table(source, {}, {}, lines, decimal=decimal)
    for place, column in enumerate(columns):
        title, cells = column[0], column[1:]
        # A first column with no name is the row number that pandas and R write.
        if not cell_text(title) and (place == 0 or not any(map(cell_text, cells))):
            continue
        spelled = cell_text(title) or f"column_{place + 1}"
        name = fold_header(spelled)
        if name in table.columns:
            raise RealgainError(
                f'{source}:{header_line}: two columns are named "{spelled}". Rename one.'
            )
        table.columns[name], table.spelling[name] = cells, spelled
    return table


def _refuse_overflow(source: str, grid: Grid, lines: list[int], width: int) -> None:
    for line, row in zip(lines, grid, strict=True):
        if any(map(cell_text, row[width:])):
            raise RealgainError(
                f"{source}:{line}: {len(row)} cells under a header of {width}. "
                "Put quotes around any cell that holds the separator."
            )
