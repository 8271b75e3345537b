from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from ernie_vil_ft.core.vectors import l2_normalize
from ernie_vil_ft.formats.trust_file import TRUST, Trust, nothing_seen, read_trust, write_trust
from ernie_vil_ft.tasks.classifier import familiarity, profile_scores
from ernie_vil_ft.tasks.cross_validation import LabelledVectors, cross_validate
from ernie_vil_ft.tasks.discriminant import covariance_of
from support import refused

pytestmark = pytest.mark.any_stack


def photos(count, classes, seed, embed_dim=48, burst=1):
    """Unit vectors of one domain, scattered around a mean for each of `classes`, in bursts of near copies."""
    means = np.random.default_rng(0).normal(size=(max(classes) + 2, embed_dim))
    random = np.random.default_rng(seed)
    labels = random.choice(classes, count)
    scenes = 1.5 * means[0] + means[labels + 1] + 0.5 * random.normal(size=(count, embed_dim))
    vectors = np.repeat(scenes, burst, axis=0) + 0.05 * random.normal(size=(count * burst, embed_dim))
    groups = np.repeat(np.arange(count), burst)
    return LabelledVectors(l2_normalize(vectors.astype(np.float32)), labels[groups], groups, np.ones(len(groups), bool))


def profile_of(images):
    class_count = images.labels.max() + 1
    return cross_validate(images, class_count).profile(images.statistics(class_count))


def flagged(profile, vectors):
    return np.mean(familiarity(profile, vectors) < 0)


@pytest.mark.parametrize(("count", "burst"), [(300, 1), (40, 8)])
@pytest.mark.parametrize("classes", [1, 2, 10])
def test_unrelated_photos_are_flagged_and_real_ones_are_not(classes, count, burst):
    profile = profile_of(photos(count, range(classes), seed=1, burst=burst))
    unrelated = l2_normalize(np.random.default_rng(3).normal(size=(500, 48)).astype(np.float32))
    assert flagged(profile, unrelated) >= 0.95
    assert flagged(profile, photos(2000, range(classes), seed=4).vectors) <= 0.05


def test_a_new_class_of_the_same_domain_is_flagged():
    profile = profile_of(photos(300, range(8), seed=1))
    assert flagged(profile, photos(500, [8, 9], seed=3).vectors) >= 0.95


def test_the_distance_is_that_of_scipy():
    from scipy.spatial.distance import cdist

    images = photos(300, range(5), seed=1)
    queries = photos(20, range(7), seed=2).vectors
    statistics = images.statistics(5)
    plain = cdist(queries, statistics.means, "mahalanobis", VI=np.linalg.inv(covariance_of(statistics, 0.5)))
    np.testing.assert_allclose(-profile_scores(profile_of(images), queries)[:, 1], plain.min(axis=1), rtol=1e-3)


def test_what_is_stored_does_not_grow_with_the_photos_and_reads_back():
    sizes = set()
    for count in (100, 1000):
        images = photos(count, range(4), seed=1)
        profile = profile_of(images)
        write_trust(Path(), Trust(nothing_seen(is_complete=True), profile=profile))
        sizes.add(Path(TRUST).stat().st_size)
    assert len(sizes) == 1
    np.testing.assert_array_equal(
        familiarity(read_trust(Path()).profile, images.vectors), familiarity(profile, images.vectors)
    )


def test_a_trust_file_that_is_cut_short_is_refused():
    write_trust(Path(), Trust(nothing_seen(is_complete=True)))
    Path(TRUST).write_bytes(Path(TRUST).read_bytes()[:-30])
    assert "trust.npz is damaged" in refused(read_trust, Path())


@pytest.mark.parametrize(
    "damage", [{"thresholds": np.full(2, np.nan)}, {"spreads": np.zeros(2)}, {"center": np.zeros(3)}, {"offsets": "a"}]
)
def test_a_profile_that_makes_no_sense_is_refused(damage):
    profile = replace(profile_of(photos(30, range(2), seed=1)), **damage)
    write_trust(Path(), Trust(nothing_seen(is_complete=True), profile=profile))
    assert "trust.npz is damaged" in refused(read_trust, Path())
