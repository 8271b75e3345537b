import json

import pytest
from sources import problem_of, records_of

from support import write_text

pytestmark = pytest.mark.any_stack


def groups(text, name="a.csv", **settings):
    return [record.group for record in records_of(write_text(name, text), **settings)]


def captioned(column, *cells):
    return f"image,text,{column}\n" + "".join(f"{n}.jpg,a photo,{cell}\n" for n, cell in enumerate(cells))


@pytest.mark.parametrize("column", ["SKU", "Product ID", "item no.", "商品编号", "货号"])
def test_a_column_of_products_needs_no_flag(column):
    assert groups(captioned(column, "a", "a", "b")) == ["a", "a", "b"]


def test_any_other_column_needs_the_flag():
    assert groups(captioned("visit", "a", "b")) == ["", ""]
    assert groups(captioned("visit", "a", "b"), group_column="visit") == ["a", "b"]


def test_groups_are_text_and_a_blank_is_none():
    found = groups(captioned("sku", "007", "7", " P1", "ｐ1", "", "N/A", "#N/A"))
    assert found == ["007", "7", "p1", "p1", "", "", ""]


def test_a_picture_in_two_groups_joins_them():
    rows = ["1.jpg,x,c", "2.jpg,x,b", "3.jpg,x,a", "1.jpg,x,b", "4.jpg,x,", "4.jpg,x,d", "2.jpg,x,a", "2.jpg,x,"]
    assert groups("\n".join(["image,text,sku", *rows])) == ["a", "a", "a", "d"]


def test_products_that_are_the_classes_are_no_groups():
    text = "image,label,sku\n1.jpg,tea,1\n2.jpg,tea,1\n3.jpg,milk,2\n4.jpg,milk,2"
    assert groups(text + "\n5.jpg,jam,3\n6.jpg,jam,4") == ["", "", "", "", "3", "4"]
    assert groups(text, group_column="sku") == ["1", "1", "2", "2"]


@pytest.mark.parametrize(
    "document",
    [
        [{"image": "a.jpg", "text": "x", "visit": 7.0}],
        [{"filename": "a.jpg", "sentences": [{"raw": "x"}], "visit": 7}],
        [{"image": "a.jpg", "q": "?", "a": "x", "visit": 7}],
        [{"image": "a.jpg", "cat": 1, "dog": 0, "visit": 7}],
        [{"data": {"image": "a.jpg", "visit": 7}, "annotations": [{"result": [{"value": {"text": ["x"]}}]}]}],
        {"images": [{"id": 1, "file_name": "a.jpg", "visit": 7}], "annotations": [{"image_id": 1, "caption": "x"}]},
    ],
)
def test_every_layout_keeps_the_column(document):
    assert groups(json.dumps(document), "a.json", group_column="visit") == ["7"]


def test_a_column_that_is_not_there_is_refused(images):
    assert problem_of(write_text("a.csv", captioned("sku", "a")), group_column="visit").code == "no-such-column"
    assert problem_of(images, group_column="visit").code == "flag-does-not-apply"
