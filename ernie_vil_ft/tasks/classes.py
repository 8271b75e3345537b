"""Metrics for data in which each image has one true class."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ernie_vil_ft.core.vectors import Vectors, similarities
from ernie_vil_ft.formats.results.scores import ClassificationScores, ClassScores
from ernie_vil_ft.tasks.calibration import calibration_error, probabilities


@dataclass(frozen=True)
class Predictions:
    """For each image: its true class, the best class with its probability, and the true one's rank from 0."""

    truth: NDArray[Any]
    predicted: NDArray[Any]
    confidence: NDArray[Any]
    rank: NDArray[Any]

    @property
    def is_right(self) -> NDArray[np.bool_]:
        """Whether each image's best class is its true one."""
        return self.predicted == self.truth


def predict_classes(images: Vectors, classes: Vectors, truth: NDArray[Any], logit_scale: float) -> Predictions:
    """Rank the classes for each image. Of classes that tie, the first ranks higher, as in `predict`."""
    predicted = np.empty(len(images), np.int64)
    confidence = np.empty(len(images), np.float32)
    rank = np.empty(len(images), np.int64)
    for rows, cosines in similarities(images, classes):
        true_class = truth[rows, None]
        true_cosine = np.take_along_axis(cosines, true_class, axis=1)
        wins_tie = (cosines == true_cosine) & (np.arange(len(classes)) < true_class)
        rank[rows] = ((cosines > true_cosine) | wins_tie).sum(axis=1)
        predicted[rows] = cosines.argmax(axis=1)
        confidence[rows] = probabilities(logit_scale * cosines).max(axis=1)
    return Predictions(truth=truth, predicted=predicted, confidence=confidence, rank=rank)


def classification_scores(predictions: Predictions, labels: Sequence[str]) -> ClassificationScores:
    """Overall and per-class scores. As in scikit-learn, macro-F1 spans the classes that are true or predicted."""
    true_counts = np.bincount(predictions.truth, minlength=len(labels))
    predicted_counts = np.bincount(predictions.predicted, minlength=len(labels))
    right_counts = np.bincount(predictions.truth[predictions.is_right], minlength=len(labels))
    f1 = 2 * right_counts / np.maximum(true_counts + predicted_counts, 1)

    per_class = {}
    for index in np.flatnonzero(true_counts):
        per_class[labels[index]] = ClassScores(
            samples=int(true_counts[index]),
            accuracy=float(right_counts[index] / true_counts[index]),
            precision=float(right_counts[index] / max(predicted_counts[index], 1)),
            f1=float(f1[index]),
        )
    return ClassificationScores(
        accuracy=float(predictions.is_right.mean()),
        top5=float(np.mean(predictions.rank < 5)),
        macro_f1=float(f1[true_counts + predicted_counts > 0].mean()),
        calibration_error=calibration_error(predictions.confidence, predictions.is_right),
        per_class=per_class,
        confusion=_confusion(predictions, labels),
    )


def _confusion(predictions: Predictions, labels: Sequence[str]) -> dict[str, dict[str, int]]:
    """Only the counts that are not 0: a full table of 500 classes would have 250,000."""
    pairs = Counter(zip(predictions.truth.tolist(), predictions.predicted.tolist()))
    confusion: dict[str, dict[str, int]] = {}
    for (true_class, predicted_class), count in sorted(pairs.items()):
        confusion.setdefault(labels[true_class], {})[labels[predicted_class]] = count
    return confusion
