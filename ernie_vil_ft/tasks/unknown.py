"""Whether a photo is like those that a model was trained on, from the statistics of its classes.

tasks/classifier.py has the two scores. Here they get their thresholds, from photos that were held out.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any, Callable

import numpy as np
from numpy.typing import NDArray

from ernie_vil_ft.core.vectors import Vectors
from ernie_vil_ft.formats.head_file import ClassStatistics
from ernie_vil_ft.formats.trust_file import ClassProfile, PhotoProfile
from ernie_vil_ft.tasks.classifier import familiarity
from ernie_vil_ft.tasks.discriminant import covariance_of, whitening_of

# New photos also vary in ways that the training photos did not, so no direction may count as quite still.
_MIN_SHRINKAGE = 0.5
# For each score, the tail of a normal distribution that is flagged.
# The distance is there for unrelated photos, which lie far beyond the others.
_NORMAL_TAILS = np.array([0.005, 0.0001])
# A tower that was tuned on the photos draws every picture towards some class, so unknown ones lie nearer.
_NORMAL_TAILS_IF_TUNED = np.array([0.02, 0.0001])
# Of the held-out photos, whatever their distribution.
_MAX_FLAGGED_SHARES = (0.05, 0.0001)
_MIN_SPREAD = 1e-4
# Version 1's weight for its second score.
_COSINE_WEIGHT = 4


def profile_of(statistics: ClassStatistics) -> ClassProfile:
    """A profile whose thresholds are yet to be set."""
    means = statistics.means[statistics.counts > 0]
    center = means.mean(axis=0)
    whitening = whitening_of(covariance_of(statistics, _MIN_SHRINKAGE))
    return ClassProfile(
        center=center.astype(np.float32),
        whitening=whitening.astype(np.float32),
        offsets=((means - center) @ whitening).astype(np.float32),
        thresholds=np.zeros(2, np.float32),
        spreads=np.ones(2, np.float32),
    )


def with_thresholds(
    profile: ClassProfile, scores: NDArray[Any], groups: NDArray[Any], is_tuned: bool = False
) -> ClassProfile:
    """Set the thresholds from the `profile_scores` of held-out photos.

    Each is a normal bound, or lower where that would flag too many. Few groups widen the bound as they widen
    Student's at 95%. So far into the tail, Student's own would let every photo pass.
    """
    from scipy.special import ndtri, stdtrit

    count = max(2, len(np.unique(groups)))
    spreads = np.maximum(scores.std(axis=0), _MIN_SPREAD)
    widening = np.sqrt(1 + 1 / count) * stdtrit(count - 1, 0.95) / ndtri(0.95)
    tails = _NORMAL_TAILS_IF_TUNED if is_tuned else _NORMAL_TAILS
    bounds = scores.mean(axis=0) + ndtri(tails) * widening * spreads
    quantiles = [np.quantile(column, share) for column, share in zip(scores.T, _MAX_FLAGGED_SHARES)]
    thresholds = np.minimum(bounds, quantiles)
    if len(profile.offsets) < 2:
        thresholds[0] = -1  # One class has no direction.
    return replace(profile, thresholds=thresholds.astype(np.float32), spreads=spreads.astype(np.float32))


def familiarity_by(profile: ClassProfile | PhotoProfile) -> Callable[[Vectors], Vectors]:
    """What scores images against a stored profile. Below 0 is unknown."""
    if isinstance(profile, ClassProfile):
        return partial(familiarity, profile)
    return partial(_familiarity_by_photos, profile)


def class_scores_by_photos(profile: PhotoProfile, images: Vectors) -> tuple[Vectors, Vectors]:
    """Each image's cosine to each stored photo, and its score for each class."""
    cosines = images @ profile.photos.astype(np.float32).T
    return cosines, np.exp(profile.gamma * (cosines - 1)) @ profile.coefficients


def _familiarity_by_photos(profile: PhotoProfile, images: Vectors) -> Vectors:
    cosines, class_scores = class_scores_by_photos(profile, images)
    scores = np.stack([class_scores.max(axis=1, initial=0), cosines.max(axis=1)], axis=1)
    by_class, by_photo = ((scores - profile.thresholds) / profile.spreads).T
    if not profile.coefficients.size:
        return by_photo
    return np.minimum(by_class, _COSINE_WEIGHT * by_photo)
