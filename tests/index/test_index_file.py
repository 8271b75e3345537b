import shutil
from pathlib import Path

import pytest

from ernie_vil_ft.formats.index_file import read_header
from ernie_vil_ft.index.reader import open_table
from support import FORMATS, INPUTS, command


def test_the_sample_of_version_2_opens():
    best = command("search", "蓝", "--index", FORMATS / "index-v2", "--model", FORMATS / "model-v1")["results"][0]
    assert (best["path"], best["score"]) == ("exif6.png", pytest.approx(0.6527442, abs=1e-5))
    assert (best["table"], best["line"], best["fields"]) == ("catalog.csv", 2, {"sku": "007", "价格": 2.5})


def test_the_sample_of_version_3_opens():
    flags = ["--index", FORMATS / "index-v3", "--model", FORMATS / "model-v1", "--where", "价格<3"]
    result = command("search", "蓝", *flags)
    (best,) = result["results"]
    assert result["no_match"] is False
    assert (best["path"], best["score"]) == ("exif6.png", pytest.approx(0.6527442, abs=1e-5))
    assert (best["key"], best["fields"]) == ("kc21dd7c4fc67055c", {"sku": "007", "价格": 2.5})


def test_two_old_indexes_are_open_at_once():
    first, second = (open_table(FORMATS / name) for name in ("index-v1", "index-v2"))
    assert [index.entries([], 1)[0].table for index in (first, second)] == [None, "catalog.csv"]


@pytest.mark.parametrize("name", ["index-v1", "index-v2", "index-v3"])
def test_an_update_keeps_every_row_and_key_with_nothing_encoded(name):
    shutil.copytree(FORMATS / name, "index")
    model = ["--model", FORMATS / "model-v1"]
    before = command("search", "蓝", *model)["results"]
    assert command("embed", INPUTS / "images" / "exif6.png", *model)["encoded"] == 0
    after = command("search", "蓝", *model)["results"]
    assert read_header(Path("index/index.arrow")).table_version
    assert {match["key"] for match in before} <= {match["key"] for match in after}
