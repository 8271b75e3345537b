import shutil

import numpy as np
import paddle
import pytest
from paddlenlp.trainer import TrainingArguments

from ernie_vil_ft import convert, load, train
from ernie_vil_ft.core.observer import Observer
from ernie_vil_ft.data.batching import Batching
from ernie_vil_ft.inference.evaluate import embed_samples
from ernie_vil_ft.media.preprocess import centre_crop, normalise
from ernie_vil_ft.model.encoder import unit
from ernie_vil_ft.model.tiny import build_tiny
from ernie_vil_ft.training import batches
from ernie_vil_ft.training.trainer import ErnieViLTrainer
from support import INPUTS, open_split

CLIPS = ("control.mp4", "three_frames.mp4", "rotate_90cw.mp4", "editlist_trim.mp4")


@pytest.fixture
def mixed(images):
    (images / "bars").mkdir()
    for name in CLIPS:
        shutil.copy(INPUTS / "videos" / name, images / "bars")
    convert(images, frames=4, valid_fraction=0.25, duplicates="exact")
    return images


def test_a_clip_is_the_mean_of_its_frames_in_training_and_in_scoring(mixed, monkeypatch):
    split = open_split("train")
    samples, encoder = split.samples[:5], build_tiny(split.captions, 16, seed=0)
    assert {sample.frame_count for sample in samples} >= {1, 4}
    assert samples[0].image_bytes() == samples[0].stored_frames()[0]

    def centred(frames, settings, _=None):
        return [centre_crop(frame, settings) for frame in frames]

    def stock_mean(sample):
        pixels = normalise(np.stack(centred(sample.pictures(), encoder.images)), encoder.images)
        return unit(encoder.network.get_image_features(paddle.to_tensor(pixels)).numpy()).mean(axis=0)

    expected = unit(np.stack(list(map(stock_mean, samples))))
    np.testing.assert_allclose(embed_samples(encoder, samples, "", Observer()), expected, atol=1e-5)

    monkeypatch.setattr(batches, "random_crops", centred)
    data = batches.TrainingSet(split, Batching(len(split), 5), encoder)
    trainer = ErnieViLTrainer(encoder.network, args=TrainingArguments("out", report_to="none"), train_dataset=data)
    batch = {name: paddle.to_tensor(one) for name, one in data.batch(list(range(5)), np.random.default_rng(0)).items()}
    _, (images, _) = trainer.compute_loss(encoder.network, batch, return_outputs=True)
    np.testing.assert_allclose(unit(images.numpy()), expected, atol=1e-5)


@pytest.mark.parametrize("tune", ["text", "full"])
def test_photos_and_clips_train_together_and_predict_as_they_score(mixed, tune):
    assert train(model="tiny", tune=tune, num_train_epochs=15)["after"]["accuracy"] == 1
    model, clip = load(), open_split("valid").samples[0]
    encoder = model._encoder
    logits = (
        encoder.logit_scale * embed_samples(encoder, [clip], "", Observer()) @ encoder.embed_classes(model._trained).T
    )
    best = model.predict(mixed / clip.image_id)["predictions"][0]["top"][0]
    assert best["label"] == clip.label == "bars"
    assert best["score"] == pytest.approx(np.exp(logits).max() / np.exp(logits).sum(), abs=1e-5)
