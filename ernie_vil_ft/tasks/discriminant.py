"""Class vectors from a linear discriminant on frozen image vectors, in closed form.

Gradient steps stop learning once the training images are told apart, which on frozen vectors is very soon. A
discriminant uses how every image varies within its class, and so does better on new photos:

1. Whiten by the covariance within classes, shrunk by Ledoit and Wolf's rule, which needs no setting.
2. Take each class's direction from the center, at length 1.
3. Add the base model's own logits. The weights of the two parts are chosen by cross-validation, so the base model
   counts for much with few photos, and for nothing where it is wrong.
4. Turn the result into unit vectors that give the same ranking, since a dual encoder has no bias.
"""

from __future__ import annotations

from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ernie_vil_ft.core.vectors import l2_normalize

Matrix = NDArray[Any]

_FOLDS = 5
_MAX_HELD_OUT = 2000
_BASE_SCALES = (12.5, 25, 50, 100, 200, 400, 800)
_DISCRIMINANT_SCALES = tuple(np.geomspace(0.25, 16, 13))
# The length of the part of a unit class vector in which the classes differ. The rest is what all texts share. With
# more, the trained classes would take the photos of any label that is given beside them later.
_MAX_CLASS_PART = 0.4
# The base model must lower the held-out loss by this much to be used: smaller gains do not hold on new photos.
_MIN_GAIN_FROM_BASE = 0.01
_MIN_SHRINKAGE = 0.01


@dataclass(frozen=True)
class LabelledVectors:
    """Image vectors with their class numbers. Copies and crops of one picture have the same picture number."""

    vectors: Matrix
    labels: NDArray[np.int64]
    pictures: NDArray[np.int64]

    def select(self, rows: NDArray[Any]) -> LabelledVectors:
        """Some of the rows."""
        return LabelledVectors(self.vectors[rows], self.labels[rows], self.pictures[rows])


@dataclass(frozen=True)
class ClassVectors:
    """Unit vectors for the classes, the logit scale to go with them, and what the mean text vector is to become."""

    vectors: Matrix
    scale: float
    mean_text: Matrix


def fit_class_vectors(images: LabelledVectors, base_vectors: Matrix, base_scale: float) -> ClassVectors | None:
    """Fit new vectors for the classes that have `base_vectors` now. Returns None if those cannot be bettered."""
    base_weight, discriminant_weight = _cross_validated_weights(images, base_vectors)
    if not discriminant_weight:
        return None
    weights = base_weight * base_vectors + discriminant_weight * discriminant(images, len(base_vectors))
    weights = weights - weights.mean(axis=0)
    length = np.sqrt(np.square(weights).sum(axis=1).mean())
    scale = max(base_scale, length / _MAX_CLASS_PART)

    # What all texts share must not vary from image to image, or it would decide a search for a class. It keeps its mean
    # cosine to the images, since that level decides how a trained class fares against a label that is given later.
    mean_text = base_vectors.mean(axis=0)
    mean_image = images.vectors.mean(axis=0)
    constant = _constant_direction(images.vectors, mean_image)
    level = (mean_text @ mean_image) * constant
    silent = _silent_direction(images.vectors)
    silent = l2_normalize(silent - (silent @ mean_image) * constant)

    def shared_part(squared_length: float) -> Matrix:
        return level + np.sqrt(max(squared_length - level @ level, 0)) * silent

    vectors = _with_equal_lengths(weights / scale, shared_part(1 - (length / scale) ** 2))
    return ClassVectors(
        vectors=l2_normalize(vectors),
        scale=float(scale * np.linalg.norm(vectors, axis=1).mean()),
        mean_text=shared_part(mean_text @ mean_text),
    )


def discriminant(images: LabelledVectors, class_count: int) -> Matrix:
    """A row of weights for each class, whose product with an image vector is its logit. A class with no image has 0."""
    vectors = images.vectors.astype(np.float64)
    classes, labels, counts = np.unique(images.labels, return_inverse=True, return_counts=True)
    means = np.zeros((len(classes), vectors.shape[1]))
    np.add.at(means, labels, vectors / counts[labels, None])
    center = means.mean(axis=0)
    whitening = _shrunk_whitening(vectors - means[labels])
    directions = l2_normalize((means - center) @ whitening) @ whitening.T
    # The logits are to be 0 at the center, and there is no bias to do that.
    weights = np.zeros((class_count, vectors.shape[1]))
    weights[classes] = directions - np.outer(directions @ center, _constant_direction(vectors, center))
    return weights


