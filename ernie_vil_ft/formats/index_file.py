"""An index's Arrow file. docs/formats.md describes it.

In version 3 it is a header, which names a model and a version of the table beside it. Before, it held the rows too.
"""

from __future__ import annotations

import base64
import json
import os
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
import pyarrow as pa

from ernie_vil_ft.core.errors import InputError, input_error
from ernie_vil_ft.core.messages import Message, message
from ernie_vil_ft.core.names import EntryKind
from ernie_vil_ft.core.text import shell_command
from ernie_vil_ft.core.vectors import Vectors
from ernie_vil_ft.files.json_files import require_known_version
from ernie_vil_ft.files.outputs import writing_file

FORMAT = "ernie-ft-index"
FORMAT_VERSION = 3
FILE_NAME = "index.arrow"
# The two parts of an index. Videos count as images.
Among = Literal["images", "texts"]

_HEADER_KEY = b"ernie_ft"
_HEADER_WITHIN = 4096
_PACKED = "<f2"
_READ_ERRORS = (OSError, pa.ArrowException, ValueError, KeyError, TypeError)


class Entry(NamedTuple):
    """An image, a video or a text.

    `stamp` tells without reading that a file is unchanged, and `digest` tells by content. A picture that a table
    lists has the table's path in `table`, and the row's other cells in `fields`, as a JSON object. `root` is the folder
    that was indexed, and `mount` where its drive was mounted. An entry gets its `key` and `row` as it is stored.
    """

    path: str
    kind: EntryKind
    id: str
    text: str | None = None
    line: int | None = None
    stamp: str = ""
    digest: str = ""
    table: str | None = None
    fields: str | None = None
    root: str | None = None
    mount: str | None = None
    key: str = ""
    row: int = -1

    @property
    def cells(self) -> dict[str, Any]:
        """The other cells of its row in a table."""
        return json.loads(self.fields) if self.fields else {}

    @property
    def is_in_table(self) -> bool:
        """Whether it is a picture that a table holds, and so has no file."""
        return bool(self.table) and not self.stamp

    @property
    def is_text(self) -> bool:
        """Whether it is a text, and not an image or a video."""
        return self.kind == "text"

    @property
    def is_in_arrow(self) -> bool:
        """Whether it is a picture that is stored inside the Arrow file at `path`."""
        return not self.is_text and self.path.endswith(".arrow")


@dataclass(frozen=True)
class Approximation:
    """The `partitions` that were made of so many `rows`, and how to search them. No `probes` means exact search.

    `recall` was measured when the index had had `changes`, at `table_version`.
    """

    partitions: int
    rows: int
    probes: int = 0
    refine_factor: int = 1
    # Distance favours loose partitions, whose centres are short. A longer query undoes that, until it is clipped.
    query_length: int = 1
    recall: float = 1.0
    changes: int = 0
    table_version: int = 0


@dataclass(frozen=True)
class Thresholds:
    """The scores below which no picture matches a query, or None where that cannot be told. Fitted at `changes`.

    A text's score also compares it with `real_texts` and `unrelated_texts`, which are packed vectors.
    """

    text: float | None = None
    picture: float | None = None
    changes: int = 0
    real_texts: str = field(default="", repr=False)
    unrelated_texts: str = field(default="", repr=False)


def packed(vectors: Vectors) -> str:
    """Vectors as a header holds them."""
    return base64.b64encode(vectors.astype(_PACKED).tobytes()).decode()


def unpacked(pack: str, width: int) -> Vectors:
    """The reverse of `packed`."""
    return np.frombuffer(base64.b64decode(pack), _PACKED).astype(np.float32).reshape(-1, width)


@dataclass(frozen=True)
class Header:
    """What made the vectors, their `width`, and how many there are. Versions 1 and 2 end at `precision`."""

    model: str
    model_fingerprint: str
    width: int
    rows: int
    precision: str = "float32"
    table_version: int | None = None
    texts: int = 0
    next_row: int = 0
    # How many rows have ever been added, replaced or removed.
    changes: int = 0
    # For each column of a catalog, how many cells are a "number", a "text" and "blank".
    columns: dict[str, dict[str, int]] = field(default_factory=dict)
    approximation: Approximation | None = None
    thresholds: Thresholds | None = None


