from pathlib import Path

import numpy as np
import pytest

from ernie_vil_ft import convert, load, train
from ernie_vil_ft.core.prompts import ClassPrompts
from ernie_vil_ft.core.vectors import l2_normalize
from ernie_vil_ft.data.split import Sample, Split
from ernie_vil_ft.heads.pooler import fit_discriminant
from ernie_vil_ft.model.storage import build_tiny
from ernie_vil_ft.tasks.discriminant import (
    LabelledVectors,
    discriminant,
    fit_class_vectors,
    shrunk_covariance,
)

CLASSES = 6
SIZE = 64
MEANS = np.random.default_rng(0).normal(size=(CLASSES, SIZE)) * 0.35
WORDS = "猫狗鱼鸟树花山河车船红黄蓝绿大小天地日月水火土木金石风雨云雪"


def photos(each, seed):
    """The classes differ a little in every direction, and the photos of a class differ a lot in a few."""
    labels = np.repeat(np.arange(CLASSES), each)
    noise = np.random.default_rng(seed).normal(size=(len(labels), SIZE)) * np.geomspace(4, 0.3, SIZE)
    return LabelledVectors(l2_normalize(MEANS[labels] + noise + 2), labels, np.arange(len(labels)))


NEW = photos(200, seed=99)
CLUELESS = l2_normalize(np.random.default_rng(1).normal(size=(CLASSES, SIZE)))


def accuracy(weights):
    return np.mean((NEW.vectors @ weights.T).argmax(axis=1) == NEW.labels)


def test_the_shrinkage_is_that_of_scikit_learn():
    covariance = pytest.importorskip("sklearn.covariance")
    deviations = photos(10, seed=0).vectors - NEW.vectors.mean(axis=0)
    expected, _ = covariance.ledoit_wolf(deviations, assume_centered=True)
    np.testing.assert_allclose(shrunk_covariance(deviations), expected, atol=1e-10)


def test_it_beats_the_nearest_class_mean():
    images = photos(30, seed=0)
    means = l2_normalize(images.vectors.reshape(CLASSES, 30, SIZE).mean(axis=1))
    assert accuracy(fit_class_vectors(images, CLUELESS, 30).vectors) > accuracy(means) + 0.2


def test_the_unit_vectors_rank_as_the_discriminant_does():
    images = photos(30, seed=0)
    vectors = fit_class_vectors(images, CLUELESS, 30).vectors
    expected = (NEW.vectors @ discriminant(images, CLASSES).T).argmax(axis=1)
    assert ((NEW.vectors @ vectors.T).argmax(axis=1) == expected).all()


def test_what_all_texts_share_no_longer_decides_a_search():
    def spread(mean_text):
        return (NEW.vectors @ mean_text).std()

    base = l2_normalize(CLUELESS + 5 * l2_normalize(np.random.default_rng(2).normal(size=SIZE)))
    fitted = fit_class_vectors(photos(30, seed=0), base, 30)
    assert spread(fitted.mean_text) < spread(base.mean(axis=0)) / 3
    assert (NEW.vectors @ fitted.mean_text).mean() == pytest.approx((NEW.vectors @ base.T).mean(), abs=0.01)


def test_a_base_model_that_few_photos_cannot_better_is_left_alone():
    good = fit_class_vectors(photos(200, seed=1), CLUELESS, 30)
    assert fit_class_vectors(photos(3, seed=0), good.vectors, good.scale) is None


def test_a_middling_base_model_and_few_photos_are_better_than_either():
    middling = fit_class_vectors(photos(10, seed=1), CLUELESS, 30)
    few = photos(10, seed=0)
    together = accuracy(fit_class_vectors(few, middling.vectors, middling.scale).vectors)
    assert together > max(accuracy(middling.vectors), accuracy(fit_class_vectors(few, CLUELESS, 30).vectors))


def test_a_class_with_one_photo_or_none_does_no_harm():
    images = photos(30, seed=0)
    vectors = fit_class_vectors(images.select(np.arange(4 * 30 + 1)), CLUELESS, 30).vectors
    answers = (NEW.vectors @ vectors.T).argmax(axis=1)
    assert np.isfinite(vectors).all() and np.mean((answers == NEW.labels)[NEW.labels < 4]) > 0.8


def test_the_pooler_gives_every_prompt_of_a_class_its_vector():
    templates = ("{}", "一{}")
    classes = tuple(ClassPrompts.from_templates(word, word, templates) for word in WORDS[:CLASSES])
    images = photos(30, seed=0)
    samples = [
        Sample(str(row), str(row), WORDS[label], (), Path(), None, row) for row, label in enumerate(images.labels)
    ]
    encoder = build_tiny([WORDS + "一"], 8, seed=0)
    expected = fit_class_vectors(images, encoder.embed_classes(classes), encoder.logit_scale)
    split = Split("train", Path(), samples, classes, templates)
    fit_discriminant(encoder, split, images.pictures, images.vectors, seed=0)
    for known, vector in zip(classes, expected.vectors):
        assert encoder.embed_texts(known.prompts) @ vector == pytest.approx(1, abs=1e-4)


def test_tuning_does_not_undo_it_where_no_validation_split_could_tell(stranger, images):
    convert(images, "all", valid_fraction=0)
    train(model=stranger, data_root="all")
    assert load().evaluate("data")["accuracy"] == 1
