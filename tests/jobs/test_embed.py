import json
import os
import shutil
from contextlib import nullcontext
from pathlib import Path

import lancedb
import numpy as np
import pytest

from ernie_vil_ft import load, open_index
from ernie_vil_ft.core.errors import Interrupted
from ernie_vil_ft.core.observer import Observer
from ernie_vil_ft.encoders.onnx import int8
from ernie_vil_ft.inference import encoding
from ernie_vil_ft.inference.model import load_model
from ernie_vil_ft.jobs.embed import EmbedOptions, run_embed
from faults import full_disk
from support import (
    INPUTS,
    SAMPLE_DATA,
    command,
    command_refused,
    linux_only,
    refused,
    snapshot,
    upstream_rows,
    warned,
    write_json_lines,
    write_text,
    write_upstream,
)


@pytest.fixture(autouse=True)
def photos(model_copy):
    model_copy.rename("output")
    Path("photos").mkdir()
    for name in ("太阳", "小鱼", "房子"):
        for number in range(1, 5):
            shutil.copy(SAMPLE_DATA / name / f"0{number}.png", f"photos/{name}{number}.png")


def counts(*words):
    result = command("embed", *words)
    return tuple(result[name] for name in ("rows", "encoded", "reused", "removed"))


def stored(path="index/index.arrow"):
    table = lancedb.connect(Path(path).with_suffix(".lancedb")).open_table("rows").to_arrow()
    return {row["text"] or Path(row["path"]).name: np.array(row["embedding"]) for row in table.to_pylist()}


def found(*words):
    return [one.get("text") or Path(one["path"]).name for one in command("search", *words)["results"]]


def test_search_is_exact_for_texts_images_and_videos():
    shutil.copy(INPUTS / "videos" / "control.mp4", "photos")
    command("embed", "photos", write_text("texts.txt", "一张小鱼的照片\r\n\r\n一张房子的照片", "gbk"))
    vectors = stored()
    query = vectors.pop("一张小鱼的照片")
    del vectors["一张房子的照片"]
    expected = sorted(vectors, key=lambda name: -vectors[name] @ query)
    assert found("一张小鱼的照片", "--top", 99) == expected and all("小鱼" in name for name in expected[:4])
    best = command("search", "--image", "photos/control.mp4", "--top", 1)["results"]
    assert [(one["path"], one["score"]) for one in best] == [(os.path.abspath("photos/control.mp4"), pytest.approx(1))]
    text = command("search", "--image", "photos/房子1.png", "--among", "texts")["results"][0]
    assert (text["text"], text["line"]) == ("一张房子的照片", 3)


def test_a_second_run_encodes_only_what_changed():
    assert counts("photos") == (12, 12, 0, 0)
    assert counts("photos", "photos/太阳1.png") == (12, 0, 12, 0)
    Path("photos/太阳1.png").rename("photos/renamed.png")
    Path("photos/太阳2.png").touch()
    Path("photos/太阳3.png").unlink()
    assert warned(command("search", "太阳"), "gone", "太阳3.png")
    times = os.stat("photos/小鱼1.png")
    shutil.copyfile(SAMPLE_DATA / "松树" / "01.png", "photos/小鱼1.png")
    os.utime("photos/小鱼1.png", ns=(times.st_atime_ns, times.st_mtime_ns))
    assert counts("photos") == (11, 1, 10, 1)
    command("embed", "photos", "-o", "fresh.arrow")
    updated, fresh = stored(), stored("fresh.arrow")
    assert sorted(updated) == sorted(fresh)
    np.testing.assert_allclose([updated[name] for name in fresh], list(fresh.values()), atol=1e-5)


def test_other_paths_add_to_the_index_and_a_changed_text_file_replaces_its_lines():
    command("embed", "photos")
    Path("photos").rename("unplugged")
    assert counts(write_text("texts.txt", "太阳\n小鱼")) == (14, 2, 12, 0)
    assert counts(write_text("texts.txt", "房子\n太阳")) == (14, 1, 13, 1)
    assert counts("texts.txt", "--overwrite") == (2, 2, 0, 0)
    assert found("太阳") == ["太阳", "房子"]
    assert "holds no images" in command_refused("search", "太阳", "--among", "images")


