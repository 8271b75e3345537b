from pathlib import Path

import numpy as np
import pytest

from ernie_vil_ft import train
from ernie_vil_ft.core.vectors import l2_normalize
from ernie_vil_ft.data.split import Sample, Split
from ernie_vil_ft.model.storage import build_tiny
from ernie_vil_ft.tasks.captions import retrieval_scores
from ernie_vil_ft.training.warm_start.ridge_fit import regress_pooler
from runs import changed_weights
from support import encoded, picture, warned, write_upstream

WORDS = "猫狗鱼鸟树花山河车船红黄蓝绿大小"


def world(count):
    """Captions of three words each. A picture is the sum of their looks, with noise and a large common part."""
    random = np.random.default_rng(0)
    looks, common = random.normal(size=(len(WORDS), 64)) * np.geomspace(3, 0.3, 64), random.normal(size=64) * 4
    things = [random.choice(len(WORDS), 3, replace=False) for _ in range(count)]
    images = l2_normalize(
        np.array([looks[own].sum(axis=0) + common + random.normal(size=64) for own in things], np.float32)
    )
    captions = [tuple("".join(WORDS[word] for word in random.permutation(own)) for _ in range(2)) for own in things]
    return images, [Sample(str(row), str(row), None, own, Path(), None, row) for row, own in enumerate(captions)]


def split_of(samples):
    return Split("train", Path(), samples, (), ())


def recall(images, samples, texts_of):
    split = split_of(samples)
    answers = [[split.captions.index(text) for text in own] for own in split.true_captions]
    return retrieval_scores(images, l2_normalize(texts_of(split.captions)), answers)[0]["mean_recall"]


def test_on_new_pictures_it_beats_a_plain_ridge_regression():
    (images, samples), encoder = world(400), build_tiny([WORDS], 8, seed=0)
    features = encoder.embed_texts([text for sample in samples[:250] for text in sample.captions])
    mean, targets = features.mean(axis=0), np.repeat(images[:250], 2, axis=0)
    moments, plain = (features - mean).T @ (features - mean), []
    for penalty in (0.01, 0.1, 1):
        weight = np.linalg.solve(moments + penalty * moments.trace() / 64 * np.eye(64), (features - mean).T @ targets)
        for offset in (0, targets.mean(axis=0)):
            predicted = lambda texts: (encoder.embed_texts(texts) - mean) @ weight + offset  # noqa: B023, E731
            plain.append(recall(images[250:], samples[250:], predicted))
    regress_pooler(encoder, split_of(samples[:250]), images[:250], seed=0)
    assert recall(images[250:], samples[250:], encoder.embed_texts) > max(plain) > 0.2


def test_a_pooler_that_it_cannot_better_is_left_alone():
    samples, encoder = world(120)[1], build_tiny([WORDS], 8, seed=0)
    samples = [sample._replace(captions=sample.captions[:1]) for sample in samples]
    texts = [sample.captions[0] for sample in samples]
    before, scale = encoder.embed_texts(texts), encoder.logit_scale
    regress_pooler(encoder, split_of(samples), before, seed=0)
    assert encoder.embed_texts(texts) == pytest.approx(before, abs=1e-6) and encoder.logit_scale == scale


def test_where_tuning_only_harms_it_the_fit_alone_is_kept():
    colours = {"red": "红", "green": "绿", "blue": "蓝", "yellow": "黄", "white": "白", "black": "黑"}
    rows = [
        (encoded(picture(name, n)), f"{word} {n}", f"{name}{n}") for n in range(24) for name, word in colours.items()
    ]
    write_upstream(Path("data/train.arrow"), rows[:120])
    write_upstream(Path("data/valid.arrow"), rows[120:])
    train(model="tiny", max_steps=1, learning_rate=1e-9, output_dir="base")
    result = train(model="base", learning_rate=1, max_steps=4)
    assert (result["kept"], result["verdict"]["outcome"]) == ("fit", "better") and not warned(result, "worse")
    fitted = {"text_model.pooler.dense.weight", "text_model.pooler.dense.bias", "temperature"}
    assert changed_weights("base", "output") == fitted
