"""From the paths that `embed` is given to entries with digests."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import get_args

from ernie_vil_ft.core.errors import Diagnostics
from ernie_vil_ft.core.messages import Message, message
from ernie_vil_ft.core.names import MediaKind
from ernie_vil_ft.core.observer import Observer
from ernie_vil_ft.core.parallel import map_ahead
from ernie_vil_ft.data.upstream_gallery import stored_images
from ernie_vil_ft.files.names import readable_name
from ernie_vil_ft.formats.index_file import Among, Entry
from ernie_vil_ft.formats.results.common import SkippedFile
from ernie_vil_ft.index.catalog import catalog_of
from ernie_vil_ft.index.digests import digest_of, with_digest
from ernie_vil_ft.index.text_rows import is_table, read_text_file
from ernie_vil_ft.inference.pictures import find_inputs
from ernie_vil_ft.inference.reader import Media
from ernie_vil_ft.media.kinds import kind_of
from ernie_vil_ft.media.unreadable import UnreadableMedia
from ernie_vil_ft.system.hardware import available_cores
from ernie_vil_ft.tables.columns import media_columns
from ernie_vil_ft.tables.in_memory import TablesInMemory
from ernie_vil_ft.tables.table_files import open_tables


@dataclass(frozen=True)
class TableOptions:
    """How to read the tables and text files among the paths."""

    image_column: str | None = None
    image_dir: Path | None = None
    encoding: str | None = None
    among: Among | None = None


@dataclass
class Listing:
    """What some paths hold now.

    `files`, `folders` and `tables` are what was looked at, as absolute paths: the last are those read for their
    pictures. `stored` fetches, by digest, the pictures that lie inside Arrow files and tables. `unread` has the
    entries whose files could not be opened.
    """

    entries: list[Entry] = field(default_factory=list)
    skipped: list[SkippedFile] = field(default_factory=list)
    unread: list[Entry] = field(default_factory=list)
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
            if is_table(path) and options.among != "texts" and _add_catalog(path, options, listing, diagnostics):
                continue
            listing.files.add(absolute)
            if is_table(path) or path.suffix.lower() == ".txt":
                _add_texts(path, options.encoding, listing, diagnostics)
            elif path.suffix == ".arrow":
                _add_stored_images(path, listing)
            else:
                kind: MediaKind = "video" if kind_of(path) == "video" else "image"
                root = min(filter(absolute.startswith, listing.folders), key=len, default=os.path.dirname(absolute))
                root = readable_name(os.path.normpath(root))
                listing.entries.append(Entry(absolute, kind, readable_name(path.stem), root=root))
    return listing


def _list_in_memory(given: TablesInMemory, options: TableOptions, diagnostics: Diagnostics) -> Listing:
    """Nothing tells one DataFrame from the next, so it is not among `tables`: it adds rows, and removes none."""
    tables = [table for table, _ in given.tables]
    catalog = catalog_of(tables, given.path, str(given.path), options.image_column, options.image_dir, diagnostics)
    return Listing(entries=catalog.entries, skipped=catalog.skipped, stored=catalog.stored)


def _check_table_options(files: Sequence[Path], options: TableOptions, diagnostics: Diagnostics) -> None:
    if options.among not in (None, *get_args(Among)):
        diagnostics.error(
            "among-unknown", "--among {among!r} is not a choice.", fix="use images or texts.", among=options.among
        )
    for flag, value in (("--image-column", options.image_column), ("--image-dir", options.image_dir)):
        if value and files and not any(map(is_table, files)):
            diagnostics.error(
                "image-column-without-table",
                "{flag} is given, but none of the paths is a table.",
                fix="name a CSV, TSV, JSON, xlsx or Parquet file, or leave the flag out.",
                flag=flag,
            )
        elif value and options.among == "texts":
            diagnostics.error(
                "pictures-among-texts",
                "{flag} is for a table's pictures, and --among texts indexes its texts.",
                fix="leave out one of them.",
                flag=flag,
            )


def _add_catalog(path: Path, options: TableOptions, listing: Listing, diagnostics: Diagnostics) -> bool:
    """Add the pictures of a table. Returns False for one that has none, unless a flag asks for them."""
    chosen = {"image": [options.image_column]} if options.image_column else {}
    tables = open_tables(path, chosen, options.encoding, diagnostics)
    if not (options.image_column or options.image_dir or options.among):
        tables = [table for table in tables if media_columns(table.columns, {})]
    if not tables:
        return False
    name = readable_name(os.path.abspath(path))
    catalog = catalog_of(tables, path, name, options.image_column, options.image_dir, diagnostics)
    listing.tables.add(name)
    listing.entries += catalog.entries
    listing.skipped += catalog.skipped
    listing.stored.update(catalog.stored)
    return True


def _add_texts(path: Path, encoding: str | None, listing: Listing, diagnostics: Diagnostics) -> None:
    texts = read_text_file(path, encoding, diagnostics)
    listing.entries += texts.entries
    listing.skipped += texts.skipped


def _add_stored_images(path: Path, listing: Listing) -> None:
    absolute = os.path.abspath(path)
    for sample in stored_images(path):
        digest = digest_of(b"".join(sample.stored_frames()))
        listing.entries.append(Entry(absolute, "image", sample.image_id, digest=digest))
        listing.stored[digest] = sample.stored_frames


def add_digests(listing: Listing, earlier: Mapping[str, Entry], observer: Observer) -> None:
    """Give each entry its digest, and move those that cannot be read to `skipped`. `earlier` is by path."""
    mount_of = cache(_mount_of)

    def digest_or_reason(entry: Entry) -> Entry | Message:
        if entry.digest:
            return entry
        try:
            return with_digest(entry, earlier.get(entry.path))._replace(mount=mount_of(os.path.dirname(entry.path)))
        except UnreadableMedia as error:
            return error.reason

    readable = []
    title = message("progress-checking", "Checking").text
    with observer.progress(title, len(listing.entries), "file") as advance:
        for entry, result in zip(listing.entries, map_ahead(digest_or_reason, listing.entries, available_cores())):
            advance(1)
            if isinstance(result, Message):
                listing.skipped.append(SkippedFile(path=entry.path, reason=result.text))
                listing.unread.append(entry)
            else:
                readable.append(result)
    listing.entries = readable


def _mount_of(folder: str) -> str | None:
    real = Path(os.path.realpath(folder))
    mount = next(filter(os.path.ismount, [real, *real.parents]), None)
    return readable_name(str(mount)) if mount else None
