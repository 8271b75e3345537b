import json
import os
import shutil
from pathlib import Path

import pytest
from PIL import Image

from ernie_vil_ft import convert
from ernie_vil_ft.conversion import shard_writer
from support import (
    INPUTS,
    convert_photo_by_photo,
    ids_by_split,
    linux_only,
    make_classes,
    open_split,
    posix_only,
    put_picture,
    refused,
    snapshot,
    warned,
)


def test_class_folders_become_a_stratified_dataset(tmp_path):
    source = make_classes(tmp_path / "images", {"red": 30, "green": 10, "blue": 2})
    before = snapshot(source)
    result = convert_photo_by_photo(source)
    assert result["splits"] == {
        "train": {"samples": 37, "classes": {"blue": 1, "green": 9, "red": 27}},
        "valid": {"samples": 5, "classes": {"blue": 1, "green": 1, "red": 3}},
    }
    for sample in open_split("train").samples:
        assert sample.image_bytes() == (source / sample.image_id).read_bytes()
        assert sample.captions == (f"一张{sample.label}的照片",)
        assert sample.image_id.startswith(f"{sample.label}/")
    assert snapshot(source) == before


def test_the_datasets_library_opens_the_shards(data, tmp_path):
    import datasets

    shard = str(data / "valid-00000-of-00001.arrow")
    loaded = datasets.load_dataset("arrow", data_files=shard, cache_dir=str(tmp_path / "cache"))["train"]
    for rows in (loaded, datasets.Dataset.from_file(shard)):
        assert len(rows) == 9
        assert rows[0]["image"].size == (48, 40)
        assert (rows[0]["frames"], rows[0]["label"], rows[0]["caption"]) == ([], "blue", "一张blue的照片")
        assert isinstance(rows.features["frames"].feature, datasets.Image)


def test_given_splits_are_kept(tmp_path):
    counts = {"Train/red": 4, "Train/blue": 4, "val/red": 2, "val/blue": 0, "test/red": 1, "test/blue": 3}
    result = convert(make_classes(tmp_path / "images", counts), valid_fraction=0.5)
    assert {name: split["classes"] for name, split in result["splits"].items()} == {
        "train": {"blue": 4, "red": 4},
        "valid": {"red": 2},
        "test": {"blue": 3, "red": 1},
    }
    assert warned(result, "valid has no images of blue")
    assert warned(result, "--valid-fraction was not used")


def test_a_missing_valid_split_is_made_unless_declined(tmp_path):
    source = make_classes(tmp_path / "images", {"train/red": 10, "train/blue": 10, "test/red": 2})
    sizes = {name: split["samples"] for name, split in convert_photo_by_photo(source)["splits"].items()}
    assert sizes == {"train": 18, "valid": 2, "test": 2}
    assert list(convert(source, valid_fraction=0)["splits"]) == ["train", "test"]


def test_a_class_may_be_called_train(tmp_path):
    result = convert(make_classes(tmp_path / "images", {"train": 3, "bus": 3}))
    assert list(result["splits"]["valid"]["classes"]) == ["bus", "train"]


@pytest.mark.parametrize(
    ("counts", "words"),
    [
        ({"red": 0}, "holds no images"),
        ({".": 3}, "none is in a class folder"),
        ({"train": 3, "test": 3}, "none is in a class folder"),
        (
            {"train/red": 3, "train/blue": 3, "extra": 2},
            "mixes split folders (train) with other folders of images (extra)",
        ),
        ({"photos/red": 3, "photos/blue": 3}, "ernie-ft convert"),
        ({"train/red": 3, "train/blue": 3, "val/green": 1}, "it has images in valid, but none in train"),
    ],
)
def test_layouts_that_cannot_be_right_are_refused(tmp_path, counts, words):
    assert words in refused(convert, make_classes(tmp_path / "images", counts))
    assert not Path("data").exists()


def test_empty_classes_are_refused_by_name_or_skipped(images):
    (images / "void").mkdir()
    assert '"void"' in refused(convert, images)
    (images / "broken").mkdir()
    (images / "broken" / "a.jpg").write_bytes(b"")
    result = convert(images, skip_empty_classes=True)
    assert [one["label"] for one in result["classes"]] == ["blue", "green", "red"]
    assert warned(result, "broken, void")
    (images / "void").rmdir()
    assert 'The class "broken"' in refused(convert, images)
    assert convert(images, skip_empty_classes=True)["skipped"] == [
        {"path": "broken/a.jpg", "reason": "empty file (0 bytes)"}
    ]


def test_a_class_of_one_image_goes_to_train(images):
    result = convert(make_classes(images, {"gold": 1}), test_fraction=0.2)
    assert result["splits"]["train"]["classes"]["gold"] == 1
    assert warned(result, "one image", "gold")


def test_every_file_is_accounted_for(images):
    for name in (
        "red/._0.jpg",
        ".DS_Store",
        "red/Thumbs.db",
        "__MACOSX/red/0.jpg",
        "red/@eaDir/0.jpg/x.jpg",
        "notes.doc",
    ):
        (images / name).parent.mkdir(parents=True, exist_ok=True)
        (images / name).write_bytes(b"clutter")
    for name in ("red/no suffix", "red/[a] train.Jpg", "red/deeper/1.png", "loose.jpg"):
        put_picture(images / name)
    (images / "blue" / "bad.jpg").write_bytes(b"<html>")
    result = convert(images)
    kept = set().union(*ids_by_split().values())
    assert {"red/no suffix", "red/[a] train.Jpg", "red/deeper/1.png"} <= kept
    assert [one["path"] for one in result["skipped"]] == ["blue/bad.jpg", "loose.jpg"]
    assert result["ignored"] == 6
    assert len(kept) + 2 + 6 == len(snapshot(images))
    assert warned(result, "subfolders of red")