def test_unreadable_files_and_rows_are_listed_and_stop_nothing():
    for name in ("a.jpg", "b.jpg"):
        Path("photos", name).write_bytes(b"no picture")
    texts = write_text("texts.csv", "Text ID;描述\n7;太阳\n8;\n9;小鱼\n")
    result = command("embed", "photos", texts)
    assert command("search", "小鱼", "--among", "texts")["results"][0]["id"] == "9"
    assert result["rows"] == 14
    assert sorted(Path(one["path"]).name for one in result["skipped"]) == ["a.jpg", "b.jpg", "texts.csv"]
    assert "not an image" in command_refused("embed", "photos/a.jpg", "-o", "other")


@linux_only
def test_a_name_that_is_not_utf_8_is_kept():
    name = os.fsdecode("photos/松树.png".encode("gbk"))
    shutil.copy(SAMPLE_DATA / "松树" / "01.png", name)
    command("embed", "photos")
    assert counts("photos") == (13, 0, 13, 0) and "松树.png" in stored()
    assert not warned(command("search", "松树", "--html", "page.html"), "gone")


def test_an_index_refuses_another_model_and_finds_its_own(stranger, monkeypatch):
    command("embed", "photos", "--model", stranger)
    before = snapshot("index")
    assert "made with another model" in command_refused("search", "太阳", "--model", "output")
    assert "made with another model" in command_refused("embed", "photos", "--model", "output")
    monkeypatch.chdir("photos")
    assert len(found("red", "--index", "../index")) == 10
    Path("../stranger/vocab.txt").write_bytes(Path("../stranger/vocab.txt").read_bytes().replace(b"red", b"tan"))
    assert "have changed since" in command_refused("search", "red", "--index", "../index")
    assert snapshot("../index") == before


def test_a_damaged_or_foreign_file_is_never_used_or_overwritten():
    command("embed", "photos")
    for pattern in ("index.arrow", "**/data/*.lance", "**/*.manifest"):
        for file in Path("index").glob(pattern):
            file.write_bytes(file.read_bytes()[:-150])
        assert "damaged" in command_refused("search", "太阳")
        assert counts("photos", "--overwrite")[0] == len(found("太阳", "--top", 99)) == 12
    write_text("other/index.lancedb/mine.txt", "mine")
    assert "not written by ernie-ft embed" in command_refused("embed", "photos", "-o", "other", "--overwrite")
    write_upstream(Path("train.arrow"), upstream_rows(3))
    assert "not written by ernie-ft embed" in command_refused("embed", "photos", "-o", "train.arrow", "--overwrite")
    assert "one of the files to read" in command_refused(
        "search", "--image", "photos/太阳1.png", "--html", "photos/太阳1.png"
    )
    assert command_refused("search", "--index", "nowhere", "--top", 0).startswith("3 problems")


class Impatient(Observer):
    """Presses Ctrl-C while the eighth picture is being encoded."""

    def progress(self, title, total, unit):
        done = iter(range(7 if title == "Encoding" else total))

        def advance(_):
            if next(done, None) is None:
                raise KeyboardInterrupt

        return nullcontext(advance)


def interrupt_embed(monkeypatch, **options):
    monkeypatch.setattr(encoding, "_ITEMS_A_CHUNK", 5)
    with pytest.raises(Interrupted, match="saved what was encoded"):
        run_embed(load_model("output", Impatient()), [Path("photos")], Path("index"), EmbedOptions(**options))


def test_ctrl_c_keeps_what_was_encoded(monkeypatch):
    interrupt_embed(monkeypatch)
    assert counts("photos") == (12, 7, 5, 0)


def test_ctrl_c_during_an_overwrite_keeps_both_the_index_and_the_new_work(monkeypatch):
    command("embed", write_text("texts.txt", "太阳"))
    before = Path("index/index.arrow").read_bytes()
    interrupt_embed(monkeypatch, overwrite=True)
    assert Path("index/index.arrow").read_bytes() == before
    assert counts("photos", "--overwrite") == (12, 7, 5, 0)
    assert not list(Path("index").glob("*unfinished*"))


