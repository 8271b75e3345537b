"""Decides what a listing changes in an index: which rows go, which come, and which of those succeed each other."""

from __future__ import annotations

import os
from collections import defaultdict, deque
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Callable, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from ernie_vil_ft.files.names import readable_name
from ernie_vil_ft.formats.index_file import Entry
from ernie_vil_ft.formats.index_table import IndexTable
from ernie_vil_ft.index.listing import Listing
from ernie_vil_ft.index.reader import product_of, shown_path


class _Source(NamedTuple):
    """A file that gives rows. A table's pictures and its texts are indexed apart, so it is two sources."""

    path: str
    is_catalog: bool


class EarlierRows:
    """Reads those rows of an index that an update may touch. In a large index they are few."""

    def __init__(self, table: IndexTable) -> None:
        self.entries: list[Entry] = []
        self._table = table
        self._outline = table.outline()
        self._read: set[int] = set()

    def read_all(self) -> None:
        """Add all the rows to `entries`."""
        self._add(self._outline["_rowid"].to_pylist())

    def read_with(self, column: str, values: Iterable[str]) -> None:
        """Add the rows that have one of these values."""
        self._add(self.ids_with(column, values))

    def read_named(self, listing: Listing) -> None:
        """Add the rows of the files, folders and tables that were listed."""
        self.read_with("path", {*listing.files, *(entry.path for entry in listing.entries)})
        self.read_with("table", listing.tables)
        for folder in listing.folders:
            is_inside = pc.starts_with(self._outline["path"], readable_name(folder))
            self._add(self._outline["_rowid"].filter(is_inside).to_pylist())

    def read_moved(self, listing: Listing) -> None:
        """Add the rows with the same content as listed ones, and all of a folder or a table of theirs that is gone."""
        self.read_with("digest", {entry.digest for entry in listing.entries})
        self.read_with("root", filter(_is_gone, {entry.root or "" for entry in self.entries}))
        listed = {os.path.realpath(path) for path in _paths_of_sources(listing.entries)}
        sources = [
            path for path in _paths_of_sources(self.entries) if _is_gone(path) or os.path.realpath(path) in listed
        ]
        self.read_with("table", sources)
        self.read_with("path", sources)

    def ids_with(self, column: str, values: Iterable[str]) -> list[int]:
        """What the table takes the rows by that have one of these values."""
        wanted = pa.array(map(readable_name, values), pa.string())
        if not len(wanted):
            return []
        return self._outline["_rowid"].filter(pc.is_in(self._outline[column], wanted)).to_pylist()

    def _add(self, row_ids: Sequence[int]) -> None:
        self.entries += self._table.take_entries([row_id for row_id in row_ids if row_id not in self._read])
        self._read.update(row_ids)


@dataclass(frozen=True)
class Changes:
    """`coming` takes the place of `leaving`, with the keys and rows of those that it succeeds. Many are unchanged.

    `unreachable` stays, though its files were looked for and not found.
    """

    leaving: list[Entry]
    coming: list[Entry]
    unreachable: list[Entry]


def plan_changes(earlier: Sequence[Entry], listing: Listing, prune: bool) -> Changes:
    """What the listing says of the earlier rows. A picture that a table lists has no second row as a plain file."""
    by_path = {entry.path: entry for entry in earlier}
    coming = list(listing.entries)
    unreachable = []
    for entry in listing.unread:
        before = by_path.get(entry.path)
        if before and not prune and not os.access(entry.path, os.R_OK) and not is_deleted(before):
            coming.append(entry._replace(stamp=before.stamp, digest=before.digest, mount=before.mount))
            unreachable.append(before)

    listed = _Listed(listing, coming, earlier)
    leaving = []
    in_tables = {entry.path for entry in coming if entry.table}
    for entry in earlier:
        is_named = entry.path.startswith(listing.folders)
        if listed.replaces(entry):
            leaving.append(entry)
        elif file := listed.file_of(entry):
            leaving.append(entry)
            if entry.table:
                coming.append(_shown_by(entry, file))
                in_tables.add(file.path)
        elif (prune and not _is_reachable(entry)) or (is_named and is_deleted(entry)):
            leaving.append(entry)
        elif is_named and not _is_reachable(entry):
            unreachable.append(entry)
        elif entry.table:
            in_tables.add(entry.path)
    coming = [entry for entry in coming if entry.table or entry.path not in in_tables]
    return Changes(leaving, with_inherited_keys(coming, leaving), unreachable)


class _Listed:
    """Tells which earlier rows a listing speaks of, also where their files have moved."""

    def __init__(self, listing: Listing, entries: Sequence[Entry], earlier: Sequence[Entry]) -> None:
        self._sources = _moved_sources(earlier, entries)
        self._sources.update(_Source(path, is_catalog=True) for path in listing.tables)
        self._sources.update(_Source(path, is_catalog=False) for path in listing.files)
        self._table_rows = {(entry.table, entry.path) for entry in entries if entry.table}
        self._products = {(product, entry.path) for entry in entries if (product := product_of(entry))}
        files = [entry for entry in entries if entry.stamp]
        self._by_path = {entry.path: entry for entry in files}
        self._by_digest = {entry.digest: entry for entry in files}
        self._by_name = {(entry.root, shown_path(entry, relative=True)): entry for entry in files}
        self._new_roots = {}
        for entry in earlier:
            file = self._by_digest.get(entry.digest)
            is_same_name = file and shown_path(file, relative=True) == shown_path(entry, relative=True)
            if file and is_same_name and file.root != entry.root and _is_gone(entry.root or ""):
                self._new_roots[entry.root] = file.root

    def replaces(self, entry: Entry) -> bool:
        """Whether its table or file was read again, or another table now lists its product with its picture."""
        if _source_of(entry) in self._sources or (entry.table, entry.path) in self._table_rows:
            return True
        return (product_of(entry), entry.path) in self._products

    def file_of(self, entry: Entry) -> Entry | None:
        """The listed file that it shows: at its own path, or else where it has moved."""
        if entry.path in self._by_path:
            return self._by_path[entry.path]
        if not entry.stamp:
            return None
        moved = self._by_digest.get(entry.digest)
        if entry.root in self._new_roots:
            moved = self._by_name.get((self._new_roots[entry.root], shown_path(entry, relative=True)), moved)
        if moved and (not os.path.exists(entry.path) or _is_same_file(entry.path, moved.path)):
            return moved
        return None


