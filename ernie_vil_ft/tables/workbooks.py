"""Opens the sheets of an xlsx workbook as tables."""

from __future__ import annotations

import re
import warnings
import zipfile
import zlib
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

from ernie_vil_ft.core.errors import Diagnostics, input_error
from ernie_vil_ft.core.messages import message
from ernie_vil_ft.files.reading import MAX_TEXT_BYTES
from ernie_vil_ft.tables.columns import Chosen, media_columns, names_meaning, names_media
from ernie_vil_ft.tables.table import NumberedCells, Table, under_header

_MERGED_RANGE = re.compile(rb"mergeCell\s+ref=[\"']([A-Z]+\d+:[A-Z]+\d+)")
# How xlsx writes a tab, a line break or an underscore. openpyxl leaves them so.
_ESCAPED = re.compile(r"_x(000[9A-D]|005F)_", re.IGNORECASE)
# What is read where a picture floats over a cell, or is in one of WPS or of Excel.
_PICTURE_CELL = re.compile(r"|.*DISPIMG\(.*|#VALUE!|#NAME\?|#UNKNOWN!")
_FAULTS = (OSError, zipfile.BadZipFile, zlib.error, LookupError, SyntaxError, TypeError, ValueError)


def open_workbook(path: Path, chosen: Chosen, diagnostics: Diagnostics) -> list[Table]:
    """Each sheet that lists images or videos. If none does, the first that has captions or labels, or any."""
    with _faults_reported(path), zipfile.ZipFile(path) as archive:
        parts = archive.infolist()
    _require_within_limit(path, parts)
    with _faults_reported(path), path.open("rb") as file:
        sheets = _read_sheets(file)
    tables = []
    for title, rows in sheets.items():
        if rows:
            name = message("place-sheet", '{file}, sheet "{title}"', file=path, title=title).text
            tables.append(under_header(name, rows, chosen, sheet=title))
    if pictures := sum("/media/" in part.filename and not part.is_dir() for part in parts):
        tables = [_without_picture_columns(table, pictures, chosen) for table in tables]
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


def require_no_pasted_pictures(table: Table) -> None:
    """Raise an InputError for a sheet that shows its pictures, instead of naming their files."""
    if table.has_pasted_pictures:
        raise input_error(
            "pictures-inside-workbook",
            "{table} has its pictures inside the workbook, in or over its cells, where they cannot be read.",
            fix="save the pictures as files, and write each one's path in a column called image. "
            "If a column has their names already, pass it as --image-column.",
            table=table.name,
        )


def _without_picture_columns(table: Table, pictures: int, chosen: Chosen) -> Table:
    """Drop the columns that only show some of the workbook's `pictures`, so that one of file names can be found."""
    rows = list(table.rows)
    showing = []
    for column in media_columns(table.columns, chosen):
        cells = [str(row.cells.get(column) or "").strip() for row in rows]
        if 2 * sum(bool(_PICTURE_CELL.fullmatch(cell)) for cell in cells) > len(cells):
            showing.append(column)
    columns = [column for column in table.columns if column not in showing]
    has_one_for_most_rows = pictures > 1 and 2 * pictures > len(rows)
    is_pasted = not names_media(columns, chosen) and (bool(showing) or has_one_for_most_rows)
    return replace(table, columns=columns, has_pasted_pictures=is_pasted)


def _read_sheets(file: IO[bytes]) -> dict[str, list[NumberedCells]]:
    """Read only the parts that hold cells. openpyxl refuses much that other programs write into the rest."""
    from openpyxl.reader.excel import ExcelReader  # Slow to import, and seldom needed.
    from openpyxl.styles.stylesheet import apply_stylesheet

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # About styles and extensions, which hold no data.
        reader = ExcelReader(file, read_only=True, data_only=True, keep_links=False)
        reader.read_manifest()
        reader.read_strings()
        reader.read_workbook()
        with suppress(*_FAULTS):  # Styles only tell a date from its number.
            apply_stylesheet(reader.archive, reader.wb)
        reader.read_worksheets()
        return {sheet.title: _filled_rows(sheet) for sheet in reader.wb.worksheets}


@contextmanager
def _faults_reported(path: Path) -> Iterator[None]:
    try:
        yield
    except _FAULTS as error:
        raise input_error(
            "unreadable-workbook",
            "{path} is not a readable xlsx workbook: {cause}.",
            fix="save it again as .xlsx or as CSV.",
            path=path,
            cause=error,
        ) from error


def _require_within_limit(path: Path, parts: list[zipfile.ZipInfo]) -> None:
    unpacked = sum(part.file_size for part in parts if "/media/" not in part.filename)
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
            rows[number] = list(map(_unescaped, cells))
    _fill_merged_cells(sheet, rows)
    return list(rows.items())


def _unescaped(cell: Any) -> Any:
    if not isinstance(cell, str) or "_x00" not in cell:
        return cell
    text = _ESCAPED.sub(lambda found: chr(int(found[1], 16)), cell)
    return text.replace("\r\n", "\n").replace("\r", "\n")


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
