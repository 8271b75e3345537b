from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import average_precision_score, f1_score

from ernie_vil_ft.auditing.wrong_tags import doubt_tags
from ernie_vil_ft.core.prompts import ClassPrompts
from ernie_vil_ft.core.vectors import l2_normalize
from ernie_vil_ft.tasks.tag_fit import TaggedVectors, fit_tags
from ernie_vil_ft.tasks.tags import TAGS, tagger_with

pytestmark = pytest.mark.any_stack

SHARES = np.array([0.5, 0.3, 0.1, 0.05])
CLASSES = [ClassPrompts(name, name, (name,)) for name in "abcd"]


def photos(count, seed, noise=0.5):
    random = np.random.default_rng(seed)
    truth = random.random((count, len(SHARES))) < SHARES
    vectors = 1 + noise * random.standard_normal((count, 16))
    vectors[:, : len(SHARES)] += truth
    every_row = np.ones(count, bool)
    return TaggedVectors(l2_normalize(vectors.astype(np.float32)), truth, np.arange(count), every_row, every_row)


def scored(tagger, images):
    return TAGS.score(tagger, images.vectors, [np.flatnonzero(row).tolist() or [len(row)] for row in images.truth])


@pytest.fixture(scope="module")
def tagger():
    return tagger_with(fit_tags(photos(600, 0)).head, CLASSES)


def test_the_scores_are_scikit_learns_also_with_ties_and_untagged_photos(tagger):
    new = photos(300, 1)
    new.vectors[100:200] = new.vectors[:100]
    outcome = scored(tagger, new)
    logits = tagger.logits(new.vectors)
    given = tagger.chosen(tagger.probabilities(logits))
    assert len(outcome.rows) == 300 and not new.truth.any(axis=1).all()
    assert outcome.scores["mean_average_precision"] == pytest.approx(average_precision_score(new.truth, logits))
    assert outcome.scores["micro_f1"] == pytest.approx(f1_score(new.truth, given, average="micro"))
    assert outcome.scores["macro_f1"] == pytest.approx(f1_score(new.truth, given, average="macro"))


def test_probabilities_hold_on_new_photos_and_thresholds_are_near_the_best(tagger):
    new = photos(5000, 2)
    scores = scored(tagger, new).scores
    probabilities = tagger.probabilities(tagger.logits(new.vectors))
    best = max(f1_score(new.truth, probabilities >= level, average="micro") for level in np.linspace(0.1, 0.9, 17))
    assert scores["calibration_error"] < 0.02 and scores["micro_f1"] > best - 0.01 > 0.7


def test_the_head_gives_the_logits_of_photos_that_only_test():
    images = photos(200, 3)
    images = replace(images, trains=np.arange(200) < 150, tests=np.arange(200) >= 150)
    fit = fit_tags(images, texts=np.eye(4, 16, dtype=np.float32))
    assert np.abs(fit.head.vectors).max() > 0.1
    assert tagger_with(fit.head, CLASSES).logits(images.vectors[fit.rows]) == pytest.approx(fit.logits, abs=1e-3)


def bursts_with_random_tags(seed):
    random = np.random.default_rng(seed)
    groups = np.repeat(np.arange(40), 5)
    vectors = random.standard_normal((40, 64))[groups] + 0.05 * random.standard_normal((200, 64))
    truth = (random.random((40, 4)) < 0.4)[groups]
    every_row = np.ones(200, bool)
    return TaggedVectors(l2_normalize(vectors.astype(np.float32)), truth, groups, every_row, every_row)


def test_bursts_with_random_tags_are_not_told_a_score_from_memory():
    draws = list(map(bursts_with_random_tags, range(4)))
    told = [average_precision_score(bursts.truth, fit_tags(bursts).logits) for bursts in draws]
    assert np.mean(told) < 0.48  # Random scores get 0.43.
    assert average_precision_score(draws[0].truth, fit_tags(replace(draws[0], groups=np.arange(200))).logits) > 0.95


def test_the_head_holds_no_photos_vector(tagger):
    distances = np.linalg.norm((photos(600, 0).vectors @ tagger.head.whitening)[:, None] - tagger.head.anchors, axis=2)
    assert distances.min() > 0.1


def test_the_audit_finds_flipped_tags_and_few_others():
    images = photos(600, 4, noise=0.15)
    marks = images.truth.copy()
    flipped = np.random.default_rng(0).choice(600, 20, replace=False)
    marks[flipped, np.arange(20) % 2] ^= True

    def names(row):
        return ["abcd"[tag] for tag in np.flatnonzero(row)]

    doubts = doubt_tags(images.vectors, list(map(names, marks)))
    mended = [row for row in flipped if row in doubts and doubts[row][0] == names(images.truth[row])]
    assert len(mended) >= 14 and len(set(doubts) - set(flipped)) <= 3
