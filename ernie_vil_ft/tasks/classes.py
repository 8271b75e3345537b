"""The task in which each image has one true class."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from types import MappingProxyType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ernie_vil_ft.core.messages import message, phrase
from ernie_vil_ft.core.parallel import evenly_spaced
from ernie_vil_ft.core.prompts import ClassPrompts
from ernie_vil_ft.core.vectors import Vectors, row_chunks
from ernie_vil_ft.formats.results.scores import ClassificationScores, ClassScores, Scores
from ernie_vil_ft.formats.trust_file import HeldOutAnswers
from ernie_vil_ft.tasks.calibration import MIN_IMAGES_TO_CALIBRATE, calibration_error, fit_logit_scale
from ernie_vil_ft.tasks.classifier import Classifier
from ernie_vil_ft.tasks.task import (
    CALIBRATION_ERROR,
    MACRO_F1,
    Annotations,
    Calibration,
    Expectation,
    Metric,
    Outcome,
    Predictions,
    Targets,
    Task,
    TextEncoder,
    of_100,
)

# It bounds the time that fitting the temperature takes.
_MAX_COSINES = 1 << 22


class Classes(Task):
    """The answer is the likeliest class, by a softmax."""

    name = "classes"
    title = phrase("classes")
    metrics = MappingProxyType(
        {
            "accuracy": Metric(phrase("accuracy"), phrase("Accuracy is the share of photos that get the right class.")),
            "top5": Metric(
                phrase("top-5 accuracy"), phrase("How often the right class is among the five best guesses.")
            ),
            "macro_f1": MACRO_F1,
            "calibration_error": CALIBRATION_ERROR,
        }
    )
    selection_metrics = ("accuracy", "macro_f1")

    def expectation(self, scores: Scores) -> Expectation:
        sentence = message(
            "expect-classes",
            "About {right} of 100 new photos will get the right class.",
            right=of_100(scores["accuracy"]),
        )
        return Expectation(scores["accuracy"], sentence)

    def applies_to(self, data: Annotations) -> bool:
        return any(label is not None for label in data.labels)

    def head(self, encoder: TextEncoder, data: Annotations, classes: Sequence[ClassPrompts]) -> Classifier:
        return classifier_of(encoder, classes)

    def targets(self, data: Annotations, head: Classifier) -> Targets:
        numbers: dict[str | None, list[int]] = {label: [number] for number, label in enumerate(head.labels)}
        return [numbers.get(label, []) for label in data.labels]

    def score(self, head: Classifier, images: Vectors, targets: Targets) -> Outcome:
        predictions = predict_classes(head, images, targets)
        scores = classification_scores(predictions, head.labels)
        return Outcome(scores, predictions.rows, predictions.is_right.astype(int), scores["accuracy"], predictions)

    def score_and_chance(self, scores: Scores, data: Annotations) -> tuple[float, float]:
        # The best guess is the largest class.
        counts = [class_scores["samples"] for class_scores in scores["per_class"].values()]
        return scores["accuracy"], max(counts) / sum(counts)

    def found_shares(self, scores: Scores) -> dict[str, float]:
        return {label: class_scores["accuracy"] for label, class_scores in scores["per_class"].items()}

    def calibrate(
        self, head: Classifier, images: Vectors, targets: Targets, groups: NDArray[Any]
    ) -> Calibration | None:
        labelled = [row for row, target in enumerate(targets) if target]
        if len(head.labels) < 2 or len(labelled) < MIN_IMAGES_TO_CALIBRATE:
            return None
        rows = evenly_spaced(labelled, _MAX_COSINES // len(head.labels))
        truth = np.array([targets[row][0] for row in rows])
        logit_scale = fit_logit_scale(head.logits(images[rows]) / head.logit_scale, truth)
        predictions = predict_classes(replace(head, logit_scale=logit_scale), images, targets)
        return Calibration(logit_scale, answers_of(predictions, groups))


CLASSES = Classes()


def classifier_of(encoder: TextEncoder, classes: Sequence[ClassPrompts]) -> Classifier:
    """The model's classifier among `classes`."""
    return Classifier(
        labels=[known.label for known in classes],
        names=[known.name for known in classes],
        vectors=encoder.embed_classes(classes),
        logit_scale=encoder.logit_scale,
    )


def answers_of(predictions: Predictions, groups: NDArray[Any]) -> HeldOutAnswers:
    """What is stored of predictions on held-out images, whose groups are `groups`."""
    return HeldOutAnswers(
        confidence=predictions.confidence,
        is_right=predictions.is_right,
        groups=groups[predictions.rows].astype(np.int32),
        truth=predictions.truth.astype(np.int32),
        predicted=predictions.predicted.astype(np.int32),
    )


def predict_classes(head: Classifier, images: Vectors, targets: Targets) -> Predictions:
    """Rank the classes for each image that has a true one. Of classes that tie, the first ranks higher."""
    rows = np.flatnonzero([len(target) for target in targets])
    truth = np.array([targets[row][0] for row in rows])
    predicted = np.empty(len(rows), np.int64)
    confidence = np.empty(len(rows), np.float32)
    rank = np.empty(len(rows), np.int64)
    for chunk in row_chunks(len(rows), len(head.labels)):
        logits = head.logits(images[rows[chunk]])
        true_class = truth[chunk, None]
        true_logit = np.take_along_axis(logits, true_class, axis=1)
        wins_tie = (logits == true_logit) & (np.arange(len(head.labels)) < true_class)
        rank[chunk] = ((logits > true_logit) | wins_tie).sum(axis=1)
        predicted[chunk] = logits.argmax(axis=1)
        confidence[chunk] = head.probabilities(logits).max(axis=1)
    return Predictions(rows=rows, truth=truth, predicted=predicted, confidence=confidence, rank=rank)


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
