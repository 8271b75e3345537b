from dataclasses import replace

import numpy as np
import pytest

from ernie_vil_ft.core.prompts import ClassPrompts
from ernie_vil_ft.core.vectors import l2_normalize
from ernie_vil_ft.formats.head_file import Head, Mixture
from ernie_vil_ft.heads.pooler import put_head_into, sparing_other_labels
from ernie_vil_ft.model.storage import build_tiny
from ernie_vil_ft.tasks.cross_validation import LabelledVectors, choose_weights, cross_validate
from ernie_vil_ft.tasks.discriminant import class_vectors, combined, covariance_of, discriminant, statistics_of

CLASSES = 6
SIZE = 64
MEANS = np.random.default_rng(0).normal(size=(CLASSES, SIZE)) * 0.35
WORDS = "猫狗鱼鸟树花山河车船红黄蓝绿大小天地日月水火土木金石风雨云雪"


def photos(each, seed):
    """The classes differ a little in every direction, and the photos of a class differ a lot in a few."""
    labels = np.repeat(np.arange(CLASSES), each)
    noise = np.random.default_rng(seed).normal(size=(len(labels), SIZE)) * np.geomspace(4, 0.3, SIZE)
    return LabelledVectors(
        l2_normalize(MEANS[labels] + noise + 2), labels, np.arange(len(labels)), np.ones(len(labels), bool)
    )


NEW = photos(200, seed=99)
CLUELESS = l2_normalize(np.random.default_rng(1).normal(size=(CLASSES, SIZE)))


def mixture_for(images, priors, scale):
    prior_weight, weight = choose_weights(cross_validate(images, CLASSES), priors)
    return Mixture(weight, prior_weight, priors, scale, pooler=None)


def fit_class_vectors(images, priors, scale):
    return class_vectors(images.statistics(CLASSES), mixture_for(images, priors, scale))


def accuracy(weights):
    return np.mean((NEW.vectors @ weights.T).argmax(axis=1) == NEW.labels)


def test_the_shrinkage_is_that_of_scikit_learn():
    covariance = pytest.importorskip("sklearn.covariance")
    deviations = photos(10, seed=0).vectors - NEW.vectors.mean(axis=0)
    expected, _ = covariance.ledoit_wolf(deviations)
    np.testing.assert_allclose(covariance_of(statistics_of(deviations, np.zeros(60, int), 1)), expected, atol=1e-10)


def test_it_beats_the_nearest_class_mean():
    images = photos(30, seed=0)
    means = l2_normalize(images.vectors.reshape(CLASSES, 30, SIZE).mean(axis=1))
    assert accuracy(fit_class_vectors(images, CLUELESS, 30).vectors) > accuracy(means) + 0.2


def test_the_unit_vectors_rank_as_the_discriminant_does():
    images = photos(30, seed=0)
    vectors = fit_class_vectors(images, CLUELESS, 30).vectors
    expected = (NEW.vectors @ discriminant(images.statistics(CLASSES)).T).argmax(axis=1)
    assert ((NEW.vectors @ vectors.T).argmax(axis=1) == expected).all()


def test_what_all_texts_share_no_longer_decides_a_search():
    def spread(mean_text):
        return (NEW.vectors @ mean_text).std()

    base = l2_normalize(CLUELESS + 5 * l2_normalize(np.random.default_rng(2).normal(size=SIZE)))
    fitted = fit_class_vectors(photos(30, seed=0), base, 30)
    assert spread(fitted.mean_text) < spread(base.mean(axis=0)) / 3
    assert (NEW.vectors @ fitted.mean_text).mean() == pytest.approx((NEW.vectors @ base.T).mean(), abs=0.01)


def test_statistics_add_up_to_those_of_all_the_vectors():
    images = photos(30, seed=0)
    is_first = np.random.default_rng(0).random(len(images.labels)) < 0.3 * images.labels
    added = combined(images.select(is_first).statistics(CLASSES), images.select(~is_first).statistics(CLASSES))
    whole = images.statistics(CLASSES)
    for name in ("counts", "means", "scatter", "samples"):
        np.testing.assert_allclose(getattr(added, name), getattr(whole, name), atol=1e-12)
    assert added.fourth_powers == pytest.approx(whole.fourth_powers, rel=0.02)


def test_a_group_is_scored_by_a_fit_that_knows_nothing_of_it():
    images = photos(30, seed=0)
    images = replace(images, groups=images.groups // 5)
    is_changed = images.groups == 7
    moved = replace(images, vectors=np.where(is_changed[:, None] & (np.arange(180) != 35)[:, None], 0, images.vectors))
    first, second = (cross_validate(one, CLASSES) for one in (images, moved))
    assert sorted(first.rows) == list(range(180))
    np.testing.assert_allclose(first.logits[first.rows == 35], second.logits[second.rows == 35], atol=1e-5)
    assert not np.allclose(first.logits[first.rows == 0], second.logits[second.rows == 0], atol=1e-3)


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
    encoder = build_tiny([WORDS + "一"], 8, seed=0)
    mixture = mixture_for(images, encoder.embed_classes(classes), encoder.logit_scale)
    head = Head(None, None, images.statistics(CLASSES), replace(mixture, pooler=encoder.network.pooler()), None)
    assert put_head_into(encoder, classes, sparing_other_labels(head, encoder, templates), NEW.vectors) > 0.995
    for known, vector in zip(classes, class_vectors(head.statistics, mixture).vectors):
        assert encoder.embed_texts(known.prompts) @ vector == pytest.approx(1, abs=1e-4)


def test_a_good_base_model_loses_little_to_three_photos_a_class():
    good = fit_class_vectors(photos(30, seed=1), CLUELESS, 30)
    mixed = [accuracy(fit_class_vectors(photos(3, seed), good.vectors, good.scale).vectors) for seed in range(2, 10)]
    assert min(mixed) > accuracy(good.vectors) - 0.02
