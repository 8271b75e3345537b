"""From the paths that `embed` is given to entries with digests, and how those join an index's earlier entries."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ernie_vil_ft.core.errors import Diagnostics
from ernie_vil_ft.core.messages import Message, message
from ernie_vil_ft.core.names import MediaKind
from ernie_vil_ft.core.observer import Observer
from ernie_vil_ft.core.parallel import map_ahead
from ernie_vil_ft.data.upstream_gallery import stored_images
from ernie_vil_ft.files.names import readable_name
from ernie_vil_ft.formats.index_file import Entry
from ernie_vil_ft.formats.results.common import SkippedFile
from ernie_vil_ft.index.catalog import catalog_of, read_catalog
from ernie_vil_ft.index.digests import digest_of, with_digest
from ernie_vil_ft.index.text_rows import is_table, read_text_file
from ernie_vil_ft.inference.pictures import find_inputs
from ernie_vil_ft.inference.reader import Media
from ernie_vil_ft.media.kinds import kind_of
from ernie_vil_ft.media.unreadable import UnreadableMedia
from ernie_vil_ft.system.hardware import available_cores
from ernie_vil_ft.tables.in_memory import TablesInMemory


@dataclass(frozen=True)
class TableOptions:
    """How to read the tables and text files among the paths."""

    image_column: str | None = None
    image_dir: Path | None = None
    encoding: str | None = None


@dataclass
class Listing:
    """What some paths hold now.

    `files`, `folders` and `tables` are what was looked at, as absolute paths: the last are those read for their
    pictures. `stored` fetches, by digest, the pictures that lie inside Arrow files and tables.
    """

    entries: list[Entry] = field(default_factory=list)
    skipped: list[SkippedFile] = field(default_factory=list)
    files: set[str] = field(default_factory=set)
    folders: tuple[str, ...] = ()
    tables: set[str] = field(default_factory=set)
    stored: dict[str, Media] = field(default_factory=dict)

    def media(self, entry: Entry) -> Media:
        """What to read an image or a video from."""
        if entry.digest in self.stored:
            return self.stored[entry.digest]
        return Path(entry.path)


def list_entries(paths: Sequence[Path] | TablesInMemory, options: TableOptions, diagnostics: Diagnostics) -> Listing:
    """List what the paths hold. Files on disk get their digests later, from `add_digests`.

    Texts, tables and Arrow files count only where they are named: in a folder they are someone's notes.
    """
    if isinstance(paths, TablesInMemory):
        return _list_in_memory(paths, options, diagnostics)
    folders = filter(os.path.isdir, map(os.path.expanduser, paths))
    listing = Listing(folders=tuple(os.path.join(os.path.abspath(folder), "") for folder in folders))
    files = {os.path.abspath(path): path for path in find_inputs(paths, diagnostics)}
    _check_table_options(list(files.values()), options, diagnostics)
    for absolute, path in files.items():
        with diagnostics.collecting():
            if options.image_column and is_table(path):
                catalog = read_catalog(path, options.image_column, options.image_dir, options.encoding, diagnostics)
                listing.tables.add(catalog.name)
                listing.entries += catalog.entries
                listing.skipped += catalog.skipped
                listing.stored.update(catalog.stored)
                continue
            listing.files.add(absolute)
            if is_table(path) or path.suffix.lower() == ".txt":
                _add_texts(path, options.encoding, listing, diagnostics)
            elif path.suffix == ".arrow":
                _add_stored_images(path, listing)
            else:
                kind: MediaKind = "video" if kind_of(path) == "video" else "image"
                listing.entries.append(Entry(absolute, kind, readable_name(path.stem)))
    return listing


def _list_in_memory(given: TablesInMemory, options: TableOptions, diagnostics: Diagnostics) -> Listing:
    """Nothing tells one DataFrame from the next, so it is not among `tables`: it adds rows, and removes none."""
    tables = [table for table, _ in given.tables]
    catalog = catalog_of(tables, given.path, str(given.path), options.image_column, options.image_dir, diagnostics)
    return Listing(entries=catalog.entries, skipped=catalog.skipped, stored=catalog.stored)


def _check_table_options(files: Sequence[Path], options: TableOptions, diagnostics: Diagnostics) -> None:
    if options.image_column and files and not any(map(is_table, files)):
        diagnostics.error(
            "image-column-without-table",
            "--image-column is given, but none of the paths is a table.",
            fix="name a CSV, TSV, JSON, xlsx or Parquet file, or leave the flag out.",
        )
    if options.image_dir and not options.image_column:
        diagnostics.error(
            "image-dir-without-column",
            "--image-dir is for the pictures that a table lists, and --image-column is not given.",
            fix="add --image-column NAME. To index a folder, pass it as a path.",
        )


def _add_texts(path: Path, encoding: str | None, listing: Listing, diagnostics: Diagnostics) -> None:
    texts = read_text_file(path, encoding, diagnostics)
    listing.entries += texts.entries
    listing.skipped += texts.skipped
    if texts.picture_column:
        diagnostics.warning(
            "table-pictures-not-indexed",
            'Only the texts of {path} were indexed. To index its pictures, pass --image-column "{column}".',
            path=path,
            column=texts.picture_column,
        )


def _add_stored_images(path: Path, listing: Listing) -> None:
    absolute = os.path.abspath(path)
    for sample in stored_images(path):
        digest = digest_of(b"".join(sample.stored_frames()))
        listing.entries.append(Entry(absolute, "image", sample.image_id, digest=digest))
        listing.stored[digest] = sample.stored_frames


def add_digests(listing: Listing, earlier: Mapping[str, Entry], observer: Observer) -> None:
    """Give each entry its digest, and move those that cannot be read to `skipped`. `earlier` is by path."""

    def digest_or_reason(entry: Entry) -> Entry | Message:
        if entry.digest:
            return entry
        try:
            return with_digest(entry, earlier.get(entry.path))
        except UnreadableMedia as error:
            return error.reason

    readable = []
    title = message("progress-checking", "Checking").text
    with observer.progress(title, len(listing.entries), "file") as advance:
        for entry, result in zip(listing.entries, map_ahead(digest_or_reason, listing.entries, available_cores())):
            advance(1)
            if isinstance(result, Message):
                listing.skipped.append(SkippedFile(path=entry.path, reason=result.text))
            else:
                readable.append(result)
    listing.entries = readable


def merge_entries(earlier: Sequence[Entry], listing: Listing) -> list[Entry]:
    """The entries of the updated index: those of `listing`, and the earlier ones that it says nothing of.

    A picture that a table lists has no second entry as a plain file.
    """
    files_now = {entry.path: entry for entry in listing.entries if entry.stamp}
    listed_again = {(entry.table, entry.path) for entry in listing.entries if entry.table}
    kept = []
    for entry in earlier:
        if entry.table in listing.tables or (entry.table, entry.path) in listed_again:
            continue
        if entry.path in files_now:
            if entry.table:
                now = files_now[entry.path]
                kept.append(entry._replace(stamp=now.stamp, digest=now.digest))
        elif entry.path not in listing.files and not _is_deleted(entry, listing):
            kept.append(entry)
    merged = kept + listing.entries
    in_tables = {entry.path for entry in merged if entry.table}
    return [entry for entry in merged if entry.table or entry.path not in in_tables]


def count_removed(earlier: Iterable[Entry], merged: Iterable[Entry]) -> int:
    """How many earlier entries have no successor. One whose content or cells changed has one."""
    remaining = set(map(_identity, merged))
    return sum(_identity(entry) not in remaining for entry in earlier)


def _is_deleted(entry: Entry, listing: Listing) -> bool:
    """Only within the named folders: a missing file elsewhere may be on a disk that is unplugged."""
    return entry.path.startswith(listing.folders) and not os.path.exists(entry.path)


def _identity(entry: Entry) -> tuple[str, str]:
    return entry.path, entry.text or entry.id
