"""An index: one Arrow file of vectors, which knows its model. docs/formats.md describes it."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ernie_vil_ft.core.errors import InputError, input_error
from ernie_vil_ft.core.messages import Message, message
from ernie_vil_ft.core.names import EntryKind
from ernie_vil_ft.core.text import shell_command
from ernie_vil_ft.core.vectors import Vectors
from ernie_vil_ft.files.json_files import require_known_version
from ernie_vil_ft.files.names import readable_name

FORMAT = "ernie-ft-index"
FORMAT_VERSION = 2
FILE_NAME = "index.arrow"
# The two parts of an index. Videos count as images.
Among = Literal["images", "texts"]

_HEADER_KEY = b"ernie_ft"
_HEADER_WITHIN = 4096
_READ_ERRORS = (OSError, pa.ArrowException, ValueError, KeyError, TypeError)


class Entry(NamedTuple):
    """An image, a video or a text.

    `stamp` tells without reading that a file is unchanged, and `digest` tells by content. A picture that a table
    lists has the table's path in `table`, and the row's other cells in `fields`, as a JSON object.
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

    @property
    def is_text(self) -> bool:
        """Whether it is a text, and not an image or a video."""
        return self.kind == "text"

    @property
    def is_in_arrow(self) -> bool:
        """Whether it is a picture that is stored inside the Arrow file at `path`."""
        return not self.is_text and self.path.endswith(".arrow")


@dataclass(frozen=True)
class Header:
    """What made the vectors, their `width`, and how many there are."""

    model: str
    model_fingerprint: str
    width: int
    rows: int
    precision: str = "float32"


@dataclass(frozen=True)
class Chunk:
    """Consecutive rows of an index, from row `start`. `columns` has all but the vectors, in memory of its own."""

    start: int
    columns: pa.RecordBatch
    vectors: Vectors
    is_text: NDArray[np.bool_]


def index_path(named: Path) -> Path:
    """The Arrow file of an index, which users name by that file or by its folder."""
    named = named.expanduser()
    if named.suffix == ".arrow" and not named.is_dir():
        return named
    return named / FILE_NAME


def write_index(path: Path, header: Header, chunks: Iterable[tuple[Sequence[Entry], Vectors]]) -> None:
    """Write entries with their vectors, a chunk at a time."""
    schema = _schema(header)
    with path.open("wb") as file, pa.ipc.new_stream(file, schema) as writer:
        for entries, vectors in chunks:
            paths, *other_columns = zip(*entries)
            readable_paths = [readable_name(name) for name in paths]
            raw_paths = [_raw_path(name, readable) for name, readable in zip(paths, readable_paths)]
            embeddings = pa.FixedSizeListArray.from_arrays(pa.array(vectors.ravel()), header.width)
            writer.write_batch(pa.record_batch([readable_paths, *other_columns, raw_paths, embeddings], schema=schema))


def _schema(header: Header) -> pa.Schema:
    types = dict.fromkeys(Entry._fields, pa.string())
    types.update(line=pa.int64(), path_bytes=pa.binary(), embedding=pa.list_(pa.float32(), header.width))
    described = json.dumps({"format": FORMAT, "format_version": FORMAT_VERSION, **asdict(header)})
    return pa.schema(types.items(), metadata={_HEADER_KEY: described})


def _raw_path(name: str, readable: str) -> bytes | None:
    """Arrow's text is Unicode, which a file name need not be."""
    if name == readable:
        return None
    return os.fsencode(name)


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
        raise _damaged(path, str(error)) from error


def _header_in(schema: pa.Schema, path: Path) -> Header:
    described = json.loads(schema.metadata[_HEADER_KEY])
    require_known_version(path, described["format_version"], FORMAT_VERSION)
    return Header(
        model=described["model"],
        model_fingerprint=described["model_fingerprint"],
        width=described["width"],
        rows=described["rows"],
        precision=described.get("precision", "float32"),
    )


def read_chunks(path: Path, header: Header) -> Iterator[Chunk]:
    """Read and check the rows of the index that `header` was read from.

    The file is read and not mapped, so that memory stays flat and Windows lets it be replaced.
    """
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
                chunk = _chunk_of(batch, rows, header.width)
                if not np.allclose(np.einsum("ij,ij->i", chunk.vectors, chunk.vectors), 1, atol=1e-3):
                    raise _damaged(path, message("index-vector-lengths", "some vectors do not have length 1"))
                rows += batch.num_rows
                yield chunk
    except InputError:
        raise
    except _READ_ERRORS as error:
        raise _damaged(path, str(error)) from error
    if rows != header.rows:
        cause = message("index-rows-missing", "it has {found:,} of its {rows:,} rows", found=rows, rows=header.rows)
        raise _damaged(path, cause)


def _chunk_of(batch: pa.RecordBatch, start: int, width: int) -> Chunk:
    batch.validate(full=True)
    names = [name for name in batch.schema.names if name != "embedding"]
    return Chunk(
        start=start,
        # A selection would share one buffer with the vectors, and keep them in memory. `take` copies.
        columns=batch.select(names).take(pa.array(np.arange(batch.num_rows))),
        vectors=batch["embedding"].flatten().to_numpy().reshape(-1, width),
        is_text=batch["text"].is_valid().to_numpy(zero_copy_only=False),
    )


def entries_of(columns: pa.RecordBatch) -> list[Entry]:
    """The entries in a chunk's columns, or in a slice of them. Version 1 lacks `table` and `fields`."""
    entries = []
    for row in columns.to_pylist():
        if raw_path := row.pop("path_bytes"):
            row["path"] = os.fsdecode(raw_path)
        entries.append(Entry(**row))
    return entries


def _damaged(path: Path, cause: str | Message) -> InputError:
    return input_error(
        "index-damaged",
        "The index {path} is cut short or damaged: {cause}.",
        fix="build it anew: {command}",
        path=path,
        cause=cause,
        command=shell_command("ernie-ft", "embed", "PATH", "-o", path, "--overwrite"),
    )
