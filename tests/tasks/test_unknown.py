from pathlib import Path

import numpy as np
import pytest
from sklearn.kernel_ridge import KernelRidge

from ernie_vil_ft.core.vectors import l2_normalize
from ernie_vil_ft.formats.trust_file import TRUST, Trust, nothing_seen, read_trust, write_trust
from ernie_vil_ft.tasks import unknown as module
from ernie_vil_ft.tasks.unknown import NO_CLASS, balanced_sample, familiarity, fit_profile
from support import refused


def photos(count, classes, seed, embed_dim=48):
    """Unit vectors of one domain, scattered around a mean for each of `classes`."""
    means = np.random.default_rng(0).normal(size=(max(classes) + 2, embed_dim))
    random = np.random.default_rng(seed)
    labels = random.choice(classes, count)
    vectors = 1.5 * means[0] + means[labels + 1] + 0.5 * random.normal(size=(count, embed_dim))
    return l2_normalize(vectors.astype(np.float32)), labels


def flagged(profile, vectors):
    return np.mean(familiarity(profile, vectors) < 0)


@pytest.mark.parametrize("held_out", [0, 8, 200])
@pytest.mark.parametrize("classes", [1, 2, 10])
def test_unrelated_photos_are_flagged_and_real_ones_are_not(classes, held_out):
    images, labels = photos(300, range(classes), seed=1)
    if classes == 1:
        labels[:] = NO_CLASS
    profile = fit_profile(images, labels, photos(held_out, range(classes), seed=2)[0])
    unrelated = l2_normalize(np.random.default_rng(3).normal(size=(500, 48)).astype(np.float32))
    assert flagged(profile, unrelated) >= 0.95
    assert flagged(profile, photos(2000, range(classes), seed=4)[0]) <= 0.05


def test_a_new_class_of_the_same_domain_is_flagged():
    profile = fit_profile(*photos(300, range(8), seed=1), photos(200, range(8), seed=2)[0])
    assert flagged(profile, photos(500, [8, 9], seed=3)[0]) >= 0.95


def test_the_class_score_is_that_of_scikit_learns_kernel_ridge():
    images, labels = photos(300, range(5), seed=1)
    queries = photos(20, range(7), seed=2)[0]
    profile = fit_profile(images, labels, queries)
    plain = KernelRidge(alpha=0.03, kernel="rbf", gamma=profile.gamma / 2).fit(images, np.eye(5)[labels])
    np.testing.assert_allclose(
        module._raw_scores(profile, queries)[:, 0], plain.predict(queries).max(axis=1), atol=0.01
    )


def test_what_is_stored_stays_small_and_reads_back():
    images, labels = photos(3000, range(512), seed=1, embed_dim=768)
    profile = fit_profile(images, labels, images[:100])
    write_trust(Path(), Trust(nothing_seen(is_complete=True), profile=profile))
    assert Path(TRUST).stat().st_size < 3.6 * 2**20
    np.testing.assert_array_equal(familiarity(read_trust(Path()).profile, images[:9]), familiarity(profile, images[:9]))


def test_a_damaged_trust_file_is_refused():
    write_trust(Path(), Trust(nothing_seen(is_complete=True)))
    Path(TRUST).write_bytes(Path(TRUST).read_bytes()[:-30])
    assert "trust.npz is damaged" in refused(read_trust, Path())


def test_a_balanced_sample_keeps_small_classes_whole():
    classes = np.array([0] * 100 + [1] * 3 + [2] * 50)
    assert np.bincount(classes[balanced_sample(classes, 23)]).tolist() == [10, 3, 10]
