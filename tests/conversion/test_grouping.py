import shutil
from collections import defaultdict
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import pytest
from PIL import ExifTags, Image

from ernie_vil_ft import convert
from ernie_vil_ft.data import look_alike
from support import ids_by_split, make_bursts, make_classes, open_split, picture, put_picture, write_text

pytestmark = pytest.mark.any_stack


def splits_of(key):
    """The splits that the pictures with each `key(image_id)` are in."""
    found = defaultdict(set)
    for split, ids in ids_by_split().items():
        for image_id in ids:
            found[key(image_id)].add(split)
    assert {split for splits in found.values() for split in splits} >= {"train", "valid"}
    return found


def stay_together(key):
    return all(len(splits) == 1 for splits in splits_of(key).values())


def burst_of(image_id):
    return image_id.partition("-")[0]


@pytest.mark.parametrize("length", [3, 8, 25])
def test_a_burst_of_any_length_stays_in_one_split(length):
    convert(make_bursts(Path("photos"), bursts=6, length=length), test_fraction=0.2, duplicates="exact")
    assert stay_together(burst_of)


def test_photos_far_more_alike_than_those_of_other_classes_make_groups_of_about_eight():
    convert(make_classes(Path("photos"), {"red": 80, "blue": 80}), valid_fraction=0)
    assert open_split("train").groups.max() + 1 == 20


def test_photos_no_more_alike_than_those_of_other_classes_mostly_stay_apart():
    convert(make_classes(Path("photos"), dict.fromkeys("abcd", 16)), valid_fraction=0)
    assert open_split("train").groups.max() + 1 >= 48


def test_capture_times_keep_unlike_photos_together():
    for label in ("a", "b"):
        Path("photos", label).mkdir(parents=True)
        for number in range(40):
            exif = Image.Exif()
            taken = datetime(2026, 1, 1) + timedelta(minutes=number // 5, seconds=2 * (number % 5))
            exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = f"{taken:%Y:%m:%d %H:%M:%S}"
            picture(seed=[number, ord(label)], size=(400, 300)).save(
                f"photos/{label}/{number // 5}-{number}.jpg", exif=exif
            )
    convert("photos", valid_fraction=0.3)
    assert stay_together(burst_of)


def test_the_subfolders_of_a_class_stay_whole():
    make_classes(Path("photos"), {f"{label}/{visit}": 6 for label in "ab" for visit in range(4)})
    convert("photos", kind="classes", valid_fraction=0.25)
    assert stay_together(lambda image_id: image_id.rpartition("/")[0])


def table(header, cells):
    rows = [f"{put_picture(f'photos/{number}.jpg').as_posix()},{cells(number)}" for number in range(72)]
    return write_text("table.csv", "\n".join([header, *rows]))


def number_of(image_id):
    return int(Path(image_id).stem)


def test_a_named_column_groups_across_classes():
    convert(table("image,label,visit", lambda number: f"{'ab'[number % 2]},v{number // 12}"), group_column="visit")
    assert stay_together(lambda image_id: number_of(image_id) // 12)
    assert len(ids_by_split()["valid"]) == 12


def test_the_photos_of_one_title_stay_together():
    convert(table("image,caption", lambda number: f"商品 {number // 3}"), valid_fraction=0.25)
    assert stay_together(lambda image_id: number_of(image_id) // 3)
    assert len(ids_by_split()["valid"]) == 18


def test_captions_that_stand_for_classes_are_in_every_split():
    convert(table("image,caption", lambda number: f"一只{'猫狗鱼'[number % 3]}"), valid_fraction=0.4)
    assert all(splits == {"train", "valid"} for splits in splits_of(lambda image_id: number_of(image_id) % 3).values())


def test_a_source_with_only_train_and_test_gets_a_validation_split():
    make_classes(Path("photos"), {"train/red": 24, "train/blue": 24, "test/red": 3, "test/blue": 3})
    convert("photos")
    splits = ids_by_split()
    assert len(splits["test"]) == 6 and all(image_id.startswith("train/") for image_id in splits["valid"])


def test_earlier_photos_keep_their_split_whatever_is_added():
    convert(make_classes(Path("photos"), {"red": 30, "blue": 30}), test_fraction=0.2)
    for step, folder in enumerate(["red", "blue/week-2", "red"], 1):
        before = ids_by_split()
        convert(make_classes(Path("photos"), {folder: 20}, start=100 * step), test_fraction=0.2, kind="classes")
        assert all(ids <= ids_by_split()[split] for split, ids in before.items())


def test_more_photos_of_an_earlier_burst_follow_it():
    photos = make_bursts(Path("all"), bursts=8, length=8)
    convert(shutil.copytree(photos, "photos", ignore=shutil.ignore_patterns("*-[67].jpg")), duplicates="exact")
    convert(shutil.copytree(photos, "photos", dirs_exist_ok=True), duplicates="exact")
    assert stay_together(burst_of)


def test_blocks_keep_most_bursts_that_one_clustering_finds(monkeypatch):
    random = np.random.default_rng(0)
    looks = (np.repeat(random.uniform(40, 200, (100, 64)), 8, axis=0) + random.normal(0, 2, (800, 64))).astype(np.uint8)

    def whole_bursts():
        clusters = look_alike.look_alike_clusters(looks, np.ones(800), chance=np.inf)
        return sum(np.count_nonzero(np.bincount(rows // 8) == 8) for rows in clusters)

    assert whole_bursts() == 100
    monkeypatch.setattr(look_alike, "_MAX_BLOCK", 256)
    assert whole_bursts() >= 75
