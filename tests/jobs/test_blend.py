import shutil
from pathlib import Path

import numpy as np
import pytest

from ernie_vil_ft import convert, load, train
from ernie_vil_ft.core.errors import Diagnostics
from ernie_vil_ft.core.observer import Observer
from ernie_vil_ft.formats.model_folder import open_model_folder
from ernie_vil_ft.formats.trust_file import read_trust
from ernie_vil_ft.inference.encoding import embed_samples
from ernie_vil_ft.inference.model import load_model
from ernie_vil_ft.jobs.blend import run_blend
from ernie_vil_ft.tasks.calibration import fit_logit_scale
from runs import changed, encoder_of, weights
from support import command, command_refused, edit_json, open_split, snapshot, warned, write_text


@pytest.fixture
def data(images):
    """With enough validation images to calibrate on."""
    convert(images, valid_fraction=0.34)


@pytest.fixture
def tuned(stranger):
    train(model=stranger, tune="full", max_steps=2, save_strategy="no")


@pytest.mark.parametrize("ratio", [0, 0.3, 1])
def test_a_blend_is_the_weighted_mean(tuned, ratio, monkeypatch):
    monkeypatch.chdir("images")
    result = command("blend", "--model", "../output", "--ratio", ratio)
    base, end, mixed = map(weights, ["../stranger", "../output", "blended"])
    for name, value in mixed.items():
        np.testing.assert_allclose(value, base[name] + ratio * (end[name] - base[name]), atol=1e-6)
    assert (result["ratio"], result["scores"]) == (ratio, [])
    assert load("blended").classes == ["blue", "green", "red"]


def test_validation_chooses_the_ratio_and_general_data_is_only_scored(tuned, trained):
    result = command("blend", "--general", trained[0])
    scores = {row["ratio"]: row["validation"]["score"] for row in result["scores"]}
    assert len(scores) == 11 and 0 < result["ratio"] == min(ratio for ratio in scores if scores[ratio] == 1)
    assert scores[0] == load("stranger").evaluate()["accuracy"] and load("blended").evaluate()["accuracy"] == 1
    assert result["scores"][-1]["general"]["score"] == load().evaluate(trained[0])["accuracy"]
    command("blend", "--ratio", 1)
    assert changed("output", "blended") == set()


def test_what_cannot_be_blended_is_refused_and_nothing_is_lost(tuned, trained):
    shutil.copytree("stranger", "third")
    before = snapshot(".")
    assert "differ in model size, vocabulary" in command_refused("blend", "--base", trained[1])
    assert "--base DIR" in command_refused("blend", "--model", "stranger")
    assert "--ratio 2 is not allowed" in command_refused("blend", "--ratio", 2)
    assert "must not choose" in command_refused("blend", "--data", next(trained[0].glob("test-*")))
    for folder in ("output", "stranger", "third"):
        assert "would overwrite" in command_refused("blend", "-o", folder)
    assert snapshot(".") == before


def replace_base(**settings):
    """Put another model where the base was, and return where the base has gone."""
    train(output_dir="other", max_steps=2, save_strategy="no", **settings)
    Path("stranger").rename("moved")
    Path("other").rename("stranger")
    return "moved"


def as_the_release_recorded():
    edit_json(Path("output/ernie_ft.json"), lambda content: content.pop("base_fingerprint"))


@pytest.mark.any_stack
def test_a_base_that_was_replaced_is_an_error_whose_fix_works(tuned):
    moved = replace_base(model="stranger", tune="full")
    assert "no longer holds the model" in command_refused("blend", "--ratio", 0.5)
    assert not warned(command("blend", "--ratio", 0.5, "--base", moved), "tuned from")


@pytest.mark.any_stack
def test_a_named_relative_is_blended_with_a_warning(tuned):
    replace_base(model="stranger", tune="full")
    assert warned(command("blend", "--ratio", 0.5, "--base", "stranger"), "not the model that it was tuned from")


