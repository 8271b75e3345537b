import csv
import json
import runpy
import shutil
import sys
from pathlib import Path

import pandas
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from manual import DOCS, blocks_of

from ernie_vil_ft import InputError, load, open_index
from support import ROOT, SAMPLE_DATA, codes_of, command, put_picture, run, write_text


@pytest.fixture(scope="module")
def index(shop_index):
    return open_index(shop_index)


def skus(result):
    return [match["fields"]["sku"] for match in result["results"]]


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ("price<=10", "007 7"),
        (" price > 9.5 ", "7 B-2"),
        ("price=10.0", "7"),
        ("price>=1200", "B-2"),
        ("price!=10", "007 1e1 B-2"),
        ("price=", "1e1"),
        ("sku=007", "007"),
        ("sku=7", "7"),
        ("sku=10", ""),
        ("note=it's; DROP--", "007"),
        ("note=a\\", "7"),
        ("note=x<=y", "1e1"),
        ("note=' OR ''='", ""),
        ("note!=", "007 1e1 7"),
        ("since<2024-12-31", "007 7"),
        (["price<100", "title!=太阳"], "7"),
    ],
)
def test_a_filter_keeps_the_rows_that_pass(index, where, expected):
    assert sorted(set(skus(index.search("太阳", top=99, where=where)))) == expected.split()


@pytest.mark.parametrize(
    ("options", "code"),
    [
        ({"where": "cost<3"}, "index-column-unknown"),
        ({"group_by": "cost"}, "index-column-unknown"),
        ({"where": "price"}, "filter-not-understood"),
        ({"where": "price=<3"}, "filter-not-understood"),
        ({"where": "price<cheap"}, "filter-needs-a-number"),
        ({"where": "title<3"}, "filter-on-no-numbers"),
        ({"where": [3]}, "filter-of-wrong-type"),
        ({"where": ["price<3"] * 65}, "too-many-filters"),
    ],
)
def test_a_filter_that_makes_no_sense_is_an_error(index, options, code):
    assert codes_of(index.search, "太阳", **options) == [code]


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.sampled_from(["note=", "price=", "since>", ""]), st.text("'\"`\\;-()%_=<> 01.e中\0"))
def test_any_value_is_data(index, start, value):
    try:
        index.search(like=0, where=start + value)
    except InputError as error:
        assert error.problems[0].code.startswith(("filter-", "index-column"))


@pytest.mark.parametrize("top", [3, 10])
def test_group_by_gives_the_best_row_of_each_value(index, top):
    best = {}
    for match in index.search("一张小鱼的照片", top=99)["results"]:
        best.setdefault(match["fields"]["sku"], match["key"])
    grouped = index.search("一张小鱼的照片", top=top, group_by="sku")["results"]
    assert [match["key"] for match in grouped] == list(best.values())[:top]


def test_rows_without_a_value_are_not_one_group(index):
    assert skus(index.search("太阳", top=99, group_by="note")).count("B-2") == 12


def test_the_command_filters_and_groups_as_python_does(index, shop_index):
    flags = ["--index", shop_index, "--where", "price>1", "--where", "price<20", "--group-by", "sku"]
    expected = index.search("太阳", where=["price>1", "price<20"], group_by="sku")
    assert command("search", "太阳", *flags) == expected and len(expected["results"]) == 2
    (query,) = command("search", "--queries", write_text("queries.txt", "太阳"), *flags)["queries"]
    assert query["results"] == expected["results"]


@pytest.mark.parametrize(("query", "sku"), [("007", "007"), ("7", "7"), (" b-2", "B-2")])
def test_an_sku_finds_its_product_first(index, query, sku):
    result = index.search(query, top=14)
    assert [found == sku for found in skus(result)] == [True] * 12 + [False] * 2
    assert result["no_match"] is False
    assert skus(index.search(query, group_by="sku")).count(sku) == 1
    assert sku not in skus(index.search(query, where=f"sku!={sku}"))


def test_a_photo_of_nothing_in_the_catalog_is_no_match(index):
    new_photos = [SAMPLE_DATA / name / f"2{number}.png" for name in ("太阳", "小鱼") for number in range(5)]
    assert [index.search(image=photo)["no_match"] for photo in new_photos].count(False) >= 9
    put_picture("other.png", "black")  # tiny goes by colour, and the fish are blue.
    assert index.search(image="other.png")["no_match"] is True


def test_no_match_is_true_where_no_row_passes_and_null_in_a_tiny_index(catalog):
    assert command("search", "太阳", "--where", "price<0")["no_match"] is True
    assert command("search", "太阳")["no_match"] is None


def test_the_csv_file_says_where_nothing_matches(shop_index):
    command("search", "--queries", write_text("queries.txt", "007"), "--index", shop_index, "--csv", "found.csv")
    with open("found.csv", encoding="utf-8-sig", newline="") as file:
        assert {match["no_match"].lower() for match in csv.DictReader(file)} == {"false"}


def test_an_sku_that_pandas_made_a_float_is_found(trained):
    photos = [str(SAMPLE_DATA / name / "01.png") for name in ("太阳", "小鱼", "房子")]
    load(trained[1]).embed(pandas.DataFrame({"image": photos, "sku": [1636, 1637, None]}))
    result = open_index().search("1637")
    assert (skus(result)[0], result["no_match"]) == (1637, False)


def test_qdrant_finds_what_the_index_finds(trained, monkeypatch, capsys):
    rows = [f"{photo},{number}" for number, photo in enumerate(sorted(SAMPLE_DATA.glob("*/0[1-5].png")))]
    command("embed", write_text("catalog.csv", "\n".join(["image,price", *rows])), "--model", trained[1])
    expected = open_index().search("小鱼", top=5, where="price<=7")["results"]
    monkeypatch.setattr(sys, "argv", ["to_qdrant.py", "index", str(trained[1]), "小鱼", "7"])
    capsys.readouterr()
    runpy.run_path(str(ROOT / "examples" / "to_qdrant.py"), run_name="__main__")
    found = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    assert found == [{"key": match["key"], "score": pytest.approx(match["score"], abs=1e-5)} for match in expected]
    assert len(found) == 5


def test_the_manuals_program_reads_a_copy_by_its_uri(index, shop_index, trained):
    (program,) = [content for _, content in blocks_of(DOCS / "search.md") if "from_uri" in content]
    location = Path(shutil.copytree(shop_index, "bucket")).absolute().as_uri()
    names = {"location": location, "vector": load(trained[1]).encode_texts("小鱼")[0]}
    exec(program, names)
    expected = {match["key"]: match["score"] for match in index.search("小鱼")["results"]}
    assert {row["key"]: 1 - row["_distance"] / 2 for row in names["nearest"]} == pytest.approx(expected, abs=1e-5)


def test_an_index_without_its_table_says_so(catalog):
    shutil.rmtree("index/index.lancedb")
    assert codes_of(open_index) == ["index-damaged"]


@pytest.mark.any_stack
def test_what_does_not_search_does_not_import_the_engine():
    modules = "ernie_vil_ft.cli.main, ernie_vil_ft.api.model, ernie_vil_ft.server.run"
    run("-c", f"import sys, {modules}; assert 'lancedb' not in sys.modules", command=[sys.executable])
