"""What an export holds about the data, and what it must not."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from ernie_vil_ft import convert, load, train
from support import FORMATS, SAMPLE_DATA, codes_of, command, make_classes, put_picture, write_text

PHOTOS = [*sorted(SAMPLE_DATA.glob("*/0[12].png")), Path("unrelated.jpg")]


@pytest.fixture(autouse=True)
def unrelated_photo(in_empty_folder):
    put_picture(PHOTOS[-1], "navy")


def answers(model):
    predictions = load(model).predict(PHOTOS, min_precision=0.5)["predictions"]
    return [(answer["top"][0]["label"], answer["unknown"], answer["accepted"]) for answer in predictions]


def rows_in(folder, width):
    """Every stored row that could be a vector."""
    rows = [np.zeros((1, width))]
    for path in Path(folder).glob("*.np[yz]"):
        stored = np.load(path)
        arrays = [stored] if path.suffix == ".npy" else [stored[name] for name in stored.files]
        rows += [array.reshape(-1, width) for array in arrays if array.shape[-1:] == (width,)]
    return np.concatenate(rows)


@pytest.fixture(scope="module")
def secret_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("secret-place")
    photos = make_classes(folder / "photos", {"red": 12, "blue": 12})
    put_picture(photos / "green" / "secret-name.jpg", "green")
    convert(photos, folder / "data")
    train(model="tiny", tune="text", data_root=folder / "data", output_dir=folder / "base")
    train(model=folder / "base", data_root=folder / "data", output_dir=folder / "model", max_steps=1)
    return folder


@pytest.mark.parametrize("kind", ["model", "onnx"])
def test_no_name_path_or_single_photos_vector_leaves(secret_run, kind):
    model = load(secret_run / "model")
    model.export(format=kind)
    for path in Path("export").iterdir():
        assert b"secret" not in path.read_bytes() and b"data:image" not in path.read_bytes(), path
    vectors = model.encode_images(sorted(secret_run.glob("photos/*/*")))
    gaps = np.abs(vectors[:, None] - rows_in("export", vectors.shape[1])).max(axis=2)
    assert gaps.min() > 2e-3
    assert np.load("export/trust.npz")["seen.signatures"].size == 0
    assert "64-bit hash of each training file" in Path("export/README.md").read_text(encoding="utf-8")


@pytest.mark.any_stack
def test_the_photos_that_version_1_stored_do_not_leave_either():
    sample = FORMATS / "run-v1"
    load(sample).export(format="onnx")
    assert "profile.photos" in np.load(sample / "trust.npz").files
    assert not [name for name in np.load("export/trust.npz").files if name.startswith("profile.")]
    assert load("export").predict(PHOTOS[-1])["predictions"][0]["unknown"] is not None


def test_a_published_model_is_stock_and_answers_as_its_source(trained):
    from paddlenlp.transformers import ErnieViLModel

    assert command("export", "--model", trained[1], "--format", "model")["format"] == "model"
    assert answers("export") == answers(trained[1])
    assert {unknown for _, unknown, _ in answers("export")} == {True, False}
    assert ErnieViLModel.from_pretrained("export").temperature.item() > 0


@pytest.mark.any_stack
def test_publishing_again_keeps_an_edited_readme_and_replaces_another_format(trained):
    model = load(trained[1])
    model.export(format="onnx")
    model.export(format="model")
    assert not list(Path("export").glob("*.onnx"))
    write_text("export/README.md", "My model card")
    model.export(format="model")
    assert Path("export/README.md").read_text(encoding="utf-8") == "My model card"
    assert codes_of(model.export, shutil.copytree(trained[1], "run"), "model") == ["export-over-model"]


@pytest.mark.any_stack
def test_the_script_gives_unknown_and_accepted_and_notices_damage(trained):
    load(trained[1]).export(format="onnx")
    words = [sys.executable, "export/predict.py", *map(str, PHOTOS), "--min-precision", "0.5"]
    lines = map(json.loads, subprocess.check_output(words).splitlines())
    expected = answers(trained[1])
    assert [(line["label"], line["unknown"], line["accepted"]) for line in lines] == expected
    assert {accepted for _, _, accepted in expected} == {True, False}
    with Path("export/image_tower.onnx").open("r+b") as tower:
        tower.seek(20_000)
        tower.write(bytes(64))
    done = subprocess.run(words, capture_output=True)
    assert done.returncode == 2 and b"is damaged" in done.stderr
