"""What a run fits and records about its final weights."""

import numpy as np
import pytest

from ernie_vil_ft import convert, load, train
from ernie_vil_ft.evaluation.seen import trained_on
from ernie_vil_ft.formats.trust_file import read_trust
from runs import changed_weights, trainer_for
from support import convert_photo_by_photo, make_classes, open_split, warned


def test_the_temperature_is_fitted_last_and_the_reported_scores_are_the_saved_models(trained):
    data, model, result = trained
    assert changed_weights(model, model / f"checkpoint-{result['kept_step']}") == {"temperature"}
    for split, reported in (("valid", result["after"]), ("test", result["test"]["after"])):
        found = load(model).evaluate(data, split)
        assert found["calibration_error"] == pytest.approx(reported["calibration_error"], abs=1e-6)


def test_a_model_and_its_checkpoints_remember_their_ancestors_images(stranger, tmp_path):
    convert(
        make_classes(tmp_path / "later", {"red": 4, "green": 4, "blue": 4}, start=50), "later-data", valid_fraction=0
    )
    train(model=stranger, data_root="later-data", max_steps=1, save_steps=1)
    for folder in ("output", "output/checkpoint-1"):
        seen = read_trust(tmp_path / folder).seen
        assert trained_on(seen, open_split("train")).all() and trained_on(seen, open_split("train", "later-data")).all()
        assert not trained_on(seen, open_split("valid")).any()


def test_held_out_images_that_the_base_was_trained_on_do_not_count_in_the_verdict(stranger, images, tmp_path):
    convert_photo_by_photo(images, "resplit", valid_fraction=0.5)
    seen = trained_on(read_trust(tmp_path / stranger).seen, open_split("valid", "resplit"))
    unbroken = train(model=stranger, data_root="resplit", max_steps=2, save_steps=1)
    assert 0 < seen.sum() < 18 and warned(unbroken, f"trained on {seen.sum()} of the 18 images")
    assert unbroken["verdict"]["samples"] == 18 - seen.sum()
    assert train(resume="output/checkpoint-1", output_dir="resumed")["verdict"] == unbroken["verdict"]


def test_vectors_from_cached_activations_are_those_of_the_whole_tower(data, monkeypatch):
    from ernie_vil_ft.core.observer import Observer
    from ernie_vil_ft.inference.encoding import embed_samples

    monkeypatch.setenv("ERNIE_FT_CACHE", "cache")
    dataset = trainer_for(with_activation_cache=True, image_blocks=1, augment="none", patch_dropout=0.5).train_dataset
    expected = embed_samples(dataset.encoder, dataset.split.samples, "", Observer())
    np.testing.assert_allclose(dataset.cheap_vectors([5, 2]), expected[[5, 2]], atol=1e-5)
