"""Whether a photo is like those that a model was trained on.

Two scores are taken, and each has a threshold:

- The highest output of a kernel ridge regression from training photos to their classes. It is near 1 within a class,
  and falls both between classes and away from the data, so it finds a new class among similar ones.
- The cosine to the nearest training photo. It finds unrelated photos, and needs no classes.
"""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ernie_vil_ft.core.vectors import Vectors
from ernie_vil_ft.formats.trust_file import TrainingProfile

NO_CLASS = -1
# These two bound the profile at 3.5 MiB for vectors of width 768. With more classes, only the cosine is used.
MAX_PHOTOS = 1024
_MAX_CLASSES = 512
# The RBF kernel falls to exp(-_SHARPNESS) at the median distance between training photos.
_SHARPNESS = 2
_RIDGE = 0.03
# Below this, distances are the rounding of float16.
_MIN_DISTANCE = 0.01
# The cosine is the worse judge of close cases. With this weight, it only counts near its threshold and below.
_COSINE_WEIGHT = 4
# For each score, in standard deviations. Out-of-fold scores need them: training photos often have near copies.
_MARGINS = np.array([1.0, 0.5], np.float32)
# The thresholds are set so that, 9 times in 10, they flag at most 5% of real photos.
_MAX_FLAGGED = 0.05
_RISK = 0.1
_FOLDS = 5
_MIN_SPREAD = 1e-4


def fit_profile(images: Vectors, classes: NDArray[Any], held_out: Vectors) -> TrainingProfile:
    """Summarize two or more training images, and set the thresholds on `held_out` ones.

    `classes` holds each image's class index, or NO_CLASS. Where few are held out, out-of-fold scores make up the rest.
    """
    profile = _summarize(images, classes)
    held_out_scores = _raw_scores(profile, held_out)
    if _tolerance_rank(len(held_out)) >= 2:
        thresholds, spreads = _thresholds(held_out_scores)
        return replace(profile, thresholds=thresholds, spreads=spreads)

    thresholds, spreads = _thresholds(np.concatenate([held_out_scores, _out_of_fold_scores(images, classes)]))
    if len(held_out):
        thresholds = np.minimum(thresholds, held_out_scores.min(axis=0))
    return replace(profile, thresholds=thresholds - _MARGINS * spreads, spreads=spreads)


def familiarity(profile: TrainingProfile, images: Vectors) -> NDArray[np.float32]:
    """How far each image lies above the nearer threshold, in standard deviations. Below 0 is unknown."""
    by_class, by_photo = ((_raw_scores(profile, images) - profile.thresholds) / profile.spreads).T
    if not profile.coefficients.size:
        return by_photo
    return np.minimum(by_class, _COSINE_WEIGHT * by_photo)


def _thresholds(scores: NDArray[np.float32]) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """For both scores of real photos: the threshold, and the standard deviation."""
    spreads = np.maximum(scores.std(axis=0), _MIN_SPREAD)
    ascending = np.sort(scores, axis=0)
    # Each may flag half of the real photos that can be spared.
    rank = max(1, _tolerance_rank(len(scores)) // 2)
    return ascending[rank - 1], spreads


def _summarize(images: Vectors, classes: NDArray[Any]) -> TrainingProfile:
    rows = balanced_sample(classes, MAX_PHOTOS)
    photos = images[rows].astype(np.float16)
    distances = 1 - photos.astype(np.float32) @ photos.astype(np.float32).T
    gamma = _SHARPNESS / max(float(np.median(distances)), _MIN_DISTANCE)

    labels = np.unique(classes[classes != NO_CLASS])
    coefficients = np.zeros((len(rows), 0))
    if 2 <= len(labels) <= _MAX_CLASSES:
        kernel = np.exp(-gamma * distances.astype(np.float64)) + _RIDGE * np.eye(len(rows))
        is_labelled = classes[rows] != NO_CLASS
        targets = classes[rows][is_labelled, None] == labels
        coefficients = np.zeros((len(rows), len(labels)))
        coefficients[is_labelled] = np.linalg.solve(kernel[np.ix_(is_labelled, is_labelled)], targets.astype(float))
    return TrainingProfile(
        photos=photos,
        gamma=gamma,
        coefficients=coefficients.astype(np.float32),
        thresholds=np.zeros(2, np.float32),
        spreads=np.ones(2, np.float32),
    )


def balanced_sample(classes: NDArray[Any], limit: int) -> NDArray[Any]:
    """Up to `limit` rows, in order: random ones from each class in turn, so that small classes stay whole."""
    shuffled = np.random.default_rng(0).permutation(len(classes))
    by_class = shuffled[np.argsort(classes[shuffled], kind="stable")]
    sorted_classes = classes[by_class]
    turns = np.arange(len(classes)) - np.searchsorted(sorted_classes, sorted_classes)
    return np.sort(by_class[np.argsort(turns, kind="stable")[:limit]])


def _raw_scores(profile: TrainingProfile, images: Vectors) -> NDArray[np.float32]:
    """A row for each image: its highest class score, and its cosine to the nearest training photo."""
    cosines = images @ profile.photos.astype(np.float32).T
    class_scores = np.exp(profile.gamma * (cosines - 1)) @ profile.coefficients
    return np.stack([class_scores.max(axis=1, initial=0), cosines.max(axis=1)], axis=1)


def _out_of_fold_scores(images: Vectors, classes: NDArray[Any]) -> NDArray[np.float32]:
    folds = np.empty(len(images), int)
    folds[np.argsort(classes, kind="stable")] = np.arange(len(images)) % _FOLDS
    scores = np.empty((len(images), 2), np.float32)
    for fold in np.unique(folds):
        is_held_out = folds == fold
        profile = _summarize(images[~is_held_out], classes[~is_held_out])
        scores[is_held_out] = _raw_scores(profile, images[is_held_out])
    return scores


def _tolerance_rank(count: int) -> int:
    """The highest rank among `count` scores that makes a safe threshold, or 0 if even the lowest does not.

    The k-th lowest flags too many real photos when fewer than k of the scores lie in the lowest 5%: a binomial tail.
    """
    rank = 0
    tail = 0.0
    while rank < count:
        ways = math.lgamma(count + 1) - math.lgamma(rank + 1) - math.lgamma(count - rank + 1)
        tail += math.exp(ways + rank * math.log(_MAX_FLAGGED) + (count - rank) * math.log(1 - _MAX_FLAGGED))
        if tail > _RISK:
            break
        rank += 1
    return rank
