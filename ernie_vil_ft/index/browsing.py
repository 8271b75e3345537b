"""An index as a shop shows it with no query: its products in their stored order, and what to filter them by."""

# FastAPI reads the annotations at run time, so on Python 3.9 they need Optional.
from collections.abc import Sequence
from typing import Optional
from weakref import WeakKeyDictionary

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from typing_extensions import TypedDict

from ernie_vil_ft.formats.index_cells import from_hex, text_column
from ernie_vil_ft.formats.index_file import Among, Entry
from ernie_vil_ft.formats.index_table import IndexTable
from ernie_vil_ft.index.filters import conditions_of
from ernie_vil_ft.index.reader import code_columns
from ernie_vil_ft.tables.columns import find_columns, price_column, product_name_column

# A longer list is of no use to choose from.
_MAX_VALUES = 200
_MAX_VALUE_CHARACTERS = 60


class Facet(TypedDict):
    """A column to filter by. One of numbers has no `values`, and takes a range."""

    column: str
    values: Optional[list[str]]


class CatalogOutline(TypedDict):
    """The columns of a product's name and price, and the one that its photos share. Each may be missing."""

    name: Optional[str]
    price: Optional[str]
    product: Optional[str]
    facets: list[Facet]


_OUTLINES: "WeakKeyDictionary[IndexTable, CatalogOutline]" = WeakKeyDictionary()


def browse(
    index: IndexTable, among: Among, where: Sequence[str], group_by: Optional[str], start: int, count: int
) -> tuple[list[Entry], int]:
    """Some of the rows that pass the filters, and how many do. With `group_by`, each value has only its first row."""
    columns = index.header.columns if among == "images" else {}
    conditions = [*index.conditions_for(among), *conditions_of(where, group_by, columns)]
    if not where and group_by is None:
        total = index.count(among)
        return (index.entries(conditions, count, start) if start < total else []), total

    name = "row" if group_by is None else text_column(group_by)
    batches = list(index.column(name, conditions))
    if not batches:
        return [], 0
    rows = pa.Table.from_batches(batches)
    row_ids = rows["_rowid"].to_numpy()
    if group_by is not None:
        row_ids = row_ids[_is_first_of_its_group(rows[name])]
    return index.take_entries(np.sort(row_ids)[start : start + count].tolist()), len(row_ids)


def _is_first_of_its_group(cells: pa.ChunkedArray) -> NDArray[np.bool_]:
    """A row with no value is a group of its own."""
    cells = cells.fill_null("").combine_chunks()
    is_first = pc.equal(cells, "").to_numpy(zero_copy_only=False)
    _, firsts = np.unique(cells.dictionary_encode().indices.to_numpy(), return_index=True)
    is_first[firsts] = True
    return is_first


def outline_of(index: IndexTable) -> CatalogOutline:
    """It reads whole columns, so it is kept for as long as that version of the index."""
    if index not in _OUTLINES:
        names = list(index.header.columns)
        code = find_columns(names, {}).group
        name = product_name_column(names)
        _OUTLINES[index] = CatalogOutline(
            name=name or code, price=price_column(names), product=code or name, facets=facets_of(index)
        )
    return _OUTLINES[index]


def facets_of(index: IndexTable) -> list[Facet]:
    """The columns that are worth filtering by, with the price first."""
    names = list(index.header.columns)
    roles = find_columns(names, {})
    price = price_column(names)
    not_for_filters = {product_name_column(names), roles.split, *roles.media, *code_columns(tuple(names))}
    facets = []
    for column in sorted(names, key=lambda column: column != price):
        if column in not_for_filters:
            continue
        kinds = index.header.columns[column]
        if kinds.get("number", 0) > kinds.get("text", 0):
            facets.append(Facet(column=column, values=None))
        elif values := _values_to_choose_from(index, column):
            facets.append(Facet(column=column, values=values))
    return facets


def _values_to_choose_from(index: IndexTable, column: str) -> list[str]:
    """None are returned for a column of one value, of very many, or of long texts."""
    stored: set[str] = set()
    for batch in index.column(text_column(column), index.conditions_for("images")):
        stored.update(filter(None, batch[text_column(column)].unique().to_pylist()))
        if len(stored) > _MAX_VALUES:
            return []
    values = sorted(map(from_hex, stored))
    if len(values) < 2 or max(map(len, values)) > _MAX_VALUE_CHARACTERS:
        return []
    return values