def shrunk_covariance(deviations: Matrix) -> Matrix:
    """The mean outer product of the rows, drawn towards a multiple of the identity as far as their noise calls for."""
    count, size = deviations.shape
    covariance = deviations.T @ deviations / count
    target = max(np.trace(covariance) / size, 1e-12) * np.eye(size)
    distance = np.square(covariance - target).sum()
    noise = (np.square(np.square(deviations).sum(axis=1)).mean() - np.square(covariance).sum()) / count
    shrinkage = np.clip(noise / max(distance, 1e-30), _MIN_SHRINKAGE, 1)
    return (1 - shrinkage) * covariance + shrinkage * target


def _shrunk_whitening(deviations: Matrix) -> Matrix:
    return np.linalg.inv(np.linalg.cholesky(shrunk_covariance(deviations))).T


def _cross_validated_weights(images: LabelledVectors, base_vectors: Matrix) -> tuple[float, float]:
    """The weights of the base model and of the discriminant that do best on held-out pictures."""
    folds = _folds(images)
    base_logits = []
    discriminant_logits = []
    truth: list[int] = []
    for fold in range(_FOLDS):
        rest = images.select(folds != fold)
        held_out = images.select(np.flatnonzero((folds == fold) & np.isin(images.labels, rest.labels)))
        if len(held_out.labels) and len(truth) < _MAX_HELD_OUT:
            base_logits.append(held_out.vectors @ base_vectors.T)
            discriminant_logits.append(held_out.vectors @ discriminant(rest, len(base_vectors)).T)
            truth.extend(held_out.labels)
    if not truth:
        return 0.0, 1.0
    from_base = np.concatenate(base_logits)
    from_discriminant = np.concatenate(discriminant_logits)
    # A few pictures cannot justify certainty, even if all are answered rightly.
    doubt = 1 / (len(np.unique(images.pictures)) + 2)

    def logits_of(weights: tuple[float, float]) -> Matrix:
        return weights[0] * from_base + weights[1] * from_discriminant

    def loss(weights: tuple[float, float]) -> float:
        logits = logits_of(weights)
        logits -= logits.max(axis=1, keepdims=True)
        wanted = (1 - doubt) * logits[np.arange(len(truth)), truth] + doubt * logits.mean(axis=1)
        return float(np.mean(np.log(np.exp(logits).sum(axis=1)) - wanted))

    def right_answers(weights: tuple[float, float]) -> int:
        return int((logits_of(weights).argmax(axis=1) == truth).sum())

    chosen = min(product([0], _DISCRIMINANT_SCALES), key=loss)
    mixed = min(product(_BASE_SCALES, _DISCRIMINANT_SCALES), key=loss)
    if loss(mixed) < loss(chosen) - _MIN_GAIN_FROM_BASE:
        chosen = mixed
    base_alone = (1.0, 0.0)
    if right_answers(base_alone) >= right_answers(chosen):
        return base_alone
    return chosen


def _folds(images: LabelledVectors) -> NDArray[np.int64]:
    """Each row's fold. The pictures of a class are dealt out in turn, and a picture's rows stay together."""
    _, first_rows, picture_of_row = np.unique(images.pictures, return_index=True, return_inverse=True)
    turns = np.argsort(np.argsort(images.labels[first_rows], kind="stable"))
    return turns[picture_of_row] % _FOLDS


def _constant_direction(vectors: Matrix, center: Matrix) -> Matrix:
    """The weights whose product with the images varies least, among those that give 1 at `center`."""
    direction = np.linalg.solve(shrunk_covariance(vectors - vectors.mean(axis=0)), center)
    return direction / max(float(direction @ center), 1e-12)


def _silent_direction(vectors: Matrix) -> Matrix:
    """The unit vector whose product with the images is nearest to 0."""
    vectors = vectors.astype(np.float64)
    _, directions = np.linalg.eigh(vectors.T @ vectors)
    quietest = directions[:, 0]
    # Either sign would do, and linear algebra libraries differ in theirs.
    return quietest * np.sign(quietest[np.abs(quietest).argmax()])


def _with_equal_lengths(class_parts: Matrix, shared: Matrix) -> Matrix:
    """Add one vector, near `shared`, to all the parts, so that they come out equally long. No ranking changes."""
    squares = np.square(class_parts + shared).sum(axis=1)
    correction = np.linalg.lstsq(2 * class_parts, squares.mean() - squares, rcond=1e-3)[0]
    return class_parts + shared + correction
