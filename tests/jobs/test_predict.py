import csv
import shutil
from itertools import cycle
from pathlib import Path

import pytest
from PIL import Image, ImageOps

from ernie_vil_ft import convert, load, train
from ernie_vil_ft.core.errors import Diagnostics
from ernie_vil_ft.core.prompts import ClassPrompts
from ernie_vil_ft.inference.sorting import class_folders
from support import (
    FORMATS,
    INPUTS,
    SAMPLE_DATA,
    command,
    command_refused,
    convert_photo_by_photo,
    put_picture,
    reasons,
    refused,
    snapshot,
    warned,
    write_text,
)

FISH = SAMPLE_DATA / "小鱼" / "01.png"
# Not grey: tiny knows little but colour, and the drawings have pale backgrounds.
COLOURS = ("purple", "black", "navy", "teal")


@pytest.fixture(scope="module")
def model(trained):
    return load(trained[1])


def test_a_folder_is_predicted_and_a_broken_file_does_not_stop_it(model):
    shutil.copytree(SAMPLE_DATA / "太阳", "photos")
    Path("photos/00.jpg").write_bytes(b"")
    Path("photos/notes.txt").write_text("not a picture")
    result = model.predict(["photos", FISH], top=2)
    assert [one["top"][0]["label"] for one in result["predictions"]] == ["太阳"] * 40 + ["小鱼"]
    assert result["predictions"][0]["path"] == str(Path("photos/01.png"))
    assert len(result["predictions"][0]["top"]) == 2
    assert result["skipped"] == [{"path": str(Path("photos/00.jpg")), "reason": "empty file (0 bytes)"}]
    assert "empty file" in refused(model.predict, "photos/00.jpg")


def test_awkward_files_give_in_predict_what_they_give_in_convert(model):
    for kind in ("images", "videos"):
        shutil.copytree(INPUTS / kind, Path("awkward", kind))
    result = model.predict("awkward")
    converted = convert("awkward", kind="classes", max_skipped=1, valid_fraction=0)
    assert reasons(result) == {f"awkward/{path}": reason for path, reason in reasons(converted).items()}
    assert len(result["predictions"]) == converted["splits"]["train"]["samples"] == 25
    assert warned(result, "cut_index_first.mp4", "damaged")


def test_labels_replace_the_trained_classes(model):
    result = model.predict(FISH, labels="房子，小鱼, 汽车")
    assert model.predict(FISH, labels="房子、小鱼，汽车") == result
    top = result["predictions"][0]["top"]
    assert {one["label"] for one in top} == {"房子", "小鱼", "汽车"}
    assert sum(one["score"] for one in top) == pytest.approx(1)
    assert warned(result, "unknown tokens", "汽车")


def test_mistakes_are_refused_together(model):
    assert refused(model.predict, "nowhere.jpg", labels=["小鱼"], top=0).startswith("3 problems")
    assert "run ernie-ft train first" in refused(load)
    assert "random until it is trained" in refused(load, "tiny")


def test_a_subset_of_the_classes_is_scored_against_all_of_them(model):
    for name, source in (("小鱼", "小鱼"), ("太阳", "房子")):
        shutil.copytree(SAMPLE_DATA / source, Path("photos", name))
    convert("photos", valid_fraction=0)
    scores = model.evaluate(split="train")
    assert (scores["per_class"]["小鱼"]["accuracy"], scores["per_class"]["太阳"]["accuracy"]) == (1, 0)
    assert scores["per_class"]["小鱼"]["precision"] == 1
    assert "has no test split" in refused(model.evaluate, split="test")


def test_the_csv_has_a_row_for_every_file_and_keeps_text_as_text(trained):
    shutil.copy(FISH, "=1+1.png")
    Path("broken.jpg").write_bytes(b"")
    words = ("predict", "=1+1.png", "broken.jpg", "--model", trained[1], "--top", 2)
    (prediction,) = command(*words, "--csv", "out/table.csv")["predictions"]
    cells = []
    for candidate in prediction["top"]:
        cells += [candidate["label"], candidate["name"], str(round(candidate["score"], 6))]
    with Path("out/table.csv").open(encoding="utf-8-sig", newline="") as file:
        assert list(csv.reader(file)) == [
            ["path", "label", "name", "score", "label_2", "name_2", "score_2", "unknown", "familiarity", "error"],
            ["'=1+1.png", *cells, "False", str(round(prediction["familiarity"], 6)), ""],
            ["broken.jpg", *[""] * 8, "empty file (0 bytes)"],
        ]
    assert cells[0] == "小鱼"
    assert "would be overwritten" in command_refused(*words, "--csv", "broken.jpg")


def test_a_label_may_hold_commas(trained):
    result = command("predict", FISH, "--model", trained[1], "--label", "鱼, 小的", "--labels", "太阳,房子")
    assert {candidate["label"] for candidate in result["predictions"][0]["top"]} == {"鱼, 小的", "太阳", "房子"}


