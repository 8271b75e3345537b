"""Opens an index of any version, finds its rows, and shows them as results do."""

from __future__ import annotations

import hashlib
import json
import os
import re
from collections import Counter
from collections.abc import Container, Iterable
from functools import lru_cache
from pathlib import Path

from ernie_vil_ft.core.errors import input_error
from ernie_vil_ft.core.text import shortened
from ernie_vil_ft.core.vectors import Vectors
from ernie_vil_ft.files.names import readable_name
from ernie_vil_ft.formats.index_cells import cell_text
from ernie_vil_ft.formats.index_file import Entry, Header, entries_of, index_path, read_chunks, read_header
from ernie_vil_ft.formats.index_table import DraftTable, IndexTable, rows_condition
from ernie_vil_ft.formats.results.index import IndexEntry
from ernie_vil_ft.tables.columns import find_columns

_KEY = re.compile(r"k[0-9a-f]{16}")
_ROW = re.compile(r"[0-9]{1,18}")


def open_table(named: Path) -> IndexTable:
    """The index as it is now. One of version 1 or 2 is read into memory."""
    path = index_path(named).absolute()
    header = read_header(path)
    if header.table_version is None:
        return migrated(path, header, in_memory=True)
    return IndexTable.open(path, header)


def stamp_of(named: Path) -> tuple[int, ...] | None:
    """Differs once the index has been written again. Take it before opening the index."""
    try:
        status = index_path(named).stat()
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns


def migrated(path: Path, header: Header, in_memory: bool = False) -> DraftTable:
    """The rows of an index of version 1 or 2, in a table."""
    entries = [entry for columns, _ in read_chunks(path, header) for entry in entries_of(columns)]
    table = DraftTable.empty(path, header, in_memory)
    vectors = (vector for _, chunk in read_chunks(path, header) for vector in chunk)
    table.change([], with_new_keys(entries, taken=(), first_row=0), vectors)
    return table


def with_new_keys(entries: Iterable[Entry], taken: Container[str], first_row: int) -> list[Entry]:
    """Number the entries that have no row, and give a key to those that have none.

    A key comes from what the entry shows, so an index that is built again from the same files has the same keys.
    """
    keyed = []
    repeats: Counter[str] = Counter()
    next_row = first_row
    for entry in entries:
        while not entry.key:
            identity = json.dumps([entry.path, entry.table, product_of(entry), entry.text or entry.id])
            repeats[identity] += 1
            key = "k" + hashlib.sha256(f"{identity}{repeats[identity]}".encode()).hexdigest()[:16]
            if key not in taken:
                entry = entry._replace(key=key)
        if entry.row < 0:
            entry = entry._replace(row=next_row)
            next_row += 1
        keyed.append(entry)
    return keyed


@lru_cache(256)
def code_columns(names: tuple[str, ...]) -> tuple[str, ...]:
    """The columns of a catalog that name a product, as an SKU or a barcode does."""
    return tuple(name for name in names if find_columns([name], {}).group)


def product_of(entry: Entry) -> tuple[str, ...]:
    """The codes of the product that a catalog's picture shows, if it has any."""
    cells = entry.cells
    return tuple(filter(None, (cell_text(cells[name]) for name in code_columns(tuple(cells)))))


def find_row(index: IndexTable, key: str | int) -> tuple[Entry, Vectors]:
    """The entry and the vector that have this key, or this row number."""
    entries: list[Entry] = []
    if _KEY.fullmatch(str(key)):
        entries, vectors = index.with_vectors([f"`key` = '{key}'"], 1)
    elif _ROW.fullmatch(str(key)):
        entries, vectors = index.with_vectors([rows_condition([int(key)])], 1)
    if not entries:
        raise input_error(
            "index-row-not-found",
            "The index has no row {row}. It may have been removed.",
            fix="pass the key of a search result.",
            row=shortened(str(key)),
        )
    return entries[0], vectors[0]


def shown_path(entry: Entry, relative: bool) -> str:
    """The entry's path or, for a server's clients, its part below what was indexed."""
    if not relative:
        return entry.path
    path = Path(readable_name(entry.path))
    root = entry.root or os.path.dirname(entry.table or "")
    if root and path.is_relative_to(root):
        return path.relative_to(root).as_posix()
    return path.name


def describe_entry(entry: Entry, relative: bool) -> IndexEntry:
    """An entry as results show it. With `relative`, it tells nothing of where the files are."""
    path = shown_path(entry, relative)
    described = IndexEntry(path=path, kind=entry.kind, id=entry.id, key=entry.key, row=entry.row)
    if entry.text is not None:
        described["text"] = entry.text
    if entry.line is not None:
        described["line"] = entry.line
    if entry.table is not None:
        described["table"] = os.path.basename(entry.table) if relative else entry.table
    if entry.fields is not None:
        described["fields"] = entry.cells
    return described
