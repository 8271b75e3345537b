"""CSV files that Excel opens correctly, with users' text kept as text."""

from __future__ import annotations

import csv
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

# What a spreadsheet would run as a formula, or turn into a number, a date or a truth value.
_NOT_LEFT_AS_TEXT = re.compile(
    r"\s*[=+\-@＝＋－＠].*|[\t\r\n].*|[\s($¥.]*\d[\d\s.,:/%)年月日-]*(e[+-]?\d+)?|true|false"
    r"|(\d+[ -]?)?(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*([ -]?\d+|(?<=-...))",
    re.IGNORECASE | re.DOTALL,
)


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[str | float | None]]) -> None:
    """Write a CSV file. A cell that a spreadsheet would not leave as text gets an apostrophe in front."""
    # Excel takes a file for UTF-8 only if it starts with the mark.
    with path.open("w", encoding="utf-8-sig", errors="backslashreplace", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(map(guarded, header))
        for row in rows:
            writer.writerow(guarded(cell) if isinstance(cell, str) else cell for cell in row)


def guarded(cell: str) -> str:
    """A cell with an apostrophe in front, if a spreadsheet would run it or turn it into something else."""
    text = cell.replace("\0", "\\0")
    if _NOT_LEFT_AS_TEXT.fullmatch(cell):
        return "'" + text
    return text


def unguarded(cell: str) -> str:
    """A cell without the apostrophe that `guarded` put in front of it."""
    if cell.startswith("'") and _NOT_LEFT_AS_TEXT.fullmatch(cell[1:]):
        return cell[1:]
    return cell
