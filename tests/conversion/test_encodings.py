import os
from pathlib import Path

import pytest
from sources import codes, follow, labels_by_id, problem_of, sample_source

from ernie_vil_ft import convert
from support import linux_only, pairs_in, put_picture, reasons, refused, warned, write_text


def in_bytes(name, encoding="gbk"):
    return os.fsdecode(name.encode(encoding))


def test_short_caption_files_are_read_together():
    sample_source("sidecar-gbk-short")
    result = convert(".")
    assert [texts for _, texts in sorted(pairs_in().items())] == [["一只猫"], ["小猫"], ["小狗"], ["一只小狗"]]
    assert codes(result).count("guessed-encoding") == 1


def test_the_tables_of_a_source_are_read_together():
    for split, text in (("train", "狗"), ("val", "猫")):
        write_text(f"set/{split}.csv", f"image,text\n{put_picture(f'set/{split}.jpg').name},{text}", "gbk")
    convert("set")
    assert pairs_in() == {"train.jpg": ["狗"], "val.jpg": ["猫"]}


def test_a_caption_file_that_fits_no_shared_encoding_is_skipped():
    write_text(put_picture("set/a.jpg").with_suffix(".txt"), "一只猫")
    write_text(put_picture("set/b.jpg").with_suffix(".txt"), "小狗", "gbk")
    result = convert("set", max_skipped=0.5)
    assert pairs_in() == {"a.jpg": ["一只猫"]} and "are not UTF-8" in reasons(result)["b.jpg"]


@pytest.mark.parametrize(
    ("case", "encoding", "caption"),
    [("big5-table", "big5", "一隻橘貓在睡覺"), ("cp1252-table", "cp1252", "water at 20°C")],
)
def test_another_encoding_is_refused_with_the_flag_that_reads_it(case, encoding, caption):
    sample_source(case)
    problem = problem_of("a.csv")
    assert problem.code == "garbled-text"
    assert "guessed-encoding" not in codes(follow(problem, f"--encoding {encoding}"))
    assert pairs_in()["a0.jpg"] == [caption]


@pytest.mark.parametrize(
    ("name", "text", "settings"),
    [
        ("a.txt", "貓", {}),
        ("train_list.txt", "a.jpg 貓", {"template": "{}"}),
        ("train_texts.jsonl", '{"text": "貓", "image_ids": ["a"]}', {}),
        ("metadata.jsonl", '{"text": "貓", "file_name": "a.jpg"}', {}),
    ],
)
def test_the_flag_reaches_every_reader(name, text, settings):
    put_picture("set/a.jpg")
    write_text(Path("set", name), text, "big5")
    convert("set", encoding="big5", **settings)
    assert pairs_in() == {"a.jpg": ["貓"]}


def test_the_flag_reaches_the_class_names(images):
    names = write_text("names.csv", "red,紅\ngreen,綠\nblue,藍", "big5")
    assert [entry["name"] for entry in convert(images, class_names=names, encoding="big5")["classes"]] == [*"藍綠紅"]


def test_an_unknown_encoding_is_refused(images):
    assert '--encoding "klingon"' in refused(convert, images, encoding="klingon")


@linux_only
def test_folder_names_are_read_together():
    for name in ("猫", "狗"):
        put_picture(Path("set", in_bytes(name), "0.jpg"))
    assert warned(convert("set"), "not UTF-8", "猫", "--encoding")
    assert labels_by_id() == {"猫/0.jpg": "猫", "狗/0.jpg": "狗"}


@linux_only
def test_one_name_in_gbk_leaves_the_chinese_names_in_utf8_alone():
    put_picture(Path("set/苹果", in_bytes("照片.jpg")))
    put_picture("set/香蕉/0.jpg")
    convert("set")
    assert labels_by_id() == {"苹果/照片.jpg": "苹果", "香蕉/0.jpg": "香蕉"}


@linux_only
def test_the_flag_reaches_folder_names():
    for name in ("貓", "狗"):
        put_picture(Path("set", in_bytes(name, "big5"), "0.jpg"))
    assert "guessed-name-encoding" not in codes(convert("set", encoding="big5"))
    assert set(labels_by_id().values()) == {"貓", "狗"}


@linux_only
def test_a_table_finds_files_whose_names_are_in_gbk():
    for name in ("猫", "狗", "苹果"):
        put_picture(Path("set", in_bytes(name), "0.jpg"))
    write_text("set/a.csv", "image,text\n猫/0.jpg,甲\n狗/0.jpg,乙\n苹果/0.jpg,丙")
    assert convert("set")["skipped"] == []
    assert pairs_in() == {"猫/0.jpg": ["甲"], "狗/0.jpg": ["乙"], "苹果/0.jpg": ["丙"]}
