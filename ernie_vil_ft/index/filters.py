"""Turns filters such as price<=10 into conditions on an index's table. No name or value gets into one as it is."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence

from ernie_vil_ft.core.errors import Diagnostics, input_error
from ernie_vil_ft.core.messages import message, some
from ernie_vil_ft.core.text import shortened
from ernie_vil_ft.formats.index_cells import as_hex, cell_number, number_column, text_column

# How many cells of each kind, by column.
Columns = Mapping[str, Mapping[str, int]]
MAX_FILTERS = 64
_COMPARISON = r"\s*(<=|>=|!=|==|=|<|>)(?![<>=])(.*)"


def conditions_of(where: Sequence[str], group_by: str | None, columns: Columns) -> list[str]:
    """The conditions for some filters. Raises one InputError for all their faults, and those of `group_by`."""
    if len(where) > MAX_FILTERS:
        raise input_error(
            "too-many-filters",
            "There are {count:,} filters, and the limit is {limit}.",
            fix="pass fewer.",
            count=len(where),
            limit=MAX_FILTERS,
        )
    diagnostics = Diagnostics()
    conditions = []
    for written in where:
        with diagnostics.collecting():
            conditions.append(condition_of(written, columns))
    with diagnostics.collecting():
        if group_by is not None:
            _require_column(group_by, columns)
    diagnostics.raise_problems()
    return conditions


def condition_of(written: str, columns: Columns) -> str:
    """The condition for one filter. Raises InputError if it cannot mean what it seems to."""
    name, operator, value = _parts_of(written, columns)
    number = cell_number(value)
    texts = text_column(name)
    numbers = number_column(name)
    if operator in ("=", "==", "!="):
        is_equal = f"{texts} IS NOT NULL AND {texts} = '{as_hex(value)}'"
        if number is not None:
            is_equal = f"{numbers} IS NOT NULL AND {numbers} = {number!r}"
        if not value:
            is_equal = f"{texts} IS NULL OR {texts} = ''"
        return f"(NOT ({is_equal}))" if operator == "!=" else f"({is_equal})"

    number_cells = columns[name].get("number", 0)
    text_cells = columns[name].get("text", 0)
    if number is None and (not value or number_cells > text_cells):
        raise input_error(
            "filter-needs-a-number",
            'The filter "{filter}" compares with something that is not a number.',
            fix="write a plain number, as in price<=9.5.",
            filter=shortened(written),
        )
    if number is None:
        return f"({texts} != '' AND {texts} {operator} '{as_hex(value)}')"
    if text_cells and not number_cells:
        raise input_error(
            "filter-on-no-numbers",
            'The filter "{filter}" compares with a number, and the column "{column}" holds none.',
            fix="compare with a text like the column's, or write plain numbers there and run ernie-ft embed again.",
            filter=shortened(written),
            column=name,
        )
    return f"({numbers} {operator} {number!r})"


def is_one_of(name: str, texts: Iterable[str]) -> str:
    """The condition that a cell is one of some texts."""
    listed = ", ".join(f"'{as_hex(text)}'" for text in texts)
    return f"{text_column(name)} IN ({listed})"


def _require_column(name: str, columns: Columns) -> None:
    """Raise InputError unless the rows that are searched have this column."""
    if name in columns:
        return
    fix = message("fix-index-a-catalog", "search the pictures of a table, whose other columns embed keeps.")
    if columns:
        fix = message("fix-name-index-column", "name one of: {columns}.", columns=some(columns, 30))
    raise input_error("index-column-unknown", 'The index has no column "{column}".', fix=fix, column=shortened(name))


def _parts_of(written: str, columns: Columns) -> tuple[str, str, str]:
    # Known names come first, since a name may hold an operator.
    names = [re.escape(name) for name in sorted(columns, key=len, reverse=True)]
    found = re.fullmatch(f"({'|'.join([*names, '[^<>=!]*[^<>=! ]'])}){_COMPARISON}", written.strip(), re.DOTALL)
    if not found:
        raise input_error(
            "filter-not-understood",
            'The filter "{filter}" is not a column, a comparison and a value.',
            fix="write it as in price<=10, with one of = != < <= > >=. In a shell, put it in quotes.",
            filter=shortened(written),
        )
    _require_column(found[1], columns)
    return found[1], found[2], found[3].strip()
