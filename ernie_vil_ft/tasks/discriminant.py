"""Class vectors from a linear discriminant on frozen image vectors, in closed form.

Gradient steps stop learning once the training images are told apart, which on frozen vectors is very soon. A
discriminant uses how every image varies within its class, and so does better on new photos:

1. Whiten by the covariance within classes, shrunk by Ledoit and Wolf's rule, which needs no setting.
2. Take each class's direction from the center, at length 1.
3. Add the base model's own logits, as far as cross-validation finds them of use.
4. Turn the result into vectors of about unit length that give the same ranking, since a dual encoder has no bias.

It needs only statistics that add up, so classes and photos can be added without the earlier photos.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ernie_vil_ft.core.vectors import MAX_LOGIT_SCALE, Vectors, l2_normalize, row_chunks
from ernie_vil_ft.formats.head_file import ClassStatistics, Mixture

Matrix = NDArray[Any]

# The length of the part of a unit class vector in which the classes differ. The rest is what all texts share. With
# more, the trained classes would take the photos of any label that is given beside them later.
_MAX_CLASS_PART = 0.4
_MIN_SHRINKAGE = 0.01
_SILENT_SHRINKAGE = 1e-4
_SILENT_ITERATIONS = 6


@dataclass(frozen=True)
class ClassVectors:
    """The classes' vectors, the logit scale to go with them, and what the mean text vector is to become."""

    vectors: Vectors
    scale: float
    mean_text: Matrix


def statistics_of(vectors: Matrix, labels: NDArray[Any], class_count: int) -> ClassStatistics:
    """The statistics of vectors with these class numbers."""
    width = vectors.shape[1]
    counts = np.bincount(labels, minlength=class_count)
    sums = np.zeros((class_count, width))
    np.add.at(sums, labels, vectors)
    means = sums / np.maximum(counts, 1)[:, None]
    scatter = np.zeros((width, width))
    fourth_powers = 0.0
    for rows in row_chunks(len(vectors), width):
        deviations = vectors[rows] - means[labels[rows]]
        scatter += deviations.T @ deviations
        fourth_powers += float(np.square(np.square(deviations).sum(axis=1)).sum())
    return ClassStatistics(counts, means, scatter, fourth_powers, len(vectors))


def combined(first: ClassStatistics, second: ClassStatistics) -> ClassStatistics:
    """The statistics of both sets of vectors: exact, but for `fourth_powers`, which only sets the shrinkage."""
    counts = first.counts + second.counts
    share = second.counts / np.maximum(counts, 1)
    gaps = second.means - first.means
    between = gaps * np.sqrt(first.counts * share)[:, None]
    scatter = first.scatter + second.scatter + between.T @ between
    # Each part deviates from its own means, which lie nearer than the joint ones.
    growth = np.trace(scatter) / max(np.trace(first.scatter) + np.trace(second.scatter), 1e-30)
    return ClassStatistics(
        counts=counts,
        means=first.means + share[:, None] * gaps,
        scatter=scatter,
        fourth_powers=(first.fourth_powers + second.fourth_powers) * min(float(growth), 1e6) ** 2,
        samples=first.samples + second.samples,
    )


def covariance_of(statistics: ClassStatistics, min_shrinkage: float = _MIN_SHRINKAGE) -> Matrix:
    """The covariance within classes, drawn towards a multiple of the identity as far as its noise calls for."""
    covariance = statistics.scatter / statistics.samples
    return _shrunk(covariance, max(_shrinkage(statistics), min_shrinkage))


def whitening_of(covariance: Matrix) -> Matrix:
    """The matrix under which vectors of this covariance are uncorrelated, with a variance of 1."""
    return np.linalg.inv(np.linalg.cholesky(covariance)).T


def discriminant(statistics: ClassStatistics) -> Matrix:
    """A row of weights for each class, whose product with an image vector is its logit. A class with no image has 0."""
    is_present = statistics.counts > 0
    center = statistics.means[is_present].mean(axis=0)
    whitening = whitening_of(covariance_of(statistics))
    directions = l2_normalize((statistics.means[is_present] - center) @ whitening) @ whitening.T
    # The logits are to be 0 at the center, and there is no bias to do that.
    weights = np.zeros(statistics.means.shape)
    weights[is_present] = directions - np.outer(directions @ center, _constant_direction(statistics, center))
    return weights


