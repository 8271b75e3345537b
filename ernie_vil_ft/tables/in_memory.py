"""Opens a pandas DataFrame, or a Dataset or DatasetDict of `datasets`, as tables. Neither package is imported."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Union

import numpy as np
from PIL import Image

from ernie_vil_ft.core.errors import input_error
from ernie_vil_ft.core.paths import PathLike, Tabular, path_of
from ernie_vil_ft.tables.arrow_files import ROWS_AT_ONCE, arrow_rows
from ernie_vil_ft.tables.table import StreamedRows, Table, TableRow, column_names, row_place

# After an array's height and width: grey, RGB or RGBA.
_CHANNELS = ((), (3,), (4,))


@dataclass(frozen=True)
class TablesInMemory:
    """Each table with the name of its split, if it has one."""

    # Stands for a file in the current folder, so that messages can name it and relative paths have a base.
    path: Path
    tables: list[tuple[Table, str | None]]


PathOrTables = Union[Path, TablesInMemory]


def path_or_tables(source: PathLike | Tabular) -> PathOrTables:
    """What a caller of the Python API gave as a source."""
    if isinstance(source, (str, os.PathLike)):
        return path_of(source)
    if tables := tables_in(source):
        return tables
    raise input_error(
        "source-of-wrong-type",
        "A source is needed here, and the value is of type {type}.",
        fix="pass a path, a pandas DataFrame, or a Dataset or DatasetDict of datasets.",
        type=type(source).__name__,
    )


def tables_in(value: Any) -> TablesInMemory | None:
    """The tables of a DataFrame, a Dataset or a DatasetDict. None for anything else."""
    if _is_a(value, "pandas", "DataFrame"):
        return TablesInMemory(Path("<DataFrame>"), [(_frame_table("<DataFrame>", value), None)])
    if _is_a(value, "datasets", "Dataset"):
        return TablesInMemory(Path("<Dataset>"), [(_dataset_table("<Dataset>", value), None)])
    if not _is_a(value, "datasets", "DatasetDict"):
        return None
    tables = []
    for split, dataset in value.items():
        # As with one file, one split is the whole data, whatever it is called.
        tables.append((_dataset_table(f"<Dataset {split}>", dataset), str(split) if len(value) > 1 else None))
    return TablesInMemory(Path("<Dataset>"), tables)


def path_shown(source: PathOrTables) -> Path:
    """The path by which messages and results call a source."""
    if isinstance(source, TablesInMemory):
        return source.path
    return source


def _is_a(value: object, package: str, name: str) -> bool:
    """A caller who has such a value has imported its package."""
    return isinstance(value, getattr(sys.modules.get(package), name, ()))


def _dataset_table(name: str, dataset: Any) -> Table:
    """Read as Arrow, so that pictures come as their files' bytes, and are decoded once."""
    schema = dataset.features.arrow_schema
    in_arrow = dataset.with_format("arrow")
    return Table(name, schema.names, StreamedRows(lambda: arrow_rows(name, schema, in_arrow.iter(ROWS_AT_ONCE))))


def _frame_table(name: str, frame: Any) -> Table:
    if named_levels := [level for level in frame.index.names if level is not None and level not in frame.columns]:
        frame = frame.reset_index(named_levels)
    columns = column_names(list(frame.columns))

    def rows() -> Iterator[TableRow]:
        for number, values in enumerate(frame.itertuples(index=False, name=None), 1):
            yield TableRow(row_place(name, number), dict(zip(columns, map(_plain, values))), None, number)

    return Table(name, columns, StreamedRows(rows))


def _plain(value: Any) -> Any:
    """A DataFrame's cell as a file's would be, or as a PIL image."""
    if isinstance(value, np.ndarray) and value.dtype == np.uint8 and value.ndim > 1 and value.shape[2:] in _CHANNELS:
        return Image.fromarray(value)
    if isinstance(value, (np.ndarray, np.generic)):
        value = value.tolist()
    if isinstance(value, (list, tuple, set)):
        return list(map(_plain, value))
    if isinstance(value, (bytearray, memoryview)):
        return bytes(value)
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if sys.modules["pandas"].isna(value) is True:
        return None
    return value
