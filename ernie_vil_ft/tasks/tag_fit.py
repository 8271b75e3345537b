"""Fits a head of tags to image vectors, and judges it on groups of photos that it has not seen.

1. Whiten the images halfway, and describe each by its RBF kernel to some anchors (Nyström's method). They are drawn
   from a Gaussian that is fitted to the images, so that the head holds no photo's vector.
2. Regress the tags on that by ridge regression, in closed form, and cross-validate it over groups.
3. On the held-out scores, fit each tag's probability by Platt scaling, with the cosine to the tag's text beside them.
   A rare tag borrows from the others.
4. For calibrated probabilities, the threshold with the best F1 is half of that F1 (Lipton, Elkan and Naryanaswamy,
   2014). A tag's lies midway between that for its own F1 and that for micro-F1.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ernie_vil_ft.core.parallel import evenly_spaced
from ernie_vil_ft.core.vectors import Vectors, row_chunks
from ernie_vil_ft.formats.head_file import TagHead
from ernie_vil_ft.tasks.classifier import kernel, sigmoid
from ernie_vil_ft.tasks.discriminant import Matrix
from ernie_vil_ft.tasks.tags import Marks, precision_at_each

_FOLDS = 10
# As many anchors as the vectors are wide give a linear head, and these give its curvature.
_EXTRA_ANCHORS = 640
# For images whose variance is 1 in all.
_GAMMA = 0.3
# In units of the mean variance.
_WHITENING_FLOOR = 0.1
_MIN_EIGENVALUE = 1e-6
_RIDGES = (0.03, 0.1, 0.3, 1, 3)
# It bounds the memory for held-out scores, and the time that calibrating takes.
_MAX_SCORES = 1 << 22
# How firmly the weights of the score, of the cosine and of the bias are held: all tags' to 0, and one tag's to those.
_SHARED_PRIOR = np.array([0.1, 10, 0.1])
_TAG_PRIOR = np.array([1.0, 30, 0.3])
_MIN_SLOPE = 0.05
_NEWTON_STEPS = 30
_MIN_THRESHOLD = 0.1


@dataclass(frozen=True)
class TaggedVectors:
    """Image vectors with their tags and group numbers. The rows of `trains` are fitted, and those of `tests` scored."""

    vectors: Vectors
    truth: Marks
    groups: NDArray[Any]
    trains: Marks
    tests: Marks


@dataclass(frozen=True)
class TagFit:
    """The head, and the logits of the images at `rows`, each from a fit that its group had no part in."""

    head: TagHead
    rows: NDArray[Any]
    logits: Vectors


def fit_tags(images: TaggedVectors, texts: Vectors | None = None) -> TagFit:
    """Fit and calibrate. `texts` are the tags' text vectors, unless those were trained on the rows that test."""
    tag_count = images.truth.shape[1]
    whitening = _half_whitening(images.vectors[images.trains])
    whitened = replace(images, vectors=images.vectors @ whitening)
    anchors, gamma = _draw_anchors(whitened.vectors[images.trains])
    features, projection, center = _features(whitened, anchors, gamma)
    shares = (images.truth[images.trains].sum(axis=0) + 0.5) / (images.trains.sum() + 1)
    rows = np.array(evenly_spaced(np.flatnonzero(images.tests).tolist(), _MAX_SCORES // tag_count))
    weights, scores = _cross_validated_ridge(features, (images.truth - shares).astype(np.float32), images, rows)

    if texts is None:
        texts = np.zeros((tag_count, anchors.shape[1]), np.float32)
    # Spreads over the training images, since a few held-out ones may lack a tag.
    sample = evenly_spaced(np.flatnonzero(images.trains).tolist(), _MAX_SCORES // tag_count)
    score_spreads = np.maximum((features[sample] @ weights).std(axis=0), 1e-3)
    cosines = images.vectors[sample] @ texts.T
    cosine_spreads = np.maximum(cosines.std(axis=0), 1e-3)
    standard_cosines = (images.vectors[rows] @ texts.T - cosines.mean(axis=0)) / cosine_spreads
    inputs = np.stack([scores / score_spreads, standard_cosines, np.ones_like(scores)], axis=2)

    offsets = np.log(shares / (1 - shares))
    platt = _platt_scaling(inputs, offsets, images.truth[rows])
    logits = (inputs * platt).sum(axis=2) + offsets
    weights = weights * platt[:, 0] / score_spreads
    text_weights = platt[:, 1] / cosine_spreads
    head = TagHead(
        whitening=whitening,
        anchors=anchors,
        gamma=gamma,
        weights=(projection @ weights).T,
        vectors=(text_weights[:, None] * texts).astype(np.float32),
        biases=offsets + platt[:, 2] - center @ weights - text_weights * cosines.mean(axis=0),
        thresholds=_thresholds(logits, images.truth[rows]),
    )
    return TagFit(head, rows, logits.astype(np.float32))


def _half_whitening(vectors: Vectors) -> Vectors:
    """Unwhitened, a few strong directions decide every distance. Fully whitened, noise counts as much as they do."""
    deviations = vectors - vectors.mean(axis=0)
    variances, directions = np.linalg.eigh((deviations.T @ deviations).astype(np.float64))
    gains = (variances / max(variances.mean(), 1e-12) + _WHITENING_FLOOR) ** -0.25
    return ((directions * gains) @ directions.T).astype(np.float32)


def _draw_anchors(vectors: Vectors) -> tuple[Vectors, float]:
    """The anchors, and the kernel's gamma."""
    width = vectors.shape[1]
    mean = vectors.mean(axis=0)
    deviations = vectors - mean
    covariance = (deviations.T @ deviations).astype(np.float64) / len(vectors)
    variance = max(float(np.trace(covariance)), 1e-8)
    root = np.linalg.cholesky(covariance + 1e-3 * variance / width * np.eye(width))
    noise = np.random.default_rng(0).standard_normal((min(width + _EXTRA_ANCHORS, 4 * len(vectors)), width))
    return (mean + noise @ root.T).astype(np.float32), _GAMMA / variance


def _features(images: TaggedVectors, anchors: Vectors, gamma: float) -> tuple[Vectors, Matrix, Matrix]:
    """Each image's features, which are its kernel times the projection, less the center. Returns all three."""
    eigenvalues, directions = np.linalg.eigh(kernel(anchors, anchors, gamma))
    is_kept = eigenvalues > _MIN_EIGENVALUE
    projection = directions[:, is_kept] / np.sqrt(eigenvalues[is_kept])
    features = np.empty((len(images.vectors), projection.shape[1]), np.float32)
    for chunk in row_chunks(len(features), len(anchors)):
        features[chunk] = kernel(images.vectors[chunk], anchors, gamma) @ projection
    center = features.mean(axis=0, where=images.trains[:, None], dtype=np.float64)
    features -= center
    return features, projection, center


def _cross_validated_ridge(
    features: Vectors, targets: Vectors, images: TaggedVectors, rows: NDArray[Any]
) -> tuple[Matrix, Matrix]:
    """The weights with the ridge that does best on `rows`, and the held-out scores of those."""
    from scipy.linalg import cho_factor, cho_solve

    def moments(fold: int) -> tuple[Matrix, Matrix]:
        members = images.trains & (folds == fold)
        part = features[members].astype(np.float64)
        return part.T @ part, part.T @ targets[members]

    def solve(gram: Matrix, products: Matrix, ridge: float) -> Matrix:
        return cho_solve(cho_factor(gram + ridge * np.eye(len(gram))), products)

    folds = np.where(images.trains, _folds(images), -1)
    gram = np.zeros((features.shape[1], features.shape[1]))
    products = np.zeros((features.shape[1], targets.shape[1]))
    for fold in range(_FOLDS):
        fold_gram, fold_products = moments(fold)
        gram += fold_gram
        products += fold_products

    scores = np.zeros((len(_RIDGES), len(rows), targets.shape[1]))
    for fold in np.unique(folds[rows]):
        fold_gram, fold_products = moments(fold)
        # Centered on all the photos, the other folds' sums would tell the tags of this one.
        others = (images.trains & (folds != fold))[:, None]
        count = max(1, others.sum())
        center = features.sum(axis=0, where=others, dtype=np.float64) / count
        own_gram = gram - fold_gram - count * np.outer(center, center)
        own_products = products - fold_products - np.outer(center, targets.sum(axis=0, where=others))
        in_fold = folds[rows] == fold
        for number, ridge in enumerate(_RIDGES):
            scores[number, in_fold] = (features[rows[in_fold]] - center) @ solve(own_gram, own_products, ridge)
    best = int(np.argmax([_sum_of_average_precisions(part, images.truth[rows]) for part in scores]))
    return solve(gram, products, _RIDGES[best]), scores[best]


def _sum_of_average_precisions(scores: Matrix, truth: Marks) -> float:
    return sum(precision_at_each(column, is_true).mean() for column, is_true in zip(scores.T, truth.T) if is_true.any())


def _folds(images: TaggedVectors) -> NDArray[Any]:
    """Each row's fold. The groups are dealt out in the order of their rarest tags, which so reach many folds."""
    _, group_of_row = np.unique(images.groups, return_inverse=True)
    rarest_first = np.argsort(images.truth.sum(axis=0), kind="stable")
    ranks = np.c_[images.truth[:, rarest_first], np.ones(len(group_of_row), bool)].argmax(axis=1)
    group_ranks = np.full(group_of_row.max() + 1, len(rarest_first) + 1)
    np.minimum.at(group_ranks, group_of_row[images.trains], ranks[images.trains])
    return np.argsort(np.argsort(group_ranks, kind="stable"))[group_of_row] % _FOLDS


def _platt_scaling(inputs: Matrix, offsets: Matrix, truth: Marks) -> Matrix:
    """For each tag, the weights of its three inputs. `inputs` is images x tags x 3."""
    all_offsets = np.broadcast_to(offsets, truth.shape).reshape(-1, 1)
    shared = _logistic(inputs.reshape(-1, 1, 3), all_offsets, truth.reshape(-1, 1), np.zeros((1, 3)), _SHARED_PRIOR)
    weights = _logistic(inputs, offsets, truth, np.repeat(shared, len(offsets), axis=0), _TAG_PRIOR)
    # Where held-out scores tell nothing, chance must not turn a tag's ranking upside down.
    weights[:, 0] = np.maximum(weights[:, 0], _MIN_SLOPE)
    return weights


def _logistic(inputs: Matrix, offsets: Matrix, truth: Marks, prior: Matrix, firmness: Matrix) -> Matrix:
    """A logistic regression for each column, with a Gaussian prior, by Newton's method."""
    by_column = np.ascontiguousarray(inputs.transpose(1, 2, 0))
    weights = prior.copy()
    for _ in range(_NEWTON_STEPS):
        probabilities = sigmoid((inputs * weights).sum(axis=2) + offsets)
        gradients = by_column @ (probabilities - truth).T[..., None] + (firmness * (weights - prior))[..., None]
        curvatures = (probabilities * (1 - probabilities)).T[:, None]
        hessians = (by_column * curvatures) @ by_column.transpose(0, 2, 1) + np.diag(firmness)
        steps = np.linalg.solve(hessians, gradients)[..., 0]
        # A full step can overshoot where the probabilities are near 0 or 1.
        weights -= steps / np.maximum(1, 2 * np.abs(steps).max(axis=1, keepdims=True))
        if np.abs(steps).max() < 1e-4:
            break
    return weights


def _thresholds(logits: Matrix, truth: Marks) -> Matrix:
    overall = _best_f1(logits.ravel(), truth.ravel())
    own = [_best_f1(scores, is_true) if is_true.any() else overall for scores, is_true in zip(logits.T, truth.T)]
    return np.maximum((np.array(own) + overall) / 4, _MIN_THRESHOLD)


def _best_f1(scores: Matrix, is_true: Marks) -> float:
    right = np.cumsum(is_true[np.argsort(-scores, kind="stable")])
    return float((2 * right / (right[-1] + np.arange(1, len(right) + 1))).max())
