"""Reads text and delimited files as people, Windows and spreadsheets save them."""

from __future__ import annotations

import codecs
import csv
import io
from pathlib import Path

from ernie_vil_ft.core.errors import refusal

Row = tuple[int, list[str]]
_MARKS = ((codecs.BOM_UTF8, "utf-8-sig"), (codecs.BOM_UTF16_LE, "utf-16"), (codecs.BOM_UTF16_BE, "utf-16"))


def read_text(path: Path) -> str:
    """UTF-8, UTF-16 or GBK, with any line ending."""
    try:
        raw = path.read_bytes()
    except OSError as error:
        raise refusal(f"{path} cannot be read: {error.strerror}.", "check the path.") from error
    marked = [encoding for mark, encoding in _MARKS if raw.startswith(mark)]
    for encoding in marked or ["utf-8", "gb18030"]:
        try:
            return raw.decode(encoding).replace("\r\n", "\n").replace("\r", "\n")
        except UnicodeDecodeError:
            continue
    raise refusal(f"{path} is not UTF-8, UTF-16 or GBK text.", "save it as UTF-8.")


def delimited_rows(text: str, delimiters: str = ",\t;") -> list[Row]:
    """The rows that are not blank, each with its line number, split at whichever delimiter splits the most."""

    def split_at(delimiter: str) -> list[Row]:
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        rows = [(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
        return [(line, cells) for line, cells in rows if any(cells)]

    return max(map(split_at, delimiters), key=lambda rows: sum(len(cells) > 1 for _, cells in rows))
