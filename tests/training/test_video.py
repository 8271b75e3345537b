import shutil
from dataclasses import replace

import numpy as np
import paddle
import pytest

from ernie_vil_ft import convert, load, train
from ernie_vil_ft.core.observer import Observer
from ernie_vil_ft.core.vectors import l2_normalize
from ernie_vil_ft.data.sampler import BatchSampler
from ernie_vil_ft.inference.encoding import embed_samples
from ernie_vil_ft.media.preprocess import center_crop, normalize
from ernie_vil_ft.model.storage import build_tiny
from ernie_vil_ft.training.dataloader import TrainingSet
from runs import encoder_of
from support import INPUTS, make_classes, open_split

CLIPS = {"train": ("control.mp4", "three_frames.mp4", "rotate_90cw.mp4"), "valid": ("editlist_trim.mp4",)}


@pytest.fixture
def mixed(tmp_path):
    for (split, names), count in zip(CLIPS.items(), (9, 3)):
        make_classes(tmp_path / "mixed" / split, {"red": count, "green": count, "blue": count, "bars": 0})
        for name in names:
            shutil.copy(INPUTS / "videos" / name, tmp_path / "mixed" / split / "bars")
    convert("mixed", frames=4, duplicates="exact")
    return tmp_path / "mixed"


def test_a_clip_is_the_mean_of_its_frames_in_training_and_in_scoring(mixed):
    split = open_split("train")
    samples, encoder = split.samples[:5], build_tiny(split.captions, 16, seed=0)
    assert {sample.frame_count for sample in samples} >= {1, 4}
    assert samples[0].image_bytes() == samples[0].stored_frames()[0]

    def stock_mean(sample):
        pixels = normalize(
            np.stack([center_crop(frame, encoder.images) for frame in sample.pictures()]), encoder.images
        )
        return l2_normalize(encoder.network.stock.get_image_features(paddle.to_tensor(pixels)).numpy()).mean(axis=0)

    expected = l2_normalize(np.stack(list(map(stock_mean, samples))))
    np.testing.assert_allclose(embed_samples(encoder, samples, "", Observer()), expected, atol=1e-5)

    data = TrainingSet(replace(split, samples=samples), BatchSampler(5, 5), encoder, augment="none")
    features = encoder.clip_features(next(data.batches(0))["pixel_values"])
    np.testing.assert_allclose(l2_normalize(features.numpy()), expected[data.sampler.epoch(0)[0]], atol=1e-5)


@pytest.mark.parametrize("tune", ["text", "full"])
def test_photos_and_clips_train_together_and_predict_as_they_score(mixed, tune):
    assert train(model="tiny", tune=tune, num_train_epochs=15)["after"]["accuracy"] == 1
    model, clip = load(), open_split("valid").samples[0]
    encoder = encoder_of()
    logits = (
        encoder.logit_scale
        * embed_samples(encoder, [clip], "", Observer())
        @ encoder.embed_classes(open_split("train").classes).T
    )
    best = model.predict(mixed / clip.image_id)["predictions"][0]["top"][0]
    assert best["label"] == clip.label == "bars"
    assert best["score"] == pytest.approx(np.exp(logits).max() / np.exp(logits).sum(), abs=1e-5)
