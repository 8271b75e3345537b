"""Opens a file of any table format, which is told by its content: files are often given the wrong suffix."""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import Literal

from ernie_vil_ft.core.errors import Diagnostics, input_error
from ernie_vil_ft.files.reading import read_texts, unreadable_file
from ernie_vil_ft.tables.arrow_files import open_arrow_table, open_parquet_table
from ernie_vil_ft.tables.columns import Chosen
from ernie_vil_ft.tables.delimited import split_rows, trial_rows
from ernie_vil_ft.tables.json_rows import json_rows
from ernie_vil_ft.tables.table import HEADER_WITHIN, Table, header_merit, under_header
from ernie_vil_ft.tables.workbooks import open_workbook

JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
TABLE_SUFFIXES = (".csv", ".tsv", *JSON_SUFFIXES, ".xlsx", ".xlsm", ".parquet")
_DELIMITERS = ",\t;|，"
_JSON_START = re.compile(r"\s*(\{|\[\s*[{\]])")
TableFormat = Literal["text", "xlsx", "parquet", "arrow"]


def open_tables(path: Path, chosen: Chosen, encoding: str | None, diagnostics: Diagnostics) -> list[Table]:
    """The tables in a file: one, unless it is a workbook. `chosen` has the columns that flags name."""
    return open_together([path], chosen, encoding, diagnostics)[path]


def open_together(
    paths: Sequence[Path], chosen: Chosen, encoding: str | None, diagnostics: Diagnostics
) -> dict[Path, list[Table]]:
    """The tables in the files of one source, which share an encoding."""
    formats = {path: table_format(path) for path in paths}
    texts = read_texts([path for path in paths if formats[path] == "text"], encoding, diagnostics)
    tables = {}
    for path in paths:
        if formats[path] == "xlsx":
            tables[path] = open_workbook(path, chosen, diagnostics)
        elif formats[path] == "parquet":
            tables[path] = [open_parquet_table(path)]
        elif formats[path] == "arrow":
            tables[path] = [open_arrow_table(path)]
        else:
            tables[path] = [_text_table(texts.pop(path), path, chosen)]
    return tables


def table_format(path: Path) -> TableFormat:
    """The format of a file, by its first bytes."""
    try:
        with path.open("rb") as file:
            start = file.read(8)
    except OSError as error:
        raise unreadable_file(path, error) from error
    if start.startswith(b"\xd0\xcf\x11\xe0"):
        raise input_error(
            "old-workbook",
            "{path} is an old .xls workbook, or has a password.",
            fix="save it as plain .xlsx or as CSV.",
            path=path,
        )
    if start.startswith(b"PK\x03\x04"):
        return "xlsx"
    if start.startswith(b"PAR1") or path.suffix == ".parquet":
        return "parquet"
    if path.suffix == ".arrow":
        return "arrow"
    return "text"


def _text_table(text: str, path: Path, chosen: Chosen) -> Table:
    if _JSON_START.match(text) or path.suffix.lower() in JSON_SUFFIXES:
        rows = json_rows(text, path)
        columns: dict[str, object] = {}
        for row in rows:
            columns.update(row.cells)
        return Table(str(path), list(columns), rows)

    def merit(delimiter: str) -> tuple[int, int]:
        head = islice(trial_rows(text, delimiter), HEADER_WITHIN)
        return max((header_merit(cells, chosen) for cells in head), default=(0, 0))

    delimiter = max(_DELIMITERS, key=merit)
    return under_header(str(path), split_rows(text, delimiter, path), chosen)
