import io
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import ernie_vil_ft
from ernie_vil_ft.api.model import Index
from ernie_vil_ft.core.observer import Observer
from support import SAMPLE_DATA, command, command_refused, refused, write_text

PHOTO = SAMPLE_DATA / "太阳" / "01.png"
TEXTS = ["一张太阳的照片", "一张小鱼的照片", "房子"]


@pytest.fixture(scope="module")
def folder(trained, tmp_path_factory):
    folder = tmp_path_factory.mktemp("index")
    command("embed", SAMPLE_DATA / "太阳", SAMPLE_DATA / "小鱼", "-o", folder, "--model", trained[1])
    return folder


def open_index(folder, model=None):
    return Index(folder, model, None, Observer())


@pytest.fixture(scope="module")
def index(folder):
    return open_index(folder)


def ranking(result):
    return [(match["path"], pytest.approx(match["score"], abs=1e-5)) for match in result["results"]]


def test_a_search_equals_the_commands(index, folder):
    assert index.search(TEXTS[0], top=3) == command("search", TEXTS[0], "--top", 3, "--index", folder)
    assert index.search(image=PHOTO) == command("search", "--image", PHOTO, "--index", folder)


def test_a_picture_from_memory_finds_what_its_file_finds(index):
    expected = ranking(index.search(image=PHOTO))
    with Image.open(PHOTO) as opened:
        for picture in (PHOTO.read_bytes(), io.BytesIO(PHOTO.read_bytes()), opened, np.asarray(opened.convert("RGB"))):
            result = index.search(image=picture)
            assert (result["query"], ranking(result)) == (None, expected)


def test_a_row_finds_what_its_file_finds(index):
    by_file = index.search(image=PHOTO)
    assert ranking(index.search(like=by_file["results"][0]["row"])) == ranking(by_file)


def test_many_queries_find_what_each_finds_alone(index, folder):
    table = write_text("queries.csv", f"text_id,text\na,{TEXTS[0]}\nb,\nc,{TEXTS[1]}\n")
    result = command("search", "--queries", table, "--index", folder)
    expected = [ranking(index.search(text)) for text in TEXTS[:2]]
    assert [query["id"] for query in result["queries"]] == ["a", "c"]
    assert [ranking(query) for query in result["queries"]] == expected
    assert [skipped["reason"] for skipped in result["skipped"]] == ["no text (queries.csv, line 3)"]
    assert [ranking(query) for query in index.search_many(TEXTS[:2])["queries"]] == expected


def test_threads_get_their_own_answers(index):
    queries = [{"text": text} for text in TEXTS] + [{"image": PHOTO}]
    expected = [index.search(**query) for query in queries]
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(lambda query: index.search(**query), queries * 8)) == expected * 8


def test_an_open_index_sees_an_update(folder):
    copied = open_index(shutil.copytree(folder, "copy"))
    before = len(copied)
    command("embed", SAMPLE_DATA / "房子" / "01.png", "-o", "copy")
    assert len(copied.search("太阳", top=999)["results"]) == len(copied) == before + 1


def test_a_loaded_model_is_shared_and_another_is_refused(folder, index, trained, stranger):
    assert open_index(folder, ernie_vil_ft.load(trained[1])).search("太阳") == index.search("太阳")
    assert "made with another model" in refused(open_index, folder, Path(stranger))


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({}, "No query is given"),
        ({"text": "太阳", "image": PHOTO}, "more than one query"),
        ({"text": ["太阳"]}, "of type list"),
        ({"image": 3}, "of type int"),
        ({"image": b"no picture"}, "not an image"),
        ({"like": -1}, "no row -1"),
        ({"text": "太阳", "among": "videos"}, "use images or texts"),
        ({"text": "太阳", "top": 0}, "would show nothing"),
    ],
)
def test_a_wrong_query_is_an_input_error(index, arguments, expected):
    assert expected in refused(index.search, **arguments)


def test_the_csv_may_not_replace_the_queries(folder):
    queries = write_text("queries.csv", "text\n太阳\n")
    assert "files to read" in command_refused("search", "--queries", queries, "--csv", queries, "--index", folder)
