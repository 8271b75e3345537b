"""Reads a table that lists pictures, such as a product catalog. Its other cells come back with search results."""

from __future__ import annotations

import json
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ernie_vil_ft.core.errors import Diagnostics, input_error
from ernie_vil_ft.core.messages import counted, message, some
from ernie_vil_ft.files.names import readable_name
from ernie_vil_ft.formats.index_file import Entry
from ernie_vil_ft.formats.results.common import SkippedFile
from ernie_vil_ft.index.digests import digest_of
from ernie_vil_ft.index.text_rows import skipped_row
from ernie_vil_ft.inference.reader import Media
from ernie_vil_ft.media.kinds import is_video_name
from ernie_vil_ft.tables.cells import BadRow
from ernie_vil_ft.tables.columns import check_chosen, media_columns
from ernie_vil_ft.tables.media_cells import embedded_bytes, embedded_id, is_embedded, media_in, written_path
from ernie_vil_ft.tables.media_paths import MediaPaths
from ernie_vil_ft.tables.table import Table, TableRow
from ernie_vil_ft.tables.workbooks import require_no_pasted_pictures

MAX_FIELD_CHARACTERS = 100_000


@dataclass
class Catalog:
    """An entry for each picture that a table lists, and the rows that list none. `stored` has embedded ones."""

    name: str
    entries: list[Entry] = field(default_factory=list)
    skipped: list[SkippedFile] = field(default_factory=list)
    stored: dict[str, Media] = field(default_factory=dict)


def catalog_of(
    tables: Sequence[Table],
    path: Path,
    name: str,
    image_column: str | None,
    image_dir: Path | None,
    diagnostics: Diagnostics,
) -> Catalog:
    """Read the open tables of `path`, which the index knows by `name`. Raises InputError if no picture is there."""
    chosen = {"image": [image_column]} if image_column else {}
    catalog = Catalog(name)
    media_paths = MediaPaths(path.parent, image_dir, path.parent)
    roots = [os.path.join(os.path.abspath(folder), "") for folder in (image_dir, path.parent) if folder]
    missing = []
    column = image_column or "image"
    for table in tables:
        require_no_pasted_pictures(table)
        column = next(iter(media_columns(table.columns, chosen)), column)
        check_chosen(table.columns, {"image": [column]}, table.name)
        for row in table.rows:
            try:
                fields = _other_cells(row, column)
                for media in _pictures_in(row, column):
                    if is_embedded(media):
                        _add_embedded(media, row, fields, catalog)
                        continue
                    _, file = media_paths.find(written_path(media))
                    if not os.path.lexists(file):
                        missing.append(written_path(media))
                    catalog.entries.append(_entry(file, catalog.name, row.number, fields, roots))
            except BadRow as fault:
                catalog.skipped.append(skipped_row(path, row, fault.reason))

    if not catalog.entries:
        raise input_error(
            "catalog-without-pictures",
            'The column "{column}" of {path} names no pictures.',
            detail="{reasons}",
            fix="name the column that holds the pictures' paths.",
            column=column,
            path=path,
            reasons=some((skipped["reason"] for skipped in catalog.skipped), limit=3, separator="\n"),
        )
    if len(missing) == len(catalog.entries):
        raise input_error(
            "catalog-pictures-not-found",
            "None of the pictures that {path} lists was found: {missing}.",
            fix=media_paths.advice(missing),
            path=path,
            missing=some(missing, 3),
        )
    if missing:
        diagnostics.warning(
            "catalog-pictures-missing",
            "Not found: {files} that {path} lists. {advice}",
            files=counted(len(missing), "file"),
            path=path,
            advice=media_paths.advice(missing),
        )
    return catalog


def _pictures_in(row: TableRow, column: str) -> list[Any]:
    pictures = media_in(row, column)
    if not pictures:
        raise BadRow(row.fault or message("row-without-picture", "no picture"))
    return pictures


def _add_embedded(media: Any, row: TableRow, fields: str, catalog: Catalog) -> None:
    data = embedded_bytes(media)
    digest = digest_of(data)
    catalog.stored[digest] = data
    image_id = embedded_id(media, row) or digest
    path = f"{catalog.name}/{digest}"
    catalog.entries.append(
        Entry(path, "image", image_id, line=row.number, digest=digest, table=catalog.name, fields=fields)
    )


def _other_cells(row: TableRow, column: str) -> str:
    """The cells as a JSON object. A date becomes text, and NaN, which JSON lacks, becomes null."""
    cells: dict[str, Any] = {name: value for name, value in row.cells.items() if name and name != column}
    plain = json.loads(json.dumps(cells, default=str), parse_constant=lambda _: None)
    text = json.dumps(plain, ensure_ascii=False).encode("utf-8", "backslashreplace").decode()
    if len(text) > MAX_FIELD_CHARACTERS:
        raise BadRow(
            message(
                "row-too-long",
                "a row of {length:,} characters; the limit is {limit:,}",
                length=len(text),
                limit=MAX_FIELD_CHARACTERS,
            )
        )
    return text


def _entry(file: Path, table: str, line: int, fields: str, roots: Sequence[str]) -> Entry:
    path = os.path.abspath(file)
    root = next(filter(path.startswith, roots), os.path.dirname(path))
    return Entry(
        path=path,
        root=readable_name(os.path.normpath(root)),
        kind="video" if is_video_name(file.name) else "image",
        id=readable_name(file.stem),
        line=line,
        table=table,
        fields=fields,
    )
