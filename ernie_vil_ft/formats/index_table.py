"""The rows of an index, in a LanceDB table. docs/formats.md describes it.

Each write makes a new version of the table. Readers see none of them until the index's header names one.
"""

from __future__ import annotations

import inspect
import json
import os
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from datetime import timedelta
from functools import cache
from pathlib import Path
from time import time
from typing import Any, Callable, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from packaging.version import Version

from ernie_vil_ft.core.errors import InputError, input_error
from ernie_vil_ft.core.messages import message
from ernie_vil_ft.core.parallel import batched
from ernie_vil_ft.core.signals import signals_deferred
from ernie_vil_ft.core.vectors import Vectors
from ernie_vil_ft.files.drafts import retrying
from ernie_vil_ft.files.names import readable_name
from ernie_vil_ft.formats.index_cells import as_hex, cell_number, cell_text, counted_columns, number_column, text_column
from ernie_vil_ft.formats.index_file import Among, Entry, Header, damaged_index

TABLE_NAME = "rows"
ROWS_A_CHUNK = 2048
_MARKER = ".ernie-ft-index"
# The LanceDB of Python 3.9 cannot read the files that newer ones write by default.
_STORAGE_OPTIONS = {"new_table_data_storage_version": "2.0"}
# It ranks unit vectors as their cosines do. With "dot", LanceDB 0.27 ranks quantized vectors wrongly.
_DISTANCE = "l2"
_CLUSTERING = {"sample_rate": 128, "max_iterations": 20}
# RaBitQ turns most rows away by one bit a dimension, and so is faster than scalar quantization at the same recall.
_FIRST_WITH_RABITQ = Version("0.42")
_RABITQ_BITS = 7
# A search pays for each column that it reads, so "entry" has the whole row. These are for choosing rows by.
_OWN_COLUMNS = ("path", "kind", "text", "table", "fields", "root", "digest", "key")
_ENGINE_ERRORS = (OSError, RuntimeError, ValueError, pa.ArrowException)
# A reader may still be on a version that was replaced this long ago.
_SECONDS_FOR_READERS = 600


class Hit(NamedTuple):
    """A row, with its cosine to a query."""

    score: float
    entry: Entry


def table_folder(path: Path) -> Path:
    """The LanceDB database of the index whose header is at `path`."""
    return path.with_suffix(".lancedb")


def require_own_folder(path: Path) -> None:
    """Raise InputError if a new table could not go beside `path`, or would replace what is not ours."""
    folder = table_folder(path).absolute()
    if readable_name(str(folder)) != str(folder):
        raise input_error(
            "index-path-not-unicode",
            "An index cannot be stored in {path}, whose name is not valid Unicode.",
            fix="pass another path as -o.",
            path=folder,
        )
    if not os.path.lexists(folder) or (folder / _MARKER).is_file():
        return
    if not folder.is_dir() or any(folder.iterdir()):
        raise input_error(
            "not-an-index",
            "{path} was not written by ernie-ft embed.",
            fix="pass an index, or another path for a new one.",
            path=folder,
        )


def remove_table(path: Path) -> None:
    """Delete the table of the index at `path`. The marker goes last, so that what a kill leaves is known as ours."""
    folder = table_folder(path)
    if (folder / f"{TABLE_NAME}.lance").exists():
        retrying(shutil.rmtree, folder / f"{TABLE_NAME}.lance")
    if folder.exists():
        retrying(shutil.rmtree, folder)


@cache
def _lancedb() -> Any:
    """It takes seconds to import, and would print the warnings of its clustering."""
    is_quieted = "LANCEDB_LOG" not in os.environ
    os.environ.setdefault("LANCEDB_LOG", "off")
    try:
        with signals_deferred():
            import lancedb
    finally:
        if is_quieted:
            del os.environ["LANCEDB_LOG"]
    return lancedb


