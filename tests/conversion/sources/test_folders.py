from pathlib import Path

import pytest

from ernie_vil_ft import convert
from support import ids_by_split, make_classes, pairs_in, reasons, refused, run, warned, write_json_lines, write_text


@pytest.fixture
def folder(tmp_path):
    return make_classes(tmp_path / "set", {"red": 2, "blue": 2})


@pytest.mark.parametrize("name", ["metadata.csv", "我的标注.csv"])
def test_annotations_win_over_class_folders_and_the_rest_is_accounted_for(folder, name):
    write_text(folder / name, "file_name,text\nred/0.jpg,甲\nred/1.jpg,乙\nblue/0.jpg,丙\n")
    write_text(folder / "notes.csv", "when,who\n")
    result = convert(folder)
    assert pairs_in() == {"red/0.jpg": ["甲"], "red/1.jpg": ["乙"], "blue/0.jpg": ["丙"]}
    assert (reasons(result), result["ignored"]) == ({"blue/1.jpg": "no annotation lists it"}, 2)
    assert 'as a table, with image "file_name", caption "text"' in run("convert", folder).stdout
    assert convert(folder, kind="classes")["kind"] == "classes"


def test_metadata_in_split_folders(tmp_path):
    source = make_classes(tmp_path / "set", {"train": 2, "validation": 1})
    for split, count in (("train", 2), ("validation", 1)):
        write_json_lines(
            source / split / "metadata.jsonl", [{"file_name": f"{n}.jpg", "text": split} for n in range(count)]
        )
    convert(source)
    assert ids_by_split() == {"train": {"train/0.jpg", "train/1.jpg"}, "valid": {"validation/0.jpg"}}


def test_several_tables_must_be_named_after_splits(folder):
    write_text(folder / "train.csv", "image,text\nred/0.jpg,甲\n")
    write_text(folder / "val.csv", "image,text\nred/1.jpg,乙\n")
    convert(folder)
    assert ids_by_split() == {"train": {"red/0.jpg"}, "valid": {"red/1.jpg"}}
    write_text(folder / "old.csv", "image,text\nred/1.jpg,丙\n")
    assert "several annotation files" in refused(convert, folder)


def test_caption_files_beside_the_images(folder):
    write_text(folder / "red/0.txt", "一只猫\r\n\r\n在睡觉\r\n", "gbk")
    write_text(folder / "red/1.jpg.TXT", "一只狗", "utf-16")
    write_text(folder / "blue/0.txt", " \n")
    result = convert(folder, max_skipped=0.5)
    assert (result["kind"], pairs_in()) == ("sidecars", {"red/0.jpg": ["一只猫", "在睡觉"], "red/1.jpg": ["一只狗"]})
    assert reasons(result) == {
        "blue/0.jpg": "its caption file is empty (0.txt)",
        "blue/1.jpg": "its caption file is missing (1.txt)",
    }


@pytest.mark.parametrize(
    "texts", [{"red/0.txt": "a note"}, dict.fromkeys(["red/0.txt", "red/1.txt"], "0 0.5 0.5 0.2 0.3")]
)
def test_a_stray_note_or_detection_boxes_are_not_captions(folder, texts):
    for name, text in texts.items():
        write_text(folder / name, text)
    result = convert(folder)
    assert result["kind"] == "classes" and warned(result, "not taken for captions")


@pytest.mark.parametrize("names", ["0 红色\n1 深 蓝\n", "红色\n深 蓝\n"])
def test_paddleclas_lists(folder, names):
    (folder / "red/1.jpg").rename(folder / "red/a 1.jpg")
    write_text(folder / "train_list.txt", "red/0.jpg 0\r\nred\\a 1.jpg\t0\r\nblue/0.jpg 1\r\n\r\n")
    write_text(folder / "val_list.txt", "blue/1.jpg 1\n")
    write_text(folder / "label_list.txt", names)
    result = convert(folder)
    assert [split["classes"] for split in result["splits"].values()] == [{"0": 2, "1": 1}, {"1": 1}]
    assert pairs_in()["blue/1.jpg"] == ["一张深 蓝的照片"] and "red/a 1.jpg" in pairs_in()
    assert set(convert(folder / "train_list.txt")["splits"]) == {"train", "valid"}


def test_bad_lines_of_a_list_are_named(folder):
    write_text("list.txt", "red/0.jpg a\nblue/0.jpg b\nred/1.jpg\nblue/1.jpg 0,1,0\n")
    found = reasons(convert("list.txt", image_dir=folder, max_skipped=0.5))
    assert found == {
        "red/1.jpg": 'not "path label" (list.txt, line 3)',
        "blue/1.jpg": "several labels (0, 1); give one (list.txt, line 4)",
    }


def test_sources_and_flags_that_do_not_fit_are_refused(folder):
    assert "--caption-column cannot apply" in refused(convert, folder, caption_column="text")
    assert "no annotations of that kind" in refused(convert, folder, kind="upstream")
    assert "is one file" in refused(convert, folder / "red/0.jpg")
    assert "unpack it" in refused(convert, write_text(Path("photos.rar"), ""))
