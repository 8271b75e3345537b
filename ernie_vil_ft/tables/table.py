"""What every table format is opened as: named columns and numbered rows, under the row that is the header."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from ernie_vil_ft.core.messages import Message, Text, message, phrase
from ernie_vil_ft.tables.columns import Chosen, names_meaning, names_media

_LINE = phrase("{file}, line {number}")
_ROW = phrase("{file}, row {number}")
_ITEM = phrase("{file}, item {number}")

HEADER_WITHIN = 30
NumberedCells = tuple[int, list[Any]]


class TableRow(NamedTuple):
    """A row. `number` is that of its line, row or item. With a `fault` it could not be read, and has no `cells`."""

    place: str
    cells: dict[str, Any]
    fault: Message | None = None
    number: int = 0


@dataclass(frozen=True)
class Table:
    """A table. Its `rows` can be read more than once."""

    name: str
    columns: list[str]
    rows: Iterable[TableRow]
    sheet: str = ""
    # Its pictures are in the sheet itself, where they cannot be read, and no column names their files.
    has_pasted_pictures: bool = False


@dataclass(frozen=True)
class StreamedRows:
    """Rows that are made afresh each time they are read, so that they are never all in memory."""

    stream: Callable[[], Iterator[TableRow]]

    def __iter__(self) -> Iterator[TableRow]:
        return self.stream()


class _Place(Text):
    """A place that is translated only if it is shown. Every row has one, and few are ever shown."""

    __slots__ = ("file", "form", "number")
    file: object
    form: Text
    number: int

    @property
    def translations(self) -> dict[str, str]:  # type: ignore[override]
        translated = {}
        for language, form in self.form.translations.items():
            file = getattr(self.file, "translations", {}).get(language, self.file)
            translated[language] = form.format(file=file, number=self.number)
        return translated


def line_place(file: object, number: int) -> str:
    """Names a line of a text file."""
    return _place(_LINE, file, number)


def row_place(table: object, number: int) -> str:
    """Names a row of a sheet, or of a Parquet or Arrow file."""
    return _place(_ROW, table, number)


def item_place(file: object, number: int) -> str:
    """Names an item of a JSON array."""
    return _place(_ITEM, file, number)


def _place(form: Text, file: object, number: int) -> _Place:
    place = _Place(form.format(file=file, number=number))
    place.form = form
    place.file = file
    place.number = number
    return place


def header_merit(cells: list[Any], chosen: Chosen) -> tuple[int, int]:
    """How much a row looks like a header: by the roles that it names, and then by having two cells or more."""
    names = [_name(cell) for cell in cells]
    roles = names_media(names, chosen) + names_meaning(names, chosen)
    return roles, min(2, sum(map(bool, names)))


def under_header(name: str, rows: Sequence[NumberedCells], chosen: Chosen, sheet: str = "") -> Table:
    """The table under the early row that looks most like a header. What stands above that row is a title."""
    if not rows:
        return Table(name, [], [], sheet)
    merits = [header_merit(cells, chosen) for _, cells in rows[:HEADER_WITHIN]]
    header_index = merits.index(max(merits))
    header = rows[header_index][1]
    columns = column_names(header)
    body = []
    for number, cells in rows[header_index + 1 :]:
        if cells == header:  # Tables joined end to end repeat it.
            continue
        place = row_place(name, number) if sheet else line_place(name, number)
        if sheet or not any(cells[len(columns) :]):
            body.append(TableRow(place, dict(zip(columns, cells)), None, number))
            continue
        fault = message(
            "too-many-values",
            "{values} values under {columns} columns; put quotes around text that has the delimiter",
            values=len(cells),
            columns=len(columns),
        )
        body.append(TableRow(place, {}, fault, number))
    return Table(name, columns, body, sheet)


def _name(cell: Any) -> str:
    return "" if cell is None else str(cell).strip()


def column_names(header: list[Any]) -> list[str]:
    """A distinct name for each cell of a header that has one."""
    columns = []
    seen = set()
    for number, name in enumerate(map(_name, header), 1):
        # A repeated "caption" becomes "caption 3", which still counts as one.
        columns.append(f"{name} {number}" if name and name in seen else name)
        seen.add(name)
    while columns and not columns[-1]:
        columns.pop()
    return columns
