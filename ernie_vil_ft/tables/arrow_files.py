"""Maps Arrow files, and opens them, Parquet files and datasets saved by `datasets` as tables."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa

from ernie_vil_ft.core.errors import input_error
from ernie_vil_ft.core.messages import Message, message
from ernie_vil_ft.files.json_files import read_json_object
from ernie_vil_ft.tables.cells import Unlabelled
from ernie_vil_ft.tables.table import StreamedRows, Table, TableRow, row_place

ROWS_AT_ONCE = 32


def read_batches(path: Path, fix: str | Message) -> tuple[pa.Schema, list[pa.RecordBatch]]:
    """Map an Arrow file of either kind: upstream writes the IPC file format, and we the stream format."""
    try:
        source = pa.memory_map(str(path))
        is_file_format = source.read(6) == b"ARROW1"
        source.seek(0)
        reader = pa.ipc.open_file(source) if is_file_format else pa.ipc.open_stream(source)
        table = reader.read_all()
        table.validate(full=True)
    except UnicodeEncodeError:
        raise input_error(
            "arrow-path-not-unicode", "The path {path} is not valid Unicode.", fix="rename the folder.", path=path
        ) from None
    except (OSError, pa.ArrowException) as error:
        raise input_error(
            "damaged-arrow-file",
            "{path} is not a whole Arrow file.",
            detail="{cause}",
            fix="{advice}",
            path=path,
            cause=error,
            advice=fix,
        ) from error
    return table.schema, table.to_batches()


def is_saved_dataset(folder: Path) -> bool:
    """Whether `save_to_disk` of `datasets` wrote this folder."""
    if (folder / "dataset_dict.json").is_file():
        return True
    return (folder / "state.json").is_file() and (folder / "dataset_info.json").is_file()


def saved_files(folder: Path) -> dict[Path, str | None]:
    """Each Arrow file that `save_to_disk` wrote, with the name of its split if there are several."""
    splits = [None]
    if (folder / "dataset_dict.json").is_file():
        splits = read_json_object(folder / "dataset_dict.json", _fix()).get("splits", [])
    files: dict[Path, str | None] = {}
    for split in splits:
        split_folder = folder / (split or "")
        for entry in read_json_object(split_folder / "state.json", _fix()).get("_data_files", []):
            files[split_folder / entry["filename"]] = split
    return files


def open_arrow_table(path: Path) -> Table:
    """The table in an Arrow file."""
    schema, batches = read_batches(path, _fix())

    def slices() -> Iterator[pa.RecordBatch]:
        for batch in batches:
            for start in range(0, batch.num_rows, ROWS_AT_ONCE):
                yield batch.slice(start, ROWS_AT_ONCE)

    return Table(str(path), schema.names, StreamedRows(lambda: arrow_rows(path, schema, slices())))


def open_parquet_table(path: Path) -> Table:
    """The table in a Parquet file."""

    def batches() -> Iterator[pa.RecordBatch]:
        with _opened_parquet(path) as file:
            yield from file.iter_batches(ROWS_AT_ONCE)

    with _opened_parquet(path) as file:
        schema = file.schema_arrow
    return Table(str(path), schema.names, StreamedRows(lambda: arrow_rows(path, schema, batches())))


@contextmanager
def _opened_parquet(path: Path) -> Iterator[Any]:
    import pyarrow.parquet  # Slow to import, and seldom needed.

    try:
        with path.open("rb") as file:
            yield pyarrow.parquet.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False)
    except (OSError, pa.ArrowException) as error:
        raise input_error(
            "damaged-parquet-file",
            "{path} is not a whole Parquet file.",
            detail="{cause}",
            fix="save or download it again. In a clone of a repository, run git lfs pull.",
            path=path,
            cause=error,
        ) from error


def _fix() -> Message:
    return message("fix-save-again", "save or download it again.")


def arrow_rows(table: object, schema: pa.Schema, batches: Iterator[pa.RecordBatch]) -> Iterator[TableRow]:
    """The rows of `batches`, with each class of `datasets` under its name."""
    class_names = _class_names(schema)
    number = 0
    for batch in batches:
        for cells in batch.to_pylist():
            number += 1
            for column, names in class_names.items():
                cells[column] = _named(cells.get(column), names)
            yield TableRow(row_place(table, number), cells, None, number)


def _named(index: Any, names: list[str]) -> Any:
    if isinstance(index, list):
        return [_named(item, names) for item in index]
    if index == -1:  # What `datasets` writes for "no label".
        return Unlabelled()
    if isinstance(index, int) and 0 <= index < len(names):
        return names[index]
    return None


def _class_names(schema: pa.Schema) -> dict[str, list[str]]:
    """`datasets` stores a ClassLabel as a number, and its names in the schema."""
    described: dict[str, Any] = json.loads((schema.metadata or {}).get(b"huggingface", "{}"))
    class_names = {}
    for column, feature in described.get("info", {}).get("features", {}).items():
        # The schema's description outlives a change of the column, such as to the names themselves.
        if column in schema.names and _holds_integers(schema.field(column).type) and (names := _names_of(feature)):
            class_names[column] = names
    return class_names


def _holds_integers(kind: pa.DataType) -> bool:
    while hasattr(kind, "value_type"):
        kind = kind.value_type
    return pa.types.is_integer(kind)


def _names_of(feature: Any) -> list[str]:
    # Its versions describe a list as [feature] or as {"feature": feature}.
    if isinstance(feature, list) and feature:
        return _names_of(feature[0])
    if not isinstance(feature, dict):
        return []
    return feature.get("names") or _names_of(feature.get("feature"))