def _shown_by(row: Entry, file: Entry) -> Entry:
    row = row._replace(stamp=file.stamp, digest=file.digest, mount=file.mount, key="", row=-1)
    if row.path == file.path:
        return row
    return row._replace(path=file.path, id=file.id, root=file.root)


def _source_of(entry: Entry) -> _Source:
    return _Source(entry.table or entry.path, is_catalog=bool(entry.table))


def _moved_sources(earlier: Sequence[Entry], listed: Sequence[Entry]) -> set[_Source]:
    """The sources that are gone or renamed, and most of whose content a new one has. A namesake may have shrunk."""
    old = _digests_by_source(earlier)
    new = {source: digests for source, digests in _digests_by_source(listed).items() if source not in old}
    moved = set()
    for source in old:
        for successor, digests in new.items():
            if not (_is_gone(source.path) or _is_same_file(source.path, successor.path)):
                continue
            size = len(old[source])
            if os.path.basename(source.path) == os.path.basename(successor.path):
                size = min(size, len(digests))
            if 2 * len(old[source] & digests) >= size:
                moved.add(source)
    return moved


def _paths_of_sources(entries: Iterable[Entry]) -> set[str]:
    return {source.path for source in _digests_by_source(entries)}


def _digests_by_source(entries: Iterable[Entry]) -> dict[_Source, set[str]]:
    """Of tables, text files and Arrow files. A plain file gives only one row."""
    digests = defaultdict(set)
    for entry in entries:
        source = _source_of(entry)
        if (entry.table or entry.is_text or entry.is_in_arrow) and os.path.isabs(source.path):
            digests[source].add(entry.digest)
    return digests


# What makes a new entry the successor of an old one, surest first. None matches nothing.
_LIKENESSES: tuple[Callable[[Entry, tuple[str, ...]], Hashable], ...] = (
    lambda entry, product: (entry.path, entry.id, entry.text, entry.fields),
    lambda entry, product: (entry.path, product, entry.text or entry.id),
    lambda entry, product: (entry.digest, product, shown_path(entry, relative=True)),
    lambda entry, product: (entry.digest, product),
    lambda entry, product: product or None,
    lambda entry, product: (entry.path, entry.id) if entry.stamp else None,
    lambda entry, product: shown_path(entry, relative=True) if entry.stamp else None,
)


def with_inherited_keys(coming: Sequence[Entry], leaving: Sequence[Entry]) -> list[Entry]:
    """Give each entry the key and the row of the one that it succeeds. A key never passes to another product."""
    result = list(coming)
    free = {entry.row: (entry, product_of(entry)) for entry in leaving}
    waiting = {position: product_of(entry) for position, entry in enumerate(coming)}
    for likeness in _LIKENESSES:
        alike: dict[Hashable, deque[int]] = defaultdict(deque)
        for row, (entry, product) in free.items():
            alike[likeness(entry, product)].append(row)
        alike.pop(None, None)
        if not alike:
            continue
        for position, product in list(waiting.items()):
            rows = alike.get(likeness(coming[position], product))
            if not rows:
                continue
            before, its_product = free[rows[0]]
            if product and its_product and not set(product) & set(its_product):
                continue
            del free[rows.popleft()], waiting[position]
            result[position] = _succeeding(coming[position], before)
    return result


def _succeeding(entry: Entry, before: Entry) -> Entry:
    """Naming a part of an indexed folder does not shorten the paths that a server shows."""
    is_part = before.root and entry.root and Path(entry.root).is_relative_to(before.root)
    if is_part and entry.path == before.path and not entry.table:
        entry = entry._replace(root=before.root)
    return entry._replace(key=before.key, row=before.row)


def is_deleted(entry: Entry) -> bool:
    """Whether its file is known to be gone. An unplugged drive leaves an empty folder, a dead link or no mount."""
    if entry.mount and not os.path.ismount(entry.mount):
        return False
    missing = Path(entry.path)
    for folder in missing.parents:
        try:
            os.lstat(missing)
            return False
        except (FileNotFoundError, NotADirectoryError):
            pass
        except OSError:
            return False
        if os.path.lexists(folder):
            return _holds_something(folder)
        missing = folder
    return False


def _holds_something(folder: Path) -> bool:
    try:
        with os.scandir(folder) as names:
            return any(names)
    except OSError:
        return False


def _is_reachable(entry: Entry) -> bool:
    """A picture that is stored in a table has no file, and a table from memory has none either."""
    if entry.table and _is_gone(entry.table):
        return False
    return entry.is_in_table or os.access(entry.path, os.R_OK)


def _is_gone(path: str) -> bool:
    return os.path.isabs(path) and not os.path.exists(path)


def _is_same_file(one: str, other: str) -> bool:
    """A move may leave a link at the old place."""
    return os.path.realpath(one) == os.path.realpath(other)
