"""tests/formats holds what released versions wrote. Add to it, and never change what is there."""

import json
import shutil
from pathlib import Path

import pytest

from ernie_vil_ft import audit, convert, inspect, load, train
from ernie_vil_ft.formats.manifest import AppliedCorrection, Manifest
from support import FORMATS, INPUTS, command, ids_by_split, open_split, put_picture, reasons, refused

DATASET = FORMATS / "data-set-v2"
MODEL = FORMATS / "model-v1-padded"


def test_shards_version_1():
    summary = command("inspect", FORMATS / "data-set-v1")
    assert [split["samples"] for split in summary["splits"].values()] == [5, 2, 2]
    photo, *_, clip = open_split("train", FORMATS / "data-set-v1").samples
    assert (photo.image_id, photo.label, photo.captions) == ("red/0.png", "红", ("一张红的照片",))
    assert (clip.label, clip.captions, [frame.size for frame in clip.pictures()]) == (
        None,
        ("条纹", "数字"),
        [(12, 8)] * 2,
    )


@pytest.mark.parametrize("name", ["model-v1", "export-v1-onnx", "export-v1-paddle"])
def test_models_and_exports_version_1(name):
    model = load(FORMATS / name)
    best = model.predict(INPUTS / "images" / "exif6.png")["predictions"][0]["top"][0]
    assert (best["label"], best["score"]) == ("红", pytest.approx(0.5092430, abs=1e-5))
    best = command("search", "蓝", "--index", FORMATS / "index-v1", "--model", FORMATS / name)["results"][0]
    assert (best["path"], best["score"]) == ("exif6.png", pytest.approx(0.6527442, abs=1e-5))


def test_index_version_1_is_updated():
    shutil.copytree(FORMATS / "index-v1", "index")
    result = command("embed", INPUTS / "images" / "exif6.png", "--model", FORMATS / "model-v1")
    # The sample's picture is not at its stored path, so this is where it has moved.
    assert (result["rows"], result["encoded"]) == (3, 0)
    best = command("search", "蓝", "--model", FORMATS / "model-v1")["results"][0]
    assert best["path"] == str(INPUTS / "images" / "exif6.png")


def test_the_report_of_a_version_1_run_is_rebuilt():
    shutil.copytree(FORMATS / "model-v1", "output")
    assert command("report")["verdict"]["change"] == -0.5
    assert "data:image/jpeg" in Path("output/report.html").read_text(encoding="utf-8")


def test_checkpoint_version_1_resumes():
    shutil.copytree(FORMATS / "model-v1" / "checkpoint-3", "output/checkpoint-3")
    unbroken = json.loads(Path(FORMATS, "model-v1", "results.json").read_text(encoding="utf-8"))["history"]
    resumed = train(resume=True, data_root=FORMATS / "data-set-v1")["history"]
    assert [entry["loss"] for entry in resumed] == pytest.approx([entry["loss"] for entry in unbroken], abs=1e-3)


def test_dataset_version_2():
    summary = inspect(DATASET)
    assert [split["samples"] for split in summary["splits"].values()] == [11, 12]
    assert reasons(summary)["红/empty.png"] == "empty file (0 bytes)"
    assert open_split("train", DATASET).fit == "pad"
    corrections = Manifest.read(DATASET / "manifest.json").corrections
    assert corrections == (AppliedCorrection("红/0.png", "keep", None), AppliedCorrection("蓝/4.png", "drop", None))


def test_a_padded_model_with_trust_file_version_1():
    samples = open_split("train", DATASET).samples + open_split("valid", DATASET).samples
    blue = next(sample.image_bytes() for sample in samples if sample.image_id == "蓝/1.png")
    known, other = load(MODEL).predict([blue, INPUTS / "images" / "exif6.png"], min_precision=0.7)["predictions"]
    assert (known["top"][0]["label"], known["top"][0]["score"]) == ("蓝", pytest.approx(0.8870956, abs=1e-4))
    assert (known["unknown"], known["accepted"]) == (False, True)
    assert (other["unknown"], other["accepted"]) == (True, False)


def test_that_model_knows_its_training_images():
    assert command("eval", "--model", MODEL, "--data", DATASET, "--split", "train")["seen_in_training"] == 11


def test_audit_version_1_is_replaced_only_while_it_is_unedited():
    for name in ("untouched", "edited"):
        shutil.copytree(FORMATS / "audit-v1", name)
    Path("edited/audit.csv").write_text("notes")
    assert audit(DATASET, model=MODEL, output="untouched")["samples"] == 23
    assert "audit.csv" in refused(audit, DATASET, model=MODEL, output="edited")


