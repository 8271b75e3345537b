"""The score that a run tells is the one that new photos get."""

import shutil
from pathlib import Path

import pytest
from PIL import Image

from ernie_vil_ft import convert, load, train
from ernie_vil_ft.data import look_alike
from support import INPUTS, command, make_bursts, make_classes, warned

SOURCES = INPUTS / "sources"
pytestmark = pytest.mark.any_stack


def fit(**settings):
    return train(model="tiny", tune="text", overwrite_output_dir=True, **settings)


def ungrouped(monkeypatch):
    monkeypatch.setattr(look_alike, "_blocks", lambda looks, rows: [])


@pytest.fixture
def bursts():
    """The classes are arbitrary, so a new burst is answered rightly half of the time."""
    return make_bursts(Path("photos"), bursts=12, length=8)


def test_bursts_of_arbitrary_classes_are_told_to_be_guesswork(bursts):
    convert(bursts, duplicates="exact")
    result = fit()
    verdict = result["verdict"]
    assert (verdict["method"], verdict["samples"], verdict["groups"]) == ("cross-validation", 192, 24)
    assert verdict["after"] == result["after"]["accuracy"] < 0.7
    assert "new camera" in verdict["text"]
    assert load().predict(bursts, min_precision=0.9)["threshold"] is None


def test_without_the_grouping_they_would_be_told_to_be_learned(bursts, monkeypatch):
    ungrouped(monkeypatch)
    convert(bursts, duplicates="exact")
    assert fit()["verdict"]["after"] > 0.8


def test_a_dataset_with_no_groups_gets_them_as_it_trains(bursts, monkeypatch):
    monkeypatch.setattr("ernie_vil_ft.conversion.pipeline.group_rows", lambda rows, *_, **__: rows)
    convert(bursts, valid_fraction=0)
    assert fit()["verdict"]["after"] < 0.7


def test_every_photo_trains_unless_a_validation_split_was_asked_for(images):
    convert(images)
    assert fit()["plan"]["samples"] == 36
    scores = load().evaluate()
    assert scores["unseen"] is None and warned(scores, "trained on all", "On held-out photos")
    held_out = convert(images, valid_fraction=0.3)["splits"]["valid"]["samples"]
    result = fit()
    assert (result["plan"]["samples"], result["verdict"]["method"]) == (36 - held_out, "held-out-groups")


def test_mirrored_and_turned_copies_do_not_flatter():
    convert(SOURCES / "augmented-copies" / "photos")
    told = fit()["verdict"]["after"]
    assert abs(told - 0.5) < 0.15


def test_the_verdict_names_a_class_that_is_never_found():
    make_classes(Path("photos"), {"train/red": 12, "train/blue": 12, "train/green": 12, "test/red": 8, "test/blue": 8})
    shutil.copytree(make_classes(Path("other"), {"red": 2}, start=50) / "red", "photos/test/green")
    convert("photos")
    verdict = fit()["verdict"]
    assert verdict["never_found"] == verdict["weak_classes"] == ["green"]
    assert "never finds these classes: green" in verdict["text"] and "got better." not in verdict["text"]
    assert "never finds these classes: green" in Path("output/report.html").read_text(encoding="utf-8")


def save_again(path, target):
    Path(target).parent.mkdir(parents=True, exist_ok=True)
    with Image.open(path) as photo:
        photo.resize((96, 80)).save(target, quality=60)


def test_copies_across_a_sources_own_splits_count_in_no_score():
    counts = {f"{split}/{label}": 8 for split in ("train", "valid", "test") for label in ("red", "blue")}
    make_classes(Path("photos"), counts)
    for split in ("valid", "test"):
        save_again("photos/train/red/0.jpg", f"photos/{split}/red/copy.jpg")
    convert("photos")
    result = fit()
    counted = [result["before"], result["after"], *result["test"].values(), result["verdict"]]
    assert [scores["samples"] for scores in counted] == [16] * 5


def test_a_training_photo_that_was_saved_again_counts_as_seen(images):
    convert(images)
    fit()
    make_classes(Path("fresh"), {"red": 3, "blue": 3}, start=100)
    save_again(images / "red" / "0.jpg", "fresh/red/again.jpg")
    scores = command("eval", "--data", "fresh")
    assert (scores["samples"], scores["seen_in_training"]) == (6, 1)


@pytest.mark.parametrize("source", ["edge-of-ordinary-photo/photos", "wide-pictures"])
def test_the_whole_picture_is_taken_where_the_crop_drops_the_class(source):
    convert(SOURCES / source, test_fraction=0.3)
    result = fit()
    assert (result["fit"], result["verdict"]["after"]) == ("pad", 1)
    assert load().evaluate(split="test")["accuracy"] == 1


def test_the_crop_stays_where_it_loses_nothing(caplog):
    caplog.set_level("INFO", "ernie_vil_ft")
    for path in make_classes(Path("photos"), {"red": 12, "blue": 12}).glob("*/*"):
        Image.open(path).resize((96, 54)).save(path)
    convert("photos")
    assert fit()["fit"] == "crop" and "a square from the middle" in caplog.text


def test_a_crop_that_was_asked_for_stays():
    convert(SOURCES / "wide-pictures", fit="crop")
    assert fit()["fit"] == "crop"


@pytest.mark.parametrize("valid_fraction", [None, 0.25])
def test_photos_that_the_base_model_was_trained_on_give_no_verdict(images, valid_fraction):
    convert(images)
    fit()
    convert(images, valid_fraction=valid_fraction)
    assert train(model="output", output_dir="again")["verdict"] is None


def test_they_do_not_choose_the_ratio_of_a_blend_either(stranger, images):
    convert(images, "pooled")
    train(model=stranger, data_root="pooled", max_steps=0)
    (problem,) = command("blend", "--data", "pooled", status=2)["problems"]
    assert problem["code"] == "blend-ratio-from-memory"