class IndexTable:
    """One version of an index. Threads may share it. A `condition` is SQL, which must hold no text of a user's."""

    def __init__(self, path: Path, header: Header, table: Any) -> None:
        self.path = path
        self.header = header
        self._table = table

    @classmethod
    def open(cls, path: Path, header: Header) -> IndexTable:
        """The version that `header` names."""
        with _reading(path):
            table = _stored_table(path)
            table.checkout(header.table_version)
        return cls(path, header, table)

    def count(self, among: Among) -> int:
        """The number of images and videos, or of texts."""
        if among == "texts":
            return self.header.texts
        return self.header.rows - self.header.texts

    def conditions_for(self, among: Among) -> list[str]:
        """What keeps only the images and videos, or only the texts."""
        if self.count(among) == self.header.rows:
            return []
        return ["kind = 'text'" if among == "texts" else "kind != 'text'"]

    def entries(self, conditions: Sequence[str], count: int, start: int = 0) -> list[Entry]:
        """Some of the rows that meet the conditions, in their stored order."""
        with _reading(self.path):
            return _entries_in(self._scan(["entry"], conditions).offset(start).limit(count).to_arrow())

    def with_vectors(self, conditions: Sequence[str], count: int) -> tuple[list[Entry], Vectors]:
        """The first rows that meet the conditions, and their vectors."""
        with _reading(self.path):
            found = self._scan(["entry", "embedding"], conditions).limit(count).to_arrow()
        return _entries_in(found), self._vectors_in(found)

    def nearest(self, query: Vectors, top: int, conditions: Sequence[str], everywhere: bool = False) -> list[Hit]:
        """The best rows that meet the conditions, best first.

        Pass `everywhere` if the conditions may turn away all that lies near the query, as a filter on a category does.
        """
        approximation = self.header.approximation
        length = approximation.query_length if approximation else 1
        search = self._table.search(length * query, vector_column_name="embedding").distance_type(_DISTANCE)
        if conditions:
            search = search.where(" AND ".join(conditions), prefilter=True)
        if approximation and approximation.probes:
            probes = approximation.partitions if everywhere else approximation.probes
            search = search.nprobes(probes).refine_factor(approximation.refine_factor)
        else:
            search = search.bypass_vector_index()
        with _reading(self.path):
            found = search.select(["entry", "_distance"]).limit(top).to_arrow()
        if len(found) < top and approximation and approximation.probes and not everywhere:
            return self.nearest(query, top, conditions, everywhere=True)
        scores = [(length**2 + 1 - distance) / (2 * length) for distance in found["_distance"].to_pylist()]
        return sorted(map(Hit, scores, _entries_in(found)), key=lambda hit: (-hit.score, hit.entry.row))

    def outline(self) -> pa.Table:
        """Enough of every row to choose some, with the `_rowid` to take them by. It is valid until the next write."""
        with _reading(self.path):
            return self._scan(["path", "kind", "table", "root", "digest", "key"], []).with_row_id(True).to_arrow()

    def take_entries(self, row_ids: Sequence[int]) -> list[Entry]:
        """The rows with these values of `_rowid`."""
        entries = [entry for found in self._take(row_ids, ["entry"]) for entry in _entries_in(found)]
        return sorted(entries, key=lambda entry: entry.row)

    def take_vectors(self, row_ids: Sequence[int]) -> Iterator[tuple[list[str], Vectors]]:
        """The digests and vectors of the rows with these values of `_rowid`, a chunk at a time."""
        for found in self._take(row_ids, ["digest", "embedding"]):
            yield found["digest"].to_pylist(), self._vectors_in(found)

    def row_numbers(self, among: Among) -> list[int]:
        """The numbers of all the images and videos, or of all the texts."""
        with _reading(self.path):
            return self._scan(["row"], self.conditions_for(among)).to_arrow()["row"].to_numpy().tolist()

    def all_vectors(self, among: Among) -> Iterator[tuple[NDArray[np.int64], Vectors]]:
        """Row numbers with their vectors, a chunk at a time."""
        with _reading(self.path):
            for batch in self._scan(["row", "embedding"], self.conditions_for(among)).to_batches(4 * ROWS_A_CHUNK):
                yield batch["row"].to_numpy(), self._vectors_in(pa.Table.from_batches([batch]))

    def column(self, name: str, conditions: Sequence[str]) -> Iterator[pa.RecordBatch]:
        """One of the table's columns beside `_rowid`, a chunk at a time."""
        with _reading(self.path):
            yield from self._scan([name], conditions).with_row_id(True).to_batches(8 * ROWS_A_CHUNK)

    def _scan(self, columns: list[str], conditions: Sequence[str]) -> Any:
        query = self._table.search().select(columns).limit(None)
        if conditions:
            return query.where(" AND ".join(conditions))
        return query

    def _take(self, row_ids: Sequence[int], columns: list[str]) -> Iterator[pa.Table]:
        for chunk in batched(row_ids, ROWS_A_CHUNK):
            with _reading(self.path):
                found = self._table.take_row_ids(chunk).select(columns).to_arrow()
            yield found

    def _vectors_in(self, found: pa.Table) -> Vectors:
        return found["embedding"].combine_chunks().flatten().to_numpy().reshape(-1, self.header.width)


