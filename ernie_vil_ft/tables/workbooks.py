"""Opens the sheets of an xlsx workbook as tables."""

from __future__ import annotations

import re
import warnings
import zipfile
import zlib
from bisect import bisect_left, bisect_right
from pathlib import Path
from typing import Any

from ernie_vil_ft.core.errors import Diagnostics, input_error
from ernie_vil_ft.core.messages import message
from ernie_vil_ft.files.reading import MAX_TEXT_BYTES
from ernie_vil_ft.tables.columns import Chosen, names_meaning, names_media
from ernie_vil_ft.tables.table import NumberedCells, Table, under_header

_MERGED_RANGE = re.compile(rb"mergeCell\s+ref=[\"']([A-Z]+\d+:[A-Z]+\d+)")


def open_workbook(path: Path, chosen: Chosen, diagnostics: Diagnostics) -> list[Table]:
    """Each sheet that lists images or videos. If none does, the first that has captions or labels, or any."""
    tables = []
    for title, rows in _read_sheets(path).items():
        if rows:
            name = message("place-sheet", '{file}, sheet "{title}"', file=path, title=title).text
            tables.append(under_header(name, rows, chosen, sheet=title))
    with_media = [table for table in tables if names_media(table.columns, chosen)]
    with_meaning = [table for table in tables if names_meaning(table.columns, chosen)]
    used = with_media or with_meaning[:1] or tables[:1]
    for table in tables:
        if table not in used:
            diagnostics.warning(
                "sheet-not-read",
                "{sheet} has no column of images or videos, so it was not read. To use it, call that column image.",
                sheet=table.name,
            )
    return used or [Table(str(path), [], [])]


def _read_sheets(path: Path) -> dict[str, list[NumberedCells]]:
    import openpyxl  # Slow to import, and seldom needed.

    try:
        _require_within_limit(path)
        with path.open("rb") as file, warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)  # About styles and extensions, which hold no data.
            book = openpyxl.load_workbook(file, read_only=True, data_only=True)
            return {sheet.title: _filled_rows(sheet) for sheet in book.worksheets}
    except (OSError, zipfile.BadZipFile, zlib.error, KeyError, SyntaxError) as error:
        raise input_error(
            "unreadable-workbook",
            "{path} is not a readable xlsx workbook: {cause}.",
            fix="save it again as .xlsx or as CSV.",
            path=path,
            cause=error,
        ) from error


def _require_within_limit(path: Path) -> None:
    with zipfile.ZipFile(path) as archive:
        unpacked = sum(part.file_size for part in archive.infolist() if "/media/" not in part.filename)
    if unpacked > MAX_TEXT_BYTES:
        raise input_error(
            "workbook-too-large",
            "{path} unpacks to {size:,} MiB; the limit is {limit} MiB.",
            fix="save it as CSV or as Parquet.",
            path=path,
            size=unpacked >> 20,
            limit=MAX_TEXT_BYTES >> 20,
        )


def _filled_rows(sheet: Any) -> list[NumberedCells]:
    sheet.reset_dimensions()  # The size that a sheet declares is often wrong.
    rows = {}
    for number, cells in enumerate(sheet.iter_rows(values_only=True), 1):
        if any(str(cell).strip() for cell in cells if cell is not None):
            rows[number] = list(cells)
    _fill_merged_cells(sheet, rows)
    return list(rows.items())


def _fill_merged_cells(sheet: Any, rows: dict[int, list[Any]]) -> None:
    """Copy the value of each merged cell down to the other rows that it spans."""
    from openpyxl.utils import range_boundaries

    # A read-only sheet does not list its merged cells, and any other holds every cell as an object.
    with sheet._get_source() as source:
        merged_ranges = _MERGED_RANGE.findall(source.read())
    numbers = list(rows)
    for merged in merged_ranges:
        column, top, _, bottom = range_boundaries(merged.decode())
        if len(rows.get(top, [])) < column:
            continue
        for number in numbers[bisect_left(numbers, top + 1) : bisect_right(numbers, bottom)]:
            cells = rows[number]
            cells += [None] * (column - len(cells))
            cells[column - 1] = rows[top][column - 1]