def test_dataset_version_1_with_corrections():
    folder = FORMATS / "data-set-v1-corrected"
    assert sum(split["samples"] for split in inspect(folder)["splits"].values()) == 7
    assert open_split("train", folder).fit == "crop"
    assert Manifest.read(folder / "manifest.json").corrections[1] == AppliedCorrection("红/1.png", "relabel", "蓝")


def test_the_corrections_that_the_audit_page_saved():
    for label, colour in (("红", "red"), ("蓝", "blue")):
        for number in range(4):
            put_picture(f"photos/{label}/{number}.png", colour)
    result = convert("photos", corrections=FORMATS / "corrections-v1" / "corrections.csv")
    assert result["corrected"] == {"relabelled": 1, "dropped": 1}
    assert not any("蓝/0.png" in ids for ids in ids_by_split().values())


@pytest.mark.parametrize("name", ["run-v1", "blend-v1", "export-v2-onnx", "export-v2-paddle"])
def test_a_run_and_what_was_made_of_it(name):
    import paddle

    if name == "export-v2-paddle" and paddle.__version__.startswith("2."):
        pytest.skip("Paddle 2.6 cannot run a graph that Paddle 3 wrote")
    (answer,) = load(FORMATS / name).predict(INPUTS / "images" / "exif6.png", min_precision=0.7)["predictions"]
    assert (answer["top"][0]["label"], answer["top"][0]["score"]) == ("蓝", pytest.approx(0.777496, abs=1e-4))
    assert (answer["familiarity"], answer["accepted"]) == (pytest.approx(-2.455, abs=0.01), False)


def test_a_blend_is_replaced_by_the_list_of_files_in_its_record():
    shutil.copytree(FORMATS / "blend-v1", "blended")
    result = command("blend", "--model", FORMATS / "run-v1", "--base", MODEL, "--ratio", 0.25)
    assert result["ratio"] == json.loads(Path("blended/blend.json").read_bytes())["ratio"] == 0.25


def test_a_checkpoint_with_a_list_of_seen_images_resumes():
    shutil.copytree(FORMATS / "run-v1" / "checkpoint-2", "output/checkpoint-2")
    unbroken = json.loads(Path(FORMATS, "run-v1", "results.json").read_bytes())["history"]
    resumed = train(resume=True, data_root=DATASET)["history"]
    assert [entry["loss"] for entry in resumed] == pytest.approx([entry["loss"] for entry in unbroken], abs=1e-3)


def test_a_resolved_recipe_repeats_its_run():
    shutil.copytree(MODEL, "base")
    shutil.copytree(DATASET, "data")
    shutil.copy(FORMATS / "run-v1" / "recipe.resolved.yaml", ".")
    first = json.loads(Path(FORMATS, "run-v1", "results.json").read_bytes())["history"]
    again = train(config="recipe.resolved.yaml")["history"]
    assert [entry["loss"] for entry in again] == pytest.approx([entry["loss"] for entry in first], abs=1e-3)


def test_dataset_version_3():
    classes = open_split("train", FORMATS / "data-set-v3")
    assert (len(classes), len(set(classes.groups)), classes.fit) == (26, 26, "auto")
    assert inspect(FORMATS / "data-set-v3-tags")["task"] == "tags"
    assert set(map(frozenset, open_split("train", FORMATS / "data-set-v3-tags").tags)) == set(
        map(frozenset, ["红", "蓝", "红蓝"])
    )


@pytest.mark.parametrize("name", ["update-v2", "export-v3-onnx"])
def test_an_update_with_head_version_1_and_trust_version_2(name):
    (answer,) = load(FORMATS / name).predict(INPUTS / "images" / "exif6.png")["predictions"]
    assert [entry["label"] for entry in answer["top"]] == ["蓝", "绿", "红"]
    assert answer["top"][0]["score"] == pytest.approx(0.597524, abs=1e-4)
    assert answer["familiarity"] == pytest.approx(-75.73, abs=0.1)


def test_that_update_is_updated_in_place():
    shutil.copytree(FORMATS / "update-v2", "updated")
    assert command("update", "--model", "updated", "--remove", "绿")["classes"] == ["红", "蓝"]


@pytest.mark.parametrize("name", ["published-v2-tags", "export-v3-tags"])
def test_a_head_of_tags(name):
    (answer,) = load(FORMATS / name).predict(INPUTS / "images" / "exif6.png")["predictions"]
    scores = {tag["label"]: tag["score"] for tag in answer["tags"]}
    assert scores == pytest.approx({"蓝": 0.943184, "红": 0.754871}, abs=1e-4)
