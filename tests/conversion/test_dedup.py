import csv
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageEnhance

from ernie_vil_ft import convert
from ernie_vil_ft.media import copies
from ernie_vil_ft.media.copies import PATTERN_BYTES, TINT_BYTES, signature_of
from support import ids_by_split, make_classes, picture, warned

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
    result = convert(images, valid_fraction=0.25, test_fraction=0.25)
    originals = [{name.split(".")[0] for name in names} for names in ids_by_split().values()]
    assert list(map(len, originals)) == [18, 9, 9]
    assert warned(result, "144 exact or near duplicates")
    assert sum(row["detail"] == "exact duplicate" for row in findings()) == 36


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


def test_another_colour_or_a_flat_picture_is_no_copy():
    grey = picture(seed=1).convert("L")
    dark = grey.point(lambda value: 0)
    flats = [Image.new("RGB", (8, 8), (level,) * 3) for level in (100, 101)]
    pictures = [Image.merge("RGB", (grey, dark, dark)), Image.merge("RGB", (dark, grey, dark)), *flats]
    assert copies.copy_groups(list("abcd"), [signature_of([one]) for one in pictures]) == list("abcd")


def test_the_search_finds_what_comparing_all_pairs_finds_with_far_fewer_comparisons(monkeypatch):
    random = np.random.default_rng(0)
    patterns = random.normal(0, 30, (1500, PATTERN_BYTES))
    patterns = np.r_[patterns, patterns[:300] + random.normal(0, 12, (300, PATTERN_BYTES))]
    table = np.c_[patterns.clip(-127, 127), np.zeros((1800, TINT_BYTES))].astype(np.int8)
    expected = [int(copies.are_alike(table, np.broadcast_to(row, table.shape)).argmax()) for row in table]
    assert len(set(expected)) < 1510

    compared, plain = [], copies.are_alike
    monkeypatch.setattr(copies, "are_alike", lambda one, other: compared.append(len(one)) or plain(one, other))
    monkeypatch.setattr(copies, "_CHUNK", 500)
    assert copies.copy_groups(list(range(1800)), [row.tobytes() for row in table]) == expected
    assert sum(compared) < 300 * len(table)
