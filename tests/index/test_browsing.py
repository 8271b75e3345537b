import json
from pathlib import Path

import numpy as np
import pytest

from ernie_vil_ft.formats.index_file import Entry, Header
from ernie_vil_ft.formats.index_table import DraftTable
from ernie_vil_ft.index.browsing import browse, outline_of

pytestmark = pytest.mark.any_stack


def table_of(rows):
    table = DraftTable.empty(Path("index.arrow"), Header("model", "model", 2, 0), in_memory=True)
    entries = [
        Entry(f"{row}.png", "image", "", table="t", key=str(row), row=row, fields=json.dumps(cells))
        for row, cells in enumerate(rows)
    ]
    table.change([], entries, np.ones((len(rows), 2), np.float32))
    return table


@pytest.mark.parametrize(
    ("columns", "name", "price", "product"),
    [
        (["SKU", "Product Name", "description", "Sale_Price"], "Product Name", "Sale_Price", "SKU"),
        (["sku", "spu", "描述", "进价", "售价(元)"], "描述", "售价(元)", "spu"),
        (["title", "cost"], "title", None, "title"),
        (["colour"], None, None, None),
    ],
)
def test_a_products_columns_are_found_by_their_names(columns, name, price, product):
    outline = outline_of(table_of([dict.fromkeys(columns, "1")]))
    assert (outline["name"], outline["price"], outline["product"]) == (name, price, product)


def test_only_numbers_and_short_lists_are_filters():
    rows = [
        {
            "colour": "红绿"[row % 2],
            "size": str(row),
            "note": f"n{row}",
            "shop": "one",
            "story": "很长" * 40 + "ab"[row % 2],
        }
        for row in range(300)
    ]
    facets = outline_of(table_of(rows))["facets"]
    assert facets == [{"column": "colour", "values": ["红", "绿"]}, {"column": "size", "values": None}]


def test_rows_with_no_code_are_each_a_product():
    table = table_of([{"sku": "a"}, {"sku": ""}, {"sku": "a"}, {}, {"sku": "b"}])
    entries, total = browse(table, "images", [], "sku", start=0, count=10)
    assert ([entry.row for entry in entries], total) == ([0, 1, 3, 4], 4)