def test_too_many_skipped_files_are_refused(images):
    for number in range(3):
        (images / "red" / f"bad{number}.jpg").write_bytes(b"junk")
    message = refused(convert, images)
    assert "3 of 39" in message and "red/bad2.jpg" in message and "--max-skipped 8%" in message
    assert len(convert(images, max_skipped="8%")["skipped"]) == 3


@pytest.mark.parametrize(("side", "expected"), [(None, (384, 256)), (100, (150, 100)), ("original", (900, 600))])
def test_large_photos_are_shrunk_once(images, side, expected):
    put_picture(images / "red" / "large.jpg", size=(900, 600))
    convert(images, image_size=side, valid_fraction=0)
    assert {sample.pictures()[0].size for sample in open_split("train").samples} == {expected, (48, 40)}


def test_original_size_is_still_turned_upright(images):
    tags = Image.Exif()
    tags[0x0112] = 8
    Image.new("RGB", (900, 600)).save(images / "red" / "turned.jpg", exif=tags)
    convert(images, image_size="original", valid_fraction=0)
    import datasets

    assert datasets.Dataset.from_file("data/arrow/train-00000-of-00001.arrow")[-1]["image"].size == (600, 900)


def test_templates_give_one_caption_each(images):
    convert(images, template=["{}", "这是{}，{0}"])
    assert open_split("train").samples[0].captions == ("blue", "这是blue，{0}")


def test_all_wrong_settings_are_reported_together(tmp_path):
    message = refused(
        convert, "nowhere", template="照片", image_size="big", valid_fraction=0.6, test_fraction=0.5, wokers=2
    )
    for words in ("5 problems", "nowhere does not exist", '"照片" has no {}', '"big"', "leave nothing", "--workers?"):
        assert words in message


def test_added_files_move_nothing(images):
    convert(images, valid_fraction=0.2, test_fraction=0.2)
    before = ids_by_split()
    convert(make_classes(images, {"red": 18, "gold": 5}, start=100), valid_fraction=0.2, test_fraction=0.2)
    after = ids_by_split()
    assert all(before[name] < after[name] for name in before)
    assert sum(name.startswith("red/") for name in after["valid"]) == 6


def test_threads_do_not_change_the_result(images):
    convert(images, "serial", workers=0)
    convert(images, "parallel", workers=4)
    assert snapshot("serial") == snapshot("parallel")


def test_large_splits_span_shards_and_none_is_empty(images, monkeypatch):
    monkeypatch.setattr(shard_writer, "SHARD_BYTES", 4000)
    convert(images)
    shards = json.loads(Path("data/arrow/manifest.json").read_text(encoding="utf-8"))["splits"]["train"]["shards"]
    assert len(shards) > 3 and all(shard["rows"] for shard in shards)
    assert shards[1]["file"] == f"train-00001-of-{len(shards):05d}.arrow"
    assert all(one.image_bytes() == (images / one.image_id).read_bytes() for one in open_split("train").samples)


def test_the_output_may_lie_in_the_source(images, monkeypatch):
    monkeypatch.chdir(images)
    assert convert(".") == convert(".")
    assert "is the source itself" in refused(convert, ".", images)


@posix_only
def test_links_are_followed_but_not_in_circles(images, tmp_path):
    (images / "gold").symlink_to(make_classes(tmp_path / "elsewhere", {"gold": 4}) / "gold")
    (images / "red" / "up").symlink_to(images)
    (images / "red" / "gone.jpg").symlink_to("nothing")
    result = convert(images, valid_fraction=0)
    assert result["splits"]["train"]["classes"] == {"blue": 12, "gold": 4, "green": 12, "red": 12}
    assert result["skipped"] == [{"path": "red/gone.jpg", "reason": "a broken link"}]
    assert warned(result, "red/up")


@linux_only
def test_names_in_gbk_bytes_are_read_as_chinese(images):
    put_picture(images / os.fsdecode("苹果".encode("gbk")) / os.fsdecode("照片.jpg".encode("gbk")))
    convert(images)
    assert "苹果/照片.jpg" in ids_by_split()["train"]


def test_another_fraction_warns_that_earlier_models_have_seen_the_new_test_photos(images):
    convert(images)
    assert not warned(convert(images), "Earlier models")
    assert warned(convert(images, test_fraction=0.25), "test now holds", "Earlier models have seen")


def test_new_photos_in_the_held_out_splits_draw_no_such_warning(images):
    convert(images, test_fraction=0.25)
    assert not warned(convert(make_classes(images, {"red": 12}, start=100), test_fraction=0.25), "Earlier models")


def test_a_photo_with_unreadable_exif_is_kept_and_listed(images):
    shutil.copy(INPUTS / "images/junk_exif.jpg", images / "red")
    assert convert(images)["skipped"] == []
    findings = Path("data/arrow/findings.csv").read_text(encoding="utf-8-sig")
    assert "unreadable metadata,red/junk_exif.jpg" in findings and "EXIF" in findings


def test_the_fit_is_recorded(images):
    convert(images, fit="pad")
    assert json.loads(Path("data/arrow/manifest.json").read_bytes())["fit"] == "pad"


def test_many_empty_classes_are_summed_up(images):
    make_classes(images, dict.fromkeys((f"void {number}" for number in range(300)), 0))
    message = refused(convert, images)
    assert message.startswith("11 problems") and "and 240 more" in message