def unrelated_photos(count):
    return [put_picture(f"unrelated/{number}.jpg", colour) for number, colour in zip(range(count), cycle(COLOURS))]


def test_unrelated_photos_are_unknown_and_real_ones_are_not():
    # Enough groups to set the thresholds on: with few, they have a margin that tiny cannot spare.
    convert_photo_by_photo(SAMPLE_DATA, valid_fraction=0.5)
    train(model="tiny", num_train_epochs=20)
    mirrored = [ImageOps.mirror(Image.open(path)) for path in SAMPLE_DATA.glob("*/*.png")]
    real = load().predict(mirrored)["predictions"]
    unrelated = load().predict(unrelated_photos(20))["predictions"]
    assert sum(prediction["unknown"] for prediction in real) <= 0.05 * len(real)
    assert sum(prediction["unknown"] for prediction in unrelated) >= 0.95 * len(unrelated)
    assert all((prediction["familiarity"] < 0) == prediction["unknown"] for prediction in real + unrelated)


def test_a_precision_that_validation_supports_accepts_familiar_photos(model):
    result = model.predict([SAMPLE_DATA / "小鱼", *unrelated_photos(1)], min_precision=0.8)
    *fish, unrelated = result["predictions"]
    assert not unrelated["accepted"] and any(prediction["accepted"] for prediction in fish)
    for prediction in fish:
        assert prediction["accepted"] == (prediction["top"][0]["score"] >= result["threshold"])


def test_a_precision_that_validation_cannot_support_accepts_nothing(model):
    result = model.predict(FISH, min_precision=0.95)
    assert result["threshold"] is None and result["predictions"][0]["accepted"] is False
    assert warned(result, "cannot be promised", "16 groups of held-out images", "at most 0.85", "52 or more")


def test_a_precision_needs_a_share_and_the_trained_classes(model):
    assert "between 0 and 1" in refused(model.predict, FISH, min_precision=95)
    assert "other labels" in refused(model.predict, FISH, labels=["小鱼", "太阳"], min_precision=0.8)


def test_a_released_model_predicts_and_says_what_it_lacks():
    released = load(FORMATS / "model-v1")
    result = released.predict(FISH)
    assert result["predictions"][0]["unknown"] is None and warned(result, "cannot tell which photos are unknown")
    assert "has none stored" in refused(released.predict, FISH, min_precision=0.9)


def test_sorting_copies_each_photo_once_and_replaces_nothing(model):
    for name in ("小鱼", "太阳"):
        shutil.copytree(SAMPLE_DATA / name, Path("new", name), ignore=shutil.ignore_patterns("[1-4]*"))
    unrelated_photos(1)
    write_text("sorted/小鱼/01.png", "mine")
    sources = snapshot("new")
    result = model.predict(["new", "unrelated"], sort_into="sorted")
    assert sum(result["sorted"]["copied"].values()) == 19 and result["sorted"]["copied"]["_unknown"] == 1
    assert Path("sorted/小鱼/01.png").read_text() == "mine"
    assert Path("sorted/小鱼/01-2.png").read_bytes() == FISH.read_bytes()
    assert snapshot("new") == sources

    Path("sorted/_unknown/0.jpg").rename("sorted/太阳/moved.jpg")
    checked = snapshot("sorted")
    again = model.predict(["new", "unrelated"], sort_into="sorted")["sorted"]
    assert (again["copied"], again["already_there"]) == ({}, 19) and snapshot("sorted") == checked


def test_photos_that_are_not_accepted_are_sorted_apart(model):
    assert model.predict(FISH, min_precision=0.95, sort_into="sorted")["sorted"]["copied"] == {"_unsure": 1}


@pytest.mark.parametrize(
    ("label", "folder"), [("../up", "_._up"), ("a:b", "a_b"), ("con", "con_"), ("etc.", "etc_"), ("苹果", "苹果")]
)
def test_a_label_becomes_a_folder_name_that_every_system_takes(label, folder):
    assert class_folders([ClassPrompts(label, label, ())], Diagnostics()) == {label: folder}


def test_labels_that_would_share_a_folder_are_refused(model):
    assert "into one folder" in refused(model.predict, FISH, labels=["Cat", "cat"], sort_into="sorted")


def test_int8_gives_the_answers_of_float32(model, trained):
    pytest.importorskip("onnxruntime")
    photos = sorted(SAMPLE_DATA.glob("*/0[1-3].png"))
    quantized = load(trained[1], precision="int8")
    cosines = (quantized.encode_images(photos) * model.encode_images(photos)).sum(axis=1)
    assert 0.98 < cosines.min() < 1 - 1e-7
    assert quantized.evaluate(trained[0])["accuracy"] == model.evaluate(trained[0])["accuracy"]