def index_path(named: Path) -> Path:
    """The Arrow file of an index, which users name by that file or by its folder."""
    named = named.expanduser()
    if named.suffix == ".arrow" and not named.is_dir():
        return named
    return named / FILE_NAME


def write_header(path: Path, header: Header) -> None:
    """Publish the version of the table that `header` names, in one step."""
    described = json.dumps({"format": FORMAT, "format_version": FORMAT_VERSION, **asdict(header)})
    with writing_file(path, "-o") as draft, draft.open("wb") as file:
        pa.ipc.new_stream(file, pa.schema([], metadata={_HEADER_KEY: described})).close()


def is_index(path: Path) -> bool:
    """Whether `embed` wrote this file. It may have been damaged since."""
    try:
        with path.open("rb") as file:
            return f'{{"format": "{FORMAT}"'.encode() in file.read(_HEADER_WITHIN)
    except OSError as error:
        raise input_error(
            "index-unreadable",
            "{path} cannot be read: {cause}.",
            fix="check the path, and who may read the file.",
            path=path,
            cause=error.strerror,
        ) from error


def read_header(path: Path) -> Header:
    """Read what an index says of itself, and none of its rows."""
    if not path.is_file():
        raise input_error(
            "index-not-found",
            "There is no index at {path} (looked for {absolute}).",
            fix="check the path, or make one: {command}",
            path=path,
            absolute=path.absolute(),
            command=shell_command("ernie-ft", "embed", "./photos", "-o", path),
        )
    if not is_index(path):
        raise input_error(
            "not-an-index",
            "{path} was not written by ernie-ft embed.",
            fix="pass an index, or another path for a new one.",
            path=path,
        )
    try:
        with path.open("rb") as file:
            return _header_in(pa.ipc.open_stream(file).schema, path)
    except InputError:
        raise
    except _READ_ERRORS as error:
        raise damaged_index(path, str(error)) from error


def _header_in(schema: pa.Schema, path: Path) -> Header:
    described = json.loads(schema.metadata[_HEADER_KEY])
    require_known_version(path, described.pop("format_version"), FORMAT_VERSION)
    del described["format"]
    for name, part in (("approximation", Approximation), ("thresholds", Thresholds)):
        if described.get(name):
            described[name] = part(**described[name])
    return Header(**described)


def read_chunks(path: Path, header: Header) -> Iterator[tuple[pa.RecordBatch, Vectors]]:
    """Read and check the rows of an index of version 1 or 2: the other columns of each chunk, and its vectors."""
    rows = 0
    try:
        with path.open("rb") as file:
            stream = pa.ipc.open_stream(file)
            if _header_in(stream.schema, path) != header:
                raise input_error(
                    "index-replaced",
                    "The index {path} was replaced while it was being opened.",
                    fix="run the command again.",
                    path=path,
                )
            for batch in stream:
                batch.validate(full=True)
                vectors = batch["embedding"].flatten().to_numpy().reshape(-1, header.width)
                if not np.allclose(np.einsum("ij,ij->i", vectors, vectors), 1, atol=1e-3):
                    raise damaged_index(path, message("index-vector-lengths", "some vectors do not have length 1"))
                rows += batch.num_rows
                yield batch.drop_columns("embedding"), vectors
    except InputError:
        raise
    except _READ_ERRORS as error:
        raise damaged_index(path, str(error)) from error
    if rows != header.rows:
        cause = message("index-rows-missing", "it has {found:,} of its {rows:,} rows", found=rows, rows=header.rows)
        raise damaged_index(path, cause)


def entries_of(columns: pa.RecordBatch | pa.Table) -> list[Entry]:
    """The entries in stored columns. Those that an older version lacks keep their defaults."""
    entries = []
    for row in columns.to_pylist():
        if raw_path := row.pop("path_bytes"):
            row["path"] = os.fsdecode(raw_path)
        entries.append(Entry(**row))
    return entries


def damaged_index(path: Path, cause: str | Message) -> InputError:
    """The error for an index that cannot be read."""
    return input_error(
        "index-damaged",
        "The index {path} is cut short or damaged: {cause}.",
        fix="build it anew: {command}",
        path=path,
        cause=cause,
        command=shell_command("ernie-ft", "embed", "PATH", "-o", path, "--overwrite"),
    )
