"""Product search: `embed TABLE --image-column NAME`."""

import csv
import datetime
import os
import shutil
from pathlib import Path

import openpyxl
import pytest

from support import SAMPLE_DATA, command, command_refused, write_json_lines, write_text

CATALOG = "image,sku,caption\nsun.png,007,太阳\nfish.png,=1+1,小鱼\nfish.png,B2,另一条小鱼\n"


@pytest.fixture(autouse=True)
def shop(model_copy):
    model_copy.rename("output")
    Path("shop/images").mkdir(parents=True)
    shutil.copy(SAMPLE_DATA / "太阳" / "01.png", "shop/images/sun.png")
    shutil.copy(SAMPLE_DATA / "小鱼" / "01.png", "shop/images/fish.png")
    write_text("shop/catalog.csv", CATALOG)


def embed(table="shop/catalog.csv", *words):
    return command("embed", table, "--image-column", "image", *words)


def matches(image="shop/images/sun.png"):
    return command("search", "--image", image)["results"]


def skus():
    return sorted(match["fields"]["sku"] for match in matches())


def test_a_match_has_the_other_cells_of_its_row():
    assert embed()["rows"] == 3
    assert matches()[0] == {
        "path": os.path.abspath("shop/images/sun.png"),
        "kind": "image",
        "id": "sun",
        "key": matches()[0]["key"],
        "row": 0,
        "score": pytest.approx(1),
        "table": os.path.abspath("shop/catalog.csv"),
        "line": 2,
        "fields": {"sku": "007", "caption": "太阳"},
    }


def test_with_no_flag_the_pictures_are_indexed():
    command("embed", "shop/catalog.csv")
    assert skus() == ["007", "=1+1", "B2"]


def test_among_texts_indexes_the_captions():
    command("embed", "shop/catalog.csv", "--among", "texts")
    assert sorted(match["text"] for match in matches()) == ["另一条小鱼", "太阳", "小鱼"]


def test_pictures_in_a_column_of_an_unknown_name_are_pointed_to_the_flag():
    assert "--image-column" in command_refused("embed", write_text("shop/bare.csv", "front,sku\nsun.png,1\n"))


def test_edited_and_deleted_rows_follow_without_encoding():
    embed()
    write_text("shop/catalog.csv", "image,sku\nsun.png,007\n")
    result = embed()
    assert (result["rows"], result["encoded"], result["removed"]) == (1, 0, 2)
    assert skus() == ["007"]


def test_a_picture_that_a_folder_and_a_table_both_give_is_found_once_and_stays_current():
    command("embed", "shop/images")
    assert embed()["encoded"] == 0
    shutil.copy(SAMPLE_DATA / "房子" / "01.png", "shop/images/sun.png")
    assert command("embed", "shop/images")["encoded"] == 1
    assert skus() == ["007", "=1+1", "B2"]
    assert matches(SAMPLE_DATA / "房子" / "01.png")[0]["score"] == pytest.approx(1)


def test_rows_without_a_readable_picture_are_listed():
    write_text("shop/catalog.csv", CATALOG + ",C1,无\ngone.png,C2,无\nhttps://example.invalid/a.png,C3,无\n")
    result = embed()
    reasons = [skipped["reason"].partition(" (")[0] for skipped in result["skipped"]]
    assert reasons == ["no picture", "a URL; download the files and list their paths", "not found"]
    assert result["rows"] == 3


def test_pictures_that_are_elsewhere_are_found_by_following_the_fix():
    Path("shop/images").rename("shop/elsewhere")
    assert "elsewhere: pass it as --image-dir" in command_refused(
        "embed", "shop/catalog.csv", "--image-column", "image"
    )
    assert embed("shop/catalog.csv", "--image-dir", "shop/elsewhere")["rows"] == 3


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        (["shop/catalog.csv", "--image-column", "photo"], "Its columns are: image, sku, caption"),
        (["shop/images", "--image-column", "image"], "none of the paths is a table"),
        (["shop/catalog.csv", "--image-dir", "shop", "--among", "texts"], "leave out one"),
    ],
)
def test_flags_that_cannot_apply_are_errors(words, expected):
    assert expected in command_refused("embed", *words)


def test_cells_keep_their_json_types():
    row = {"image": ["sun.png", "fish.png"], "price": 2.5, "tags": ["a"], "stock": float("nan")}
    assert embed(write_json_lines("shop/catalog.jsonl", [row]))["rows"] == 2
    assert matches()[0]["fields"] == {"price": 2.5, "tags": ["a"], "stock": None}


def test_a_workbook_is_read():
    book = openpyxl.Workbook()
    book.active.append(["image", "价格", "上架"])
    book.active.append(["sun.png", 12, datetime.datetime(2024, 5, 1)])
    book.save("shop/catalog.xlsx")
    embed("shop/catalog.xlsx")
    assert matches()[0]["fields"] == {"价格": 12, "上架": "2024-05-01 00:00:00"}


def test_the_csv_of_matches_has_the_cells_as_text():
    embed()
    command("search", "--queries", write_text("queries.txt", "一张小鱼的照片\n"), "--top", 1, "--csv", "matches.csv")
    with open("matches.csv", encoding="utf-8-sig", newline="") as file:
        (row,) = csv.DictReader(file)
    assert (row["query"], row["rank"], row["sku"], row["caption"]) == ("一张小鱼的照片", "1", "'=1+1", "小鱼")