def class_vectors(statistics: ClassStatistics, mixture: Mixture) -> ClassVectors:
    """The mixture's logits as vectors that stand beside the text tower's."""
    weights = mixture.prior_weight * mixture.priors + mixture.weight * discriminant(statistics)
    weights = weights - weights.mean(axis=0)
    length = np.sqrt(np.square(weights).sum(axis=1).mean())
    scale = max(mixture.prior_scale, length / _MAX_CLASS_PART)

    # What all texts share must not vary from image to image, or it would decide a search for a class. It keeps its mean
    # cosine to the images, since that level decides how a trained class fares against a label that is given later.
    mean_text = mixture.priors.mean(axis=0)
    mean_image = _mean(statistics)
    constant = _constant_direction(statistics, mean_image)
    level = (mean_text @ mean_image) * constant
    silent = _silent_direction(statistics)
    silent = l2_normalize(silent - (silent @ mean_image) * constant)

    def shared_part(squared_length: float) -> Matrix:
        return level + np.sqrt(max(squared_length - level @ level, 0)) * silent

    vectors = _with_equal_lengths(weights / scale, shared_part(1 - (length / scale) ** 2))
    mean_length = np.linalg.norm(vectors, axis=1).mean()
    return ClassVectors(
        vectors=(vectors / mean_length).astype(np.float32),
        scale=min(float(scale * mean_length), MAX_LOGIT_SCALE),
        mean_text=shared_part(mean_text @ mean_text),
    )


def _shrinkage(statistics: ClassStatistics) -> float:
    covariance = statistics.scatter / statistics.samples
    distance = np.square(covariance - _shrunk(covariance, 1)).sum()
    noise = (statistics.fourth_powers / statistics.samples - np.square(covariance).sum()) / statistics.samples
    return float(np.clip(noise / max(distance, 1e-30), _MIN_SHRINKAGE, 1))


def _shrunk(covariance: Matrix, shrinkage: float) -> Matrix:
    target = max(np.trace(covariance) / len(covariance), 1e-12) * np.eye(len(covariance))
    return (1 - shrinkage) * covariance + shrinkage * target


def _mean(statistics: ClassStatistics) -> Matrix:
    return np.average(statistics.means, axis=0, weights=statistics.counts)


def _total_covariance(statistics: ClassStatistics) -> Matrix:
    offsets = statistics.means - _mean(statistics)
    shares = statistics.counts / statistics.counts.sum()
    return statistics.scatter / statistics.samples + (offsets.T * shares) @ offsets


def _constant_direction(statistics: ClassStatistics, center: Matrix) -> Matrix:
    """The weights whose product with the images varies least, among those that give 1 at `center`."""
    direction = np.linalg.solve(_shrunk(_total_covariance(statistics), _shrinkage(statistics)), center)
    return direction / max(float(direction @ center), 1e-12)


def _silent_direction(statistics: ClassStatistics) -> Matrix:
    """A unit vector whose product with the images is near 0.

    Few images leave many such directions, and rounding would decide an eigenvector among them. Inverse iteration from
    a fixed start gives the same one on every machine.
    """
    mean = _mean(statistics)
    moments = _shrunk(_total_covariance(statistics) + np.outer(mean, mean), _SILENT_SHRINKAGE)
    direction: NDArray[Any] = np.random.default_rng(0).standard_normal(len(mean))
    for _ in range(_SILENT_ITERATIONS):
        direction = l2_normalize(np.linalg.solve(moments, direction))
    return direction


def _with_equal_lengths(class_parts: Matrix, shared: Matrix) -> Matrix:
    """Add one vector, near `shared`, to all the parts, so that they come out equally long. No ranking changes."""
    squares = np.square(class_parts + shared).sum(axis=1)
    correction = np.linalg.lstsq(2 * class_parts, squares.mean() - squares, rcond=1e-3)[0]
    return class_parts + shared + correction
