import base64
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ernie_vil_ft import convert
from ernie_vil_ft.tables.media_paths import IdIndex
from support import (
    encoded,
    ids_by_split,
    open_split,
    pairs_in,
    picture,
    posix_only,
    put_picture,
    reasons,
    refused,
    warned,
    write_json_lines,
    write_text,
)


def annotate(ids, split="train", key="image_ids"):
    rows = [{"text_id": number, "text": f"第{number}句", key: one} for number, one in enumerate(ids)]
    return write_json_lines(f"set/{split}_texts.jsonl", rows)


@pytest.mark.parametrize(
    ("file", "ids"),
    [
        ("c/a.jpg", ["a.jpg"]),
        ("c/a.jpg", ["a"]),
        ("c/123.jpg", [123]),
        ("c/0001.jpg", ["0001"]),
        ("c/0001.jpg", [1]),
        ("c/0001.jpg", [1.0]),
        ("c/0001.jpg", ["1.0"]),
        ("c/a.jpg", ["c/a.jpg"]),
        ("c/a.jpg", ["D:\\photos\\c\\a.jpg"]),
        ("c/a.jpg", ["A.JPG"]),
        ("c/a.jpg", ["a.jpg\n"]),
        ("c/a.jpg", "a.jpg"),
        ("c/7.jpg", "[7]"),
        ("c/v1.2.jpeg", ["v1.2"]),
        ("a.PNG", ["a"]),
        ("[c]/d/a.Jpg", ["a"]),
        ("c/a.bmp", ["a"]),
        ("c/a.webp", ["a"]),
        ("c/a.tif", ["a"]),
    ],
)
@pytest.mark.parametrize("key", ["image_ids", "image_id"])
def test_each_spelling_of_an_id_finds_its_file(file, ids, key):
    for name in (file, "c/other.jpg"):
        put_picture(Path("photos", name))
    path = annotate([ids], key=key)
    write_text(path, path.read_text(encoding="utf-8") + "\n")
    assert convert("set", image_dir="photos")["kind"] == "upstream"
    assert pairs_in() == {file: ["第0句"]}


def test_every_id_of_a_line_is_used_and_each_image_is_stored_once():
    for name in "abc":
        put_picture(f"set/images/{name}.jpg")
    annotate([["a", "b", "c"], ["a"]])
    write_text("set/valid_updata_texts.jsonl", "left by the upstream converter")
    for source in ("set", "set/train_texts.jsonl"):
        assert convert(source)["skipped"] == []
        assert pairs_in() == {"images/a.jpg": ["第0句", "第1句"], "images/b.jpg": ["第0句"], "images/c.jpg": ["第0句"]}


@posix_only
def test_linked_class_folders():
    annotate([["a"]])
    Path("set/c").symlink_to(put_picture("elsewhere/a.jpg").parent.absolute())
    convert("set")
    assert pairs_in() == {"c/a.jpg": ["第0句"]}


def test_an_id_that_fits_several_files_is_refused_with_the_candidates():
    for name in ("cat/1.jpg", "dog/1.jpg"):
        put_picture(Path("set", name))
    annotate([["1.jpg"]])
    assert "line 1): cat/1.jpg, dog/1.jpg" in refused(convert, "set")
    annotate([["cat/1.jpg"], ["dog/1"]])
    convert("set")
    assert pairs_in() == {"cat/1.jpg": ["第0句"], "dog/1.jpg": ["第1句"]}


def test_split_folders_tell_namesakes_apart():
    for split in ("train", "valid"):
        put_picture(f"set/{split}/1.jpg")
        annotate([[1]], split)
    convert("set")
    assert ids_by_split() == {"train": {"train/1.jpg"}, "valid": {"valid/1.jpg"}}


@pytest.mark.parametrize(
    ("file", "image_id", "reason"),
    [
        ("cat.png", "cat.jpg", "another extension"),
        ("IMG_0007.jpg", 7, "prefix or suffix around the number"),
        ("cat.jpg", 0, "row numbers"),
        ("cat.jpg", "zebra", "other images"),
    ],
)
def test_ids_that_match_nothing_are_shown_beside_file_names(file, image_id, reason):
    put_picture(Path("set", file))
    annotate([[image_id]])
    message = refused(convert, "set")
    assert [str(image_id), file] in [line.split() for line in message.splitlines()] and reason in message
    assert message.startswith("1 problem\n")


def test_a_few_bad_lines_are_named():
    put_picture("set/a.jpg")
    annotate([["a", "gone"], []])
    assert reasons(convert("set", max_skipped=1)) == {
        "gone": f"no image has this id ({Path('set/train_texts.jsonl')}, line 1)",
        "set/train_texts.jsonl, line 2": "the line has no image_ids",
    }


def test_base64_images_and_a_test_file_with_no_answers():
    files = [encoded(picture(seed=seed)) for seed in range(4)]
    text = [
        base64.urlsafe_b64encode(files[0]).decode().rstrip("="),
        *(base64.b64encode(one).decode() for one in files[1:]),
    ]
    write_text("set/train_imgs.tsv", f"10\t{text[0]}\r\n11\t{text[1]}\r\n12\t{text[2]}\r\n13\tAAAA\r\n\r\n")
    write_text("set/valid_imgs.tsv", f"10\t{text[3]}")
    annotate([[11, 10], [13]])
    annotate([[10]], "valid")
    annotate([[], []], "test")
    result = convert("set", max_skipped=0.3)
    assert {one.image_id: one.image_bytes() for one in open_split("train").samples} == {"10": files[0], "11": files[1]}
    assert open_split("valid").samples[0].image_bytes() == files[3]
    assert (
        reasons(result)["train_imgs.tsv, line 3"] == "no annotation lists it"
        and "not an image" in reasons(result)["13"]
    )
    assert warned(result, "test_texts.jsonl has no answers")


stems = st.text("aB01猫", min_size=1, max_size=3)
file_lists = st.lists(
    st.tuples(st.sampled_from(["x", "y"]), stems, st.sampled_from([".jpg", ".PNG"])), min_size=1, unique=True
)


@given(file_lists)
def test_a_path_finds_its_own_file_and_a_stem_finds_all_that_share_it(files):
    index = IdIndex([(folder, stem + suffix) for folder, stem, suffix in files])
    for number, (folder, stem, suffix) in enumerate(files):
        assert index.candidates(f"{folder}/{stem}{suffix}") == [number]
        assert index.candidates(stem) == [other for other, file in enumerate(files) if file[1] == stem]
        assert index.candidates(f"z/{stem}") == index.candidates(f"{stem}z") == []