@pytest.mark.any_stack
def test_an_unrelated_base_is_an_error_even_if_named(tuned):
    replace_base(model="tiny", seed=4)
    assert "unrelated" in command_refused("blend", "--ratio", 0.5, "--base", "stranger")


@pytest.mark.any_stack
def test_a_run_of_the_release_blends_with_a_warning(tuned):
    as_the_release_recorded()
    assert warned(command("blend", "--ratio", 0.5), "no fingerprint of its base")


@pytest.mark.parametrize("settings", [{"tune": "text"}, {"tune": "lora"}, {"tune": "full", "text_blocks": 1}])
@pytest.mark.any_stack
def test_the_frozen_weights_of_a_run_of_the_release_show_a_replaced_base(stranger, settings):
    train(model=stranger, max_steps=1, save_strategy="no", **settings)
    as_the_release_recorded()
    assert command("blend", "--ratio", 0.5)["ratio"] == 0.5
    replace_base(model="stranger", tune="full", load_best_model_at_end=False)
    assert "no longer holds the model" in command_refused("blend", "--ratio", 0.5)


@pytest.mark.any_stack
def test_a_blend_keeps_the_fit_of_the_tuned_model(tuned):
    edit_json(Path("output/preprocessor_config.json"), lambda content: content.update(ernie_ft_fit="pad"))
    command("blend", "--ratio", 0.5)
    assert open_model_folder(Path("blended")).images.fit == "pad"


@pytest.mark.any_stack
def test_a_blend_of_the_release_is_replaced(tuned):
    command("blend", "--ratio", 0.5)
    edit_json(Path("blended/blend.json"), lambda content: content.pop("files"))
    Path("blended/trust.npz").unlink()
    Path("blended/head.npz").unlink()
    command("blend", "--ratio", 1)
    assert changed("output", "blended") == set()


@pytest.mark.parametrize("names", [["blend.json"], ["vocab.txt"], ["blend.json", "config.json"]])
@pytest.mark.any_stack
def test_files_that_no_blend_recorded_are_not_overwritten(tuned, names):
    for name in names:
        write_text(f"blended/{name}", "{}")
    before = snapshot("blended")
    assert "overwrit" in command_refused("blend", "--ratio", 0.5)
    assert snapshot("blended") == before


def test_blending_leaves_an_opened_model_as_it_was(tuned):
    model = load_model("output", Observer())
    before = model.encoder(Diagnostics()).embed_texts(["red"])
    run_blend(model, Path("blended"), ratios=[0])
    np.testing.assert_array_equal(model.encoder(Diagnostics()).embed_texts(["red"]), before)


def test_a_blend_is_calibrated_on_the_dataset_that_it_was_trained_on(tuned):
    result = command("blend", "--ratio", 0.5)
    assert not warned(result, "not calibrated")
    encoder = encoder_of("blended")
    split = open_split("valid")
    cosines = embed_samples(encoder, split.samples, "", Observer()) @ encoder.embed_classes(split.classes).T
    labels = [image_class.label for image_class in split.classes]
    truth = np.array([labels.index(sample.label) for sample in split.samples])
    assert encoder.logit_scale == pytest.approx(fit_logit_scale(cosines, truth), rel=1e-3)
    assert read_trust(Path("blended")).profile is not None


@pytest.mark.parametrize(("tune", "keeps_profile"), [("text", True), ("full", False)])
@pytest.mark.any_stack
def test_without_its_dataset_a_blend_keeps_what_still_holds(stranger, tune, keeps_profile):
    train(model=stranger, tune=tune, max_steps=2, save_strategy="no", load_best_model_at_end=False)
    Path("data").rename("moved")
    assert warned(command("blend", "--ratio", 0.5), "not calibrated", "--data")
    trust = read_trust(Path("blended"))
    assert trust.answers is None
    assert (trust.profile is not None) == keeps_profile
    np.testing.assert_array_equal(trust.seen.training, read_trust(Path("output")).seen.training)
    assert not warned(command("blend", "--ratio", 0.5, "--data", "moved"), "not calibrated")
