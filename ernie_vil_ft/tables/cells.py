"""Reads the cells of a table as text, captions, labels and image ids."""

from __future__ import annotations

import ast
import json
import math
import re
import unicodedata
from contextlib import suppress
from typing import Any

from ernie_vil_ft.core.messages import Message, message
from ernie_vil_ft.core.text import shortened
from ernie_vil_ft.tables.table import TableRow

MAX_CAPTION_CHARACTERS = 10_000
_SPREADSHEET_ERRORS = frozenset(
    {"#N/A", "#REF!", "#VALUE!", "#NAME?", "#DIV/0!", "#NUM!", "#NULL!", "#SPILL!", "#CALC!", "#ERROR!"}
)
# What people and programs write for "not known".
_NO_GROUP = frozenset({"-", "--", "—", "/", "?", "n/a", "nan", "none", "null", "unknown", "无", "暂无", "未知"})
_HALF_CHARACTER = re.compile("[\ud800-\udfff]")
_WRITTEN_LIST = re.compile(r"""\[['"].*['"]\]""", re.DOTALL)


class Unlabelled(str):
    """The empty text of a cell that says outright that its row has no label."""


class BadRow(Exception):
    """A row cannot be used, and `reason` says why."""

    def __init__(self, reason: Message) -> None:
        super().__init__(reason)
        self.reason = reason


def cell_text(value: Any) -> str:
    """A cell as the user typed it: spreadsheets and JSON turn 7 into 7.0, and pandas an empty cell into NaN."""
    if isinstance(value, (dict, list, bytes)):
        raise BadRow(message("cell-not-text", "{value} is not text", value=shortened(str(value), 40)))
    if value is None or (isinstance(value, float) and not math.isfinite(value)):
        return ""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    text = str(value).strip()
    if text in _SPREADSHEET_ERRORS:
        raise BadRow(message("spreadsheet-error", "a cell holds the spreadsheet error {value}", value=text))
    if _HALF_CHARACTER.search(text):
        raise BadRow(message("half-character", "{value} has half of a Unicode character", value=repr(text[:40])))
    return text


def listed(value: Any) -> list[Any]:
    """A cell that holds one value or several, as a list."""
    return value if isinstance(value, list) else [value]


def unpacked(cell: Any) -> Any:
    """The list in a cell such as "['one', 'two']", as pandas and `datasets` write it. Any other cell as it is."""
    if not isinstance(cell, str) or not _WRITTEN_LIST.fullmatch(cell):
        return cell
    # NumPy leaves out the commas.
    with_commas = cell.replace("' '", "', '").replace("'\n '", "', '")
    try:
        return ast.literal_eval(with_commas)
    except (ValueError, TypeError, SyntaxError, MemoryError, RecursionError):
        return cell  # It only looks like a list.


def texts_in(*cells: Any) -> tuple[str, ...]:
    """The distinct texts in cells that each hold one value or a list."""
    texts: list[str] = []
    for cell in cells:
        texts += map(cell_text, listed(cell))
    # macOS and Windows spell accents with different code points.
    return tuple(dict.fromkeys(unicodedata.normalize("NFC", text) for text in texts if text))


def labels_in(cell: Any) -> tuple[str, ...]:
    """The labels in a cell that holds one or a list. Repeats stay, since a list of 0s and 1s is read by position."""
    values = [] if cell == "[]" else listed(unpacked(cell))
    if len(values) > 1:
        values = [int(value) if isinstance(value, bool) else value for value in values]
    return tuple(filter(None, map(cell_text, values)))


def captions_in(*cells: Any) -> tuple[str, ...]:
    """As `texts_in`, within the limit on a caption's length."""
    captions = texts_in(*cells)
    longest = max(map(len, captions), default=0)
    if longest > MAX_CAPTION_CHARACTERS:
        raise BadRow(
            message(
                "caption-too-long",
                "a caption of {length:,} characters; the limit is {limit:,}",
                length=longest,
                limit=MAX_CAPTION_CHARACTERS,
            )
        )
    return captions


def groups_in(cell: Any) -> tuple[str, ...]:
    """The groups that a cell names, whatever their letter case. They are text, so 007 is not 7."""
    values = [value for value in listed(unpacked(cell)) if str(value).strip() not in _SPREADSHEET_ERRORS]
    groups = (unicodedata.normalize("NFKC", text).casefold() for text in texts_in(values))
    return tuple(group for group in groups if group not in _NO_GROUP)


def ids_of(row: TableRow) -> list[str]:
    """The image ids on a line of upstream's annotations."""
    ids: Any = row.cells.get("image_ids", row.cells.get("image_id"))
    if isinstance(ids, str) and ids.startswith("["):
        with suppress(ValueError, RecursionError):  # Then it is a name that starts with a bracket.
            ids = json.loads(ids)
    return list(filter(None, map(cell_text, listed(ids))))