def test_the_unfinished_work_of_another_model_is_not_used(monkeypatch, stranger):
    interrupt_embed(monkeypatch, overwrite=True)
    assert counts("photos", "--overwrite", "--model", stranger) == (12, 12, 0, 0)
    assert not list(Path("index").glob("*unfinished*"))


@linux_only
@pytest.mark.parametrize("size", [10, 1500], ids=["for the scratch file", "for the table"])
def test_a_full_disk_is_an_input_error_and_leaves_the_index(size):
    command("embed", "photos")
    before = command("search", "太阳", "--top", 99)
    texts = write_text("texts.txt", "太阳")
    photo = Path("photos/太阳1.png").rename("太阳1.png")
    model = load_model("output", Observer())
    with full_disk(size):
        error = refused(run_embed, model, [texts, Path("photos")], Path("index"))
    assert "free some space" in error
    photo.rename("photos/太阳1.png")
    assert command("search", "太阳", "--top", 99) == before
    assert counts(texts) == (13, 1, 12, 0) and len(stored()) == 13


def test_an_int8_index_stays_int8_and_takes_no_float32_vectors():
    command("embed", "photos", "-o", "exact.arrow")
    assert command("embed", "photos/太阳1.png", "--precision", "int8")["precision"] == "int8"
    assert "holds int8 vectors" in command_refused("embed", "photos", "--precision", "float32")
    assert command("embed", "photos")["precision"] == "int8"
    exact = stored("exact.arrow")
    for name, vector in stored().items():
        assert vector @ exact[name] > 0.97 and not np.allclose(vector, exact[name], atol=1e-5)
    found = command("search", "--image", "photos/太阳2.png")
    assert not warned(found, "float32") and found["results"][0]["score"] == pytest.approx(1, abs=1e-6)
    assert warned(open_index("index", load("output")).search(image="photos/太阳2.png"), "int8", "float32")


def test_int8_that_fails_its_check_makes_a_float32_index_and_adds_to_no_int8_one(monkeypatch):
    command("embed", "photos/太阳1.png", "--precision", "int8")
    monkeypatch.setattr(int8, "MIN_COSINE", 2)
    assert "would add float32" in command_refused("embed", "photos")
    result = command("embed", "photos", "--precision", "int8", "--overwrite")
    assert result["precision"] == "float32" and warned(result, "float32 is used")


def test_encoding_names_how_texts_and_queries_are_read():
    texts = write_text("texts.txt", "太陽\n小魚", "big5")
    command("embed", texts, "--encoding", "big5")
    queries = command("search", "--queries", texts, "--encoding", "big5")["queries"]
    assert list(stored()) == [query["query"] for query in queries] == ["太陽", "小魚"]


def test_a_feature_file_may_not_be_the_new_index():
    assert "is also the index" in command_refused("embed", "photos", "--image-features", "index/index.arrow")


def test_upstreams_feature_files_are_written():
    rows = [(data, caption, name) for (data, caption, _), name in zip(upstream_rows(3), ["007", "a", "12"])]
    gallery = write_upstream(Path("valid_img.arrow"), rows)
    texts = write_json_lines("valid_texts.jsonl", [{"text_id": 41, "text": "太阳", "image_ids": []}])
    command("embed", gallery, texts, "photos/太阳1.png", "--image-features", "i.jsonl", "--text-features", "t.jsonl")
    images, (text,) = (list(map(json.loads, Path(name).read_bytes().splitlines())) for name in ("i.jsonl", "t.jsonl"))
    assert [one["image_id"] for one in images] == [7, "a", 12, "太阳1"] and text["text_id"] == 41
    np.testing.assert_array_equal([images[3]["feature"], text["feature"]], [stored()["太阳1.png"], stored()["太阳"]])
    command("search", "太阳", "--html", "page.html")
    assert Path("page.html").read_text(encoding="utf-8").count("<img") == 4
    shutil.copy("photos/小鱼1.png", "photos/太阳1.jpg")
    assert "are shared" in command_refused("embed", "photos", "--image-features", "i.jsonl")