class DraftTable(IndexTable):
    """The newest version, for the holder of the folder's lock to change. Its `header` follows the changes."""

    @classmethod
    def resume(cls, path: Path, header: Header) -> DraftTable:
        """Go on from the version that `header` names. Later ones are the leavings of a run that failed."""
        with _reading(path):
            table = _stored_table(path)
            is_ahead = table.version != header.table_version
            if is_ahead:
                table.checkout(header.table_version)
        if is_ahead:
            with _writing(path):
                table.restore()
        return cls(path, header, table)

    @classmethod
    def empty(cls, path: Path, header: Header, in_memory: bool = False) -> DraftTable:
        """A version with no rows, for the model of `header`. Earlier versions stay whole."""
        location = "memory://"
        if not in_memory:
            table_folder(path).mkdir(exist_ok=True)
            (table_folder(path) / _MARKER).touch()
            location = str(table_folder(path).absolute())
        types = dict.fromkeys([*_OWN_COLUMNS, "entry"], pa.string())
        types.update(row=pa.int64(), embedding=pa.list_(pa.float32(), header.width))
        with _writing(path), signals_deferred():
            database = _lancedb().connect(location, storage_options=_STORAGE_OPTIONS)
            table = database.create_table(TABLE_NAME, schema=pa.schema(types), mode="overwrite")
        bare = Header(header.model, header.model_fingerprint, header.width, 0, header.precision)
        return cls(path, bare, table)

    def change(self, removed: Sequence[Entry], added: Sequence[Entry], vectors: Iterable[Vectors]) -> None:
        """Delete rows, and add others with a vector each."""
        header = self.header
        columns = counted_columns(header.columns, removed, added)
        with _writing(self.path), signals_deferred():
            if removed:
                self._table.delete(rows_condition(entry.row for entry in removed))
            if added:
                self._add(added, vectors, list(columns))
        self.header = replace(
            header,
            rows=header.rows + len(added) - len(removed),
            texts=header.texts + sum(entry.is_text for entry in added) - sum(entry.is_text for entry in removed),
            columns=columns,
            next_row=max([header.next_row, *(entry.row + 1 for entry in added)]),
            changes=header.changes + max(len(added), len(removed)),
        )

    def tidy(self, published: int | None) -> None:
        """Join small files, index the new rows, and delete the versions that no reader can be on.

        `published` is the version that the header on disk names.
        """
        with _writing(self.path):
            made = {version["version"]: version["timestamp"].timestamp() for version in self._table.list_versions()}
            long_ago = [moment for moment in made.values() if moment < time() - _SECONDS_FOR_READERS]
            oldest_read = max(long_ago, default=0)
            if published in made:
                oldest_read = min(oldest_read, made[published])
            # LanceDB counts back from when it has finished joining files, which takes time.
            margin = timedelta(seconds=_SECONDS_FOR_READERS + self.header.rows / 100)
            age = timedelta(seconds=time() - oldest_read)
            self._table.optimize(cleanup_older_than=age + margin, delete_unverified=True)

    def build_indexes(self, partitions: int, looked_up: Sequence[str]) -> None:
        """Cluster and quantize the vectors, and sort the rows by their keys and by these columns of the table."""
        kinds = _lancedb().index
        sorted_columns = ["row", "key", *looked_up]
        with _writing(self.path):
            if "config" in inspect.signature(self._table.create_index).parameters:
                config = kinds.IvfSq(_DISTANCE, num_partitions=partitions, **_CLUSTERING)
                if Version(_lancedb().__version__) >= _FIRST_WITH_RABITQ and self.header.width % 8 == 0:
                    config = kinds.IvfRq(_DISTANCE, num_partitions=partitions, num_bits=_RABITQ_BITS, **_CLUSTERING)
                self._table.create_index("embedding", config=config)
                for column in sorted_columns:
                    self._table.create_index(column, config=kinds.BTree())
                return
            # The versions for Python 3.9 take other keywords, and the last for Intel Macs has no plain quantizer.
            index_type = "IVF_SQ" if hasattr(kinds, "IvfSq") else "IVF_FLAT"
            self._table.create_index(
                _DISTANCE, partitions, vector_column_name="embedding", index_type=index_type, **_CLUSTERING
            )
            for column in sorted_columns:
                self._table.create_scalar_index(column)

    def finished_header(self) -> Header:
        """The header that publishes this version."""
        return replace(self.header, table_version=self._table.version)

    def _add(self, entries: Sequence[Entry], vectors: Iterable[Vectors], columns: Sequence[str]) -> None:
        known = set(self._table.schema.names)
        new_fields = []
        for name in columns:
            if text_column(name) not in known:
                new_fields += [pa.field(text_column(name), pa.string()), pa.field(number_column(name), pa.float64())]
        if new_fields:
            self._table.add_columns(new_fields)
        schema = self._table.schema
        chunks = zip(batched(entries, ROWS_A_CHUNK), batched(vectors, ROWS_A_CHUNK))
        batches = (_batch_of(chunk, np.stack(rows), columns, schema) for chunk, rows in chunks)
        self._table.add(pa.RecordBatchReader.from_batches(schema, batches))


