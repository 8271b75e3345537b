"""Splits delimited text into rows, with the csv module."""

from __future__ import annotations

import csv
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from ernie_vil_ft.core.errors import InputError, input_error
from ernie_vil_ft.core.messages import Message, message
from ernie_vil_ft.media.kinds import MEDIA_SUFFIXES
from ernie_vil_ft.tables.table import line_place

Row = tuple[int, list[str]]


def trial_rows(text: str, delimiter: str) -> Iterator[list[str]]:
    """The rows that are not blank, read laxly, to judge whether this is the text's delimiter."""
    with suppress(csv.Error):  # If it is, `split_rows` reports the fault.
        yield from filter(any, csv.reader(_lines(text), delimiter=delimiter, skipinitialspace=True))


def split_rows(text: str, delimiter: str, path: Path) -> list[Row]:
    """The rows that are not blank, each with the number of its first line. Raises InputError."""
    try:
        return _rows(text, delimiter, path, has_quoting=True)
    except InputError:
        if delimiter != "\t":
            raise
    # Spreadsheets quote tab-separated cells. Most programs do not, and then a quote is part of the caption.
    return _rows(text, delimiter, path, has_quoting=False)


def _rows(text: str, delimiter: str, path: Path, has_quoting: bool) -> list[Row]:
    quote = '"' if has_quoting else None
    reader = csv.reader(_lines(text), delimiter=delimiter, quotechar=quote, skipinitialspace=True, strict=True)
    rows = []
    line = 1
    try:
        for written in reader:
            cells = [cell.strip() for cell in written]
            if reader.line_num > line and _holds_other_rows(cells, delimiter):
                cause = message("quote-joins-rows", "a quote joins the rows up to line {end}", end=reader.line_num)
                raise _not_csv(path, line, cause)
            if any(cells):
                rows.append((line, cells))
            line = reader.line_num + 1
    except csv.Error as error:
        raise _not_csv(path, line, str(error)) from error
    return rows


def _lines(text: str) -> Iterator[str]:
    """Not splitlines, which also breaks at characters that a caption may hold, such as U+2028."""
    return (line + "\n" for line in text.split("\n"))


def _holds_other_rows(cells: list[str], delimiter: str) -> bool:
    """Whether the lines of a cell look like rows, by a file name or an id. Two stray quotes make such a valid cell."""
    for cell in cells:
        lines = cell.split("\n")
        for number, line in enumerate(lines):
            pieces = [piece.strip().lower() for piece in line.split(delimiter)]
            names_file = any(piece.endswith(tuple(MEDIA_SUFFIXES)) for piece in pieces)
            starts_with_id = number > 0 and cells[0].isdecimal() and pieces[0].isdecimal()
            if len(lines) > 1 and len(pieces) > 1 and (names_file or starts_with_id):
                return True
    return False


def _not_csv(path: Path, line: int, cause: str | Message) -> InputError:
    return input_error(
        "invalid-csv",
        "{place}: not valid CSV ({cause}).",
        fix='close each quote, and double a quote that is part of the text, as in "a ""big"" cat". '
        "Or save the table as .xlsx.",
        place=line_place(path, line),
        cause=cause,
    )
