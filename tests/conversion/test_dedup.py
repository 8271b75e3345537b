import csv
import shutil
from pathlib import Path

import pytest
from PIL import Image, ImageEnhance

from ernie_vil_ft import convert
from support import convert_photo_by_photo, ids_by_split, make_classes, warned

EDITS = {
    "small": lambda image: image.resize((24, 20)),
    "bright": lambda image: ImageEnhance.Brightness(image).enhance(1.1),
    "cropped": lambda image: image.resize((200, 200)).crop((3, 3, 197, 197)),
}


def findings():
    assert Path("data/arrow/findings.csv").read_bytes().startswith(b"\xef\xbb\xbf")
    with open("data/arrow/findings.csv", encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_our_split_keeps_copies_together(images):
    for original in list(images.glob("*/*.jpg")):
        shutil.copy(original, original.with_suffix(".copy.jpg"))
        for name, edit in EDITS.items():
            edit(Image.open(original)).save(original.with_suffix(f".{name}.jpg"), quality=70)
    result = convert_photo_by_photo(images, valid_fraction=0.25, test_fraction=0.25)
    originals = [{name.split(".")[0] for name in names} for names in ids_by_split().values()]
    assert list(map(len, originals)) == [18, 9, 9]
    assert warned(result, "144 exact or near duplicates")
    assert sum(row["detail"] == "exact duplicate" for row in findings()) == 36


def test_our_split_keeps_mirrored_and_turned_copies_together(images):
    for original in list(images.glob("*/*.jpg")):
        for turn in Image.Transpose:
            Image.open(original).transpose(turn).save(original.with_suffix(f".{turn.name}.jpg"))
    convert(images, valid_fraction=0.25, test_fraction=0.25)
    originals = [{name.split(".")[0] for name in names} for names in ids_by_split().values()]
    assert sum(map(len, originals)) == 36
    assert [row["finding"] for row in findings()] == ["duplicate"] * 36 * 7


def test_a_leak_between_given_splits_names_both_files(tmp_path):
    source = make_classes(tmp_path / "set", {"train/red": 6, "train/blue": 6, "test/red": 2, "test/blue": 2})
    EDITS["small"](Image.open(source / "train/red/3.jpg")).save(source / "test/red/again.png")
    assert warned(convert(source), "Leak", "train/red/3.jpg (train) and test/red/again.png (test)")
    assert [(row["finding"], row["detail"]) for row in findings()] == [("leak", "near duplicate")]
    assert not warned(convert(source, duplicates="exact"), "Leak")


def test_one_picture_under_two_classes_names_both_and_is_not_scored(images):
    shutil.copy(images / "red/3.jpg", images / "blue/wrong.jpg")
    assert warned(convert(images, valid_fraction=0.9), "two classes", "blue/wrong.jpg (blue) and red/3.jpg (red)")
    assert {"red/3.jpg", "blue/wrong.jpg"} <= ids_by_split()["train"]


@pytest.mark.parametrize("label", ["=1+1", "@SUM(A1)", "+86", "-x", "001", "1-2", "1e5", "MARCH1", "TRUE"])
def test_findings_keep_users_text_as_text(images, label):
    assert warned(convert(make_classes(images, {label: 2, "苹果, 红": 2})), "very small", label)
    assert {row["label"] for row in findings() if row["finding"] == "small class"} == {f"'{label}", "苹果, 红"}