def rows_condition(rows: Iterable[int]) -> str:
    """What keeps the rows with these numbers, of which there must be some."""
    return f"`row` IN ({', '.join(str(int(row)) for row in rows)})"


def _stored_table(path: Path) -> Any:
    folder = table_folder(path).absolute()
    if not folder.is_dir():  # Connecting would make it.
        raise damaged_index(path, message("index-table-missing", "{name} is not beside it", name=folder.name))
    return _lancedb().connect(str(folder)).open_table(TABLE_NAME)


def _entries_in(found: pa.Table) -> list[Entry]:
    return [Entry(*json.loads(entry)) for entry in found["entry"].to_pylist()]


def _batch_of(entries: Sequence[Entry], vectors: Vectors, columns: Sequence[str], schema: pa.Schema) -> pa.RecordBatch:
    values: dict[str, Any] = dict(zip(Entry._fields, zip(*entries)))
    values["path"] = [readable_name(entry.path) for entry in entries]
    # JSON's escapes keep a file name that is not Unicode.
    values["entry"] = [json.dumps(entry) for entry in entries]
    values["embedding"] = pa.FixedSizeListArray.from_arrays(pa.array(vectors.ravel()), vectors.shape[1])
    rows = [entry.cells for entry in entries]
    for name in columns:
        values[text_column(name)] = [as_hex(cell_text(cells.get(name))) for cells in rows]
        values[number_column(name)] = [cell_number(cells.get(name)) for cells in rows]
    unused = [None] * len(entries)
    return pa.record_batch([pa.array(values.get(field.name, unused), field.type) for field in schema], schema=schema)


@contextmanager
def _engine_errors_as(error_of: Callable[[Exception], InputError]) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except _ENGINE_ERRORS as error:
        raise error_of(error) from error


def _reading(path: Path) -> AbstractContextManager[None]:
    """LanceDB's own message has paths of this machine, which a server must not show."""
    cause = message("index-table-unreadable", "{name} cannot be read", name=table_folder(path).name)
    return _engine_errors_as(lambda _: damaged_index(path, cause))


def _writing(path: Path) -> AbstractContextManager[None]:
    return _engine_errors_as(
        lambda error: input_error(
            "index-unwritable",
            "The index {path} cannot be written, and is as it was: {cause}.",
            fix="free some space, or pass another path as -o.",
            path=path,
            cause=error,
        )
    )
