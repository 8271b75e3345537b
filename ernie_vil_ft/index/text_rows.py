"""Reads a file of texts, to index or to search by: a .txt file of one a line, or a table."""

from __future__ import annotations

import os
from dataclasses import dataclass, field
from pathlib import Path

from ernie_vil_ft.core.errors import Diagnostics, InputError, input_error
from ernie_vil_ft.core.messages import Message, message, some
from ernie_vil_ft.files.reading import read_text
from ernie_vil_ft.formats.index_file import Entry
from ernie_vil_ft.formats.results.common import SkippedFile
from ernie_vil_ft.index.digests import digest_of_text
from ernie_vil_ft.tables.cells import BadRow, captions_in, cell_text
from ernie_vil_ft.tables.columns import caption_columns, text_id_columns
from ernie_vil_ft.tables.table import Table, TableRow, line_place
from ernie_vil_ft.tables.table_files import TABLE_SUFFIXES, open_tables


@dataclass
class TextFile:
    """An entry for each text, and the rows that have none."""

    entries: list[Entry] = field(default_factory=list)
    skipped: list[SkippedFile] = field(default_factory=list)


def is_table(path: Path) -> bool:
    """Whether the file is named as a table is."""
    return path.suffix.lower() in TABLE_SUFFIXES


def read_text_file(path: Path, encoding: str | None, diagnostics: Diagnostics) -> TextFile:
    """Read a table's column of texts, or the lines of any other file. Raises InputError if there are none."""
    if is_table(path):
        tables = open_tables(path, {}, encoding, diagnostics)
    else:
        tables = [_lines_as_table(path, encoding, diagnostics)]
    found = TextFile()
    for table in tables:
        columns = caption_columns(table.columns)
        if table.columns and not columns:
            raise _no_text_column(table)
        for row in table.rows:
            try:
                found.entries += _entries_in(row, columns, os.path.abspath(path))
            except BadRow as fault:
                found.skipped.append(skipped_row(path, row, fault.reason))
    if not found.entries:
        raise input_error("no-texts-in-file", "{path} holds no texts.", fix="write one on each line.", path=path)
    return found


def skipped_row(path: Path, row: TableRow, reason: Message) -> SkippedFile:
    """The record of a row that cannot be used."""
    return SkippedFile(path=str(path), reason=reason_at(reason.text, row.place))


def reason_at(reason: str, place: str) -> str:
    """The reason for skipping a part of a file, with the part's name."""
    return message("reason-at-place", "{reason} ({place})", reason=reason, place=place).text


def _lines_as_table(path: Path, encoding: str | None, diagnostics: Diagnostics) -> Table:
    rows = []
    for number, line in enumerate(read_text(path, encoding, diagnostics).split("\n"), 1):
        if line.strip():
            rows.append(TableRow(line_place(path, number), {"text": line}, number=number))
    return Table(str(path), ["text"], rows)


def _entries_in(row: TableRow, columns: list[str], path: str) -> list[Entry]:
    texts = captions_in(*(row.cells.get(column) for column in columns))
    if not texts:
        raise BadRow(row.fault or message("row-without-text", "no text"))
    text_id = ""
    if id_columns := text_id_columns(list(row.cells)):
        text_id = cell_text(row.cells[id_columns[0]])
    return [
        Entry(path, "text", text_id or str(row.number), text=text, line=row.number, digest=digest_of_text(text))
        for text in texts
    ]


def _no_text_column(table: Table) -> InputError:
    return input_error(
        "no-text-column",
        "{table} has no column of texts.",
        detail="Its columns are: {columns}.",
        fix="call it text, or pass a .txt file of one text a line. If a column names pictures, embed takes it as "
        "--image-column.",
        table=table.name,
        columns=some(table.columns, 15),
    )
