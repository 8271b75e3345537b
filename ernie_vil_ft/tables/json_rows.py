"""Reads JSON and JSON Lines as rows."""

from __future__ import annotations

import json
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from ernie_vil_ft.core.errors import InputError, input_error
from ernie_vil_ft.core.messages import Message, message
from ernie_vil_ft.tables.table import TableRow, item_place, line_place

MAX_JSON_DEPTH = 100
# Not strict, so that a caption may hold a tab.
_DECODER = json.JSONDecoder(strict=False)
# An array, or an object that is spread over lines.
_DOCUMENT_START = re.compile(r"\s*(\[|\{ *\n)")
_NOT_SPACE = re.compile(r"\S")


def json_rows(text: str, path: Path) -> list[TableRow]:
    """The objects of JSON Lines, of an array, of objects one after another, or of the one array in an object."""
    if path.suffix.lower() == ".json":
        with suppress(InputError):  # It may be JSON Lines with a bad line.
            values = json_values(text, path)
            if len(values) == 1:
                return _items(values, path)
    is_one_document = path.suffix.lower() == ".json" and "\n" not in text.strip()
    if not is_one_document and not _DOCUMENT_START.match(text):
        rows = _lines(text, path)
        faults = sum(row.fault is not None for row in rows)
        if 2 * faults <= len(rows):
            return rows
    return _items(json_values(text, path), path)


def json_values(text: str, path: Path, object_hook: Callable[[list[tuple[str, Any]]], Any] = dict) -> list[Any]:
    """The JSON values in `text`, one after another. `object_hook` builds an object from its pairs."""
    decoder = json.JSONDecoder(strict=False, object_pairs_hook=object_hook)
    values = []
    position = 0
    try:
        while start := _NOT_SPACE.search(text, position):
            value, position = decoder.raw_decode(text, start.start())
            values.append(value)
    except json.JSONDecodeError as error:
        raise input_error(
            "invalid-json",
            "{place}: {fault}.",
            fix="correct that line. JSON has plain double quotes, colons and commas, and no comma at the end.",
            place=line_place(path, error.lineno),
            fault=_syntax_fault(error),
        ) from error
    except ValueError as error:
        raise input_error(
            "unreadable-json-value",
            "{path} holds a value that cannot be read: {cause}.",
            fix="put that value in quotes.",
            path=path,
            cause=error,
        ) from error
    except RecursionError:
        raise _too_deep(path) from None
    _require_shallow(values, path)
    return values


def _items(values: list[Any], path: Path) -> list[TableRow]:
    items: list[Any] = []
    for value in _unwrapped(values):
        items += value if isinstance(value, list) else [value]
    return [_row(item_place(path, number), number, item) for number, item in enumerate(items, 1)]


def _lines(text: str, path: Path) -> list[TableRow]:
    rows = []
    for number, line in enumerate(text.split("\n"), 1):
        if not line.strip():
            continue
        place = line_place(path, number)
        try:
            value = _DECODER.decode(line.strip())
        except ValueError as error:
            rows.append(TableRow(place, {}, _syntax_fault(error), number))
            continue
        except RecursionError:
            raise _too_deep(place) from None
        if line.count("[") + line.count("{") > MAX_JSON_DEPTH:
            _require_shallow([value], place)
        rows.append(_row(place, number, value))
    return rows


def _syntax_fault(error: ValueError) -> Message:
    if not isinstance(error, json.JSONDecodeError) or error.pos >= len(error.doc):
        return message("json-cut-short", "not valid JSON ({cause})", cause=getattr(error, "msg", error))
    character = error.doc[error.pos]
    return message(
        "json-syntax",
        'not valid JSON ({cause}: found "{character}", {code_point}, in column {column})',
        cause=error.msg,
        character=character,
        code_point=f"U+{ord(character):04X}",
        column=error.colno,
    )


def _require_shallow(values: list[Any], place: object) -> None:
    level = values
    for _ in range(MAX_JSON_DEPTH + 1):
        below: list[Any] = []
        for value in level:
            if isinstance(value, dict):
                below += value.values()
            elif isinstance(value, (list, tuple)):
                below += value
        if not below:
            return
        level = below
    raise _too_deep(place)


def _too_deep(place: object) -> InputError:
    return input_error(
        "json-too-deep",
        "{place}: the JSON is nested more than {limit} levels deep, which is the limit.",
        fix="write one flat object for each row.",
        place=place,
        limit=MAX_JSON_DEPTH,
    )


def _unwrapped(values: list[Any]) -> list[Any]:
    """The array in {"version": 1, "data": [...]}, if it is the only array of objects there."""
    if len(values) != 1 or not isinstance(values[0], dict):
        return values
    arrays = [value for value in values[0].values() if isinstance(value, list) and value]
    arrays = [array for array in arrays if isinstance(array[0], dict)]
    return arrays if len(arrays) == 1 else values


def _row(place: str, number: int, value: Any) -> TableRow:
    if isinstance(value, dict):
        return TableRow(place, value, None, number)
    return TableRow(place, {}, message("not-a-json-object", "not a JSON object"), number)
