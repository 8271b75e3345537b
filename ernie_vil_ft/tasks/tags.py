"""The task in which an image has any number of labels, or none: multi-label classification."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from types import MappingProxyType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ernie_vil_ft.core.messages import message, phrase
from ernie_vil_ft.core.prompts import ClassPrompts
from ernie_vil_ft.core.vectors import Vectors
from ernie_vil_ft.formats.head_file import TagHead
from ernie_vil_ft.formats.results.scores import ClassScores, Scores
from ernie_vil_ft.tasks.calibration import calibration_error
from ernie_vil_ft.tasks.classifier import Classifier, Tagger
from ernie_vil_ft.tasks.task import (
    CALIBRATION_ERROR,
    MACRO_F1,
    Annotations,
    Expectation,
    Metric,
    Outcome,
    Targets,
    Task,
    TextEncoder,
    of_100,
)

# A row for each image and a column for each tag.
Marks = NDArray[np.bool_]


class Tags(Task):
    """Each tag has a probability of its own, and applies from its threshold on."""

    name = "tags"
    title = phrase("tags")
    metrics = MappingProxyType(
        {
            "mean_average_precision": Metric(
                phrase("mean average precision"),
                phrase(
                    "Mean average precision is 100% if, for every tag, the photos that have it score above all others."
                ),
            ),
            "micro_f1": Metric(
                phrase("micro-F1"),
                phrase("The share of tags that are right, where a missed tag counts as much as a wrong one."),
            ),
            "macro_f1": MACRO_F1,
            "calibration_error": CALIBRATION_ERROR,
        }
    )
    # Thresholds are set only once training is over, so F1 cannot choose a checkpoint.
    selection_metrics = ("mean_average_precision",)

    def expectation(self, scores: Scores) -> Expectation:
        sentence = message(
            "expect-tags",
            "On new photos, about {right} of 100 tags will be right, where a missed tag counts as much as a wrong one.",
            right=of_100(scores["micro_f1"]),
        )
        return Expectation(scores["micro_f1"], sentence)

    def applies_to(self, data: Annotations) -> bool:
        return any(tags is not None for tags in data.tags)

    def head(self, encoder: TextEncoder, data: Annotations, classes: Sequence[ClassPrompts]) -> Classifier:
        return tagger_of(encoder, classes)

    def targets(self, data: Annotations, head: Classifier) -> Targets:
        """A photo with no tag is scored too, so it gets the number after the last tag's."""
        numbers = {label: number for number, label in enumerate(head.labels)}
        no_tag = [len(numbers)]
        return [[] if tags is None else [numbers[tag] for tag in tags] or no_tag for tags in data.tags]

    def score(self, head: Classifier, images: Vectors, targets: Targets) -> Outcome:
        rows, truth = truth_of(targets, len(head.labels))
        logits = head.logits(images[rows])
        probabilities = head.probabilities(logits)
        given = head.chosen(probabilities)
        right = (given & truth).sum(axis=0)
        true_counts = truth.sum(axis=0)
        either = true_counts + given.sum(axis=0)
        f1 = 2 * right / np.maximum(either, 1)

        per_class = {}
        per_sample = np.zeros(len(rows))
        for tag in np.flatnonzero(true_counts):
            parts = precision_at_each(logits[:, tag], truth[:, tag]) / true_counts[tag]
            per_sample[truth[:, tag]] += parts
            per_class[head.labels[tag]] = ClassScores(
                samples=int(true_counts[tag]),
                average_precision=float(parts.sum()),
                recall=float(right[tag] / true_counts[tag]),
                precision=float(right[tag] / max(given[:, tag].sum(), 1)),
                f1=float(f1[tag]),
            )
        per_sample *= len(rows) / max(len(per_class), 1)
        micro_f1 = _overlap(given, truth)
        scores = {
            "mean_average_precision": float(per_sample.mean()),
            "micro_f1": micro_f1,
            "macro_f1": float(f1[either > 0].mean()) if either.any() else 1.0,
            "calibration_error": calibration_error(probabilities.ravel(), truth.ravel()),
            "per_class": per_class,
        }
        return Outcome(scores, rows, per_sample, top1=micro_f1)

    def score_and_chance(self, scores: Scores, data: Annotations) -> tuple[float, float]:
        # A random ranking has about the tag's share of the images as its precision.
        counts = [tag_scores["samples"] for tag_scores in scores["per_class"].values()]
        return scores["mean_average_precision"], sum(counts) / max(len(counts), 1) / scores["samples"]

    def found_shares(self, scores: Scores) -> dict[str, float]:
        return {label: tag_scores["recall"] for label, tag_scores in scores["per_class"].items()}

    def agreement(self, head: Classifier, images: Vectors, others: Vectors) -> float:
        first, second = (head.chosen(head.probabilities(head.logits(vectors))) for vectors in (images, others))
        return _overlap(first, second)


TAGS = Tags()


class HeldOutTagger(Tagger):
    """A tagger whose logits are known already: it takes those in place of image vectors."""

    def logits(self, images: Vectors) -> Vectors:
        return images


def tagger_with(head: TagHead, tags: Sequence[ClassPrompts], kind: type[Tagger] = Tagger) -> Tagger:
    """The tagger of a head that has these tags, in this order."""
    return kind([tag.label for tag in tags], [tag.name for tag in tags], head.vectors, logit_scale=1, head=head)


def tagger_of(encoder: TextEncoder, tags: Sequence[ClassPrompts]) -> Tagger:
    """The model's tagger for `tags`. Those that it was not fitted to are answered zero-shot."""
    trained = encoder.tagger
    known = set(trained.labels if trained else ())
    new = [tag for tag in tags if tag.label not in known]
    if trained is None or len(new) == len(tags):
        return tagger_with(_zero_shot_head(encoder, tags, anchors=np.empty((0, 0), np.float32)), tags)
    if new:
        old = trained.head
        added = _zero_shot_head(encoder, new, old.anchors)
        columns = {name: np.concatenate([getattr(old, name), getattr(added, name)]) for name in Tagger.PER_TAG}
        trained = replace(
            trained,
            labels=[*trained.labels, *(tag.label for tag in new)],
            names=[*trained.names, *(tag.name for tag in new)],
            head=replace(old, **columns),
        )
    return trained.among([tag.label for tag in tags])


def _zero_shot_head(encoder: TextEncoder, tags: Sequence[ClassPrompts], anchors: Vectors) -> TagHead:
    """A cosine has no level that means "yes", so a tag applies where it beats the mean of the tags."""
    vectors = encoder.embed_classes(tags)
    if len(tags) > 1:
        vectors = vectors - vectors.mean(axis=0)
    return TagHead(
        whitening=np.eye(vectors.shape[1], dtype=np.float32),
        anchors=anchors.reshape(-1, vectors.shape[1]),
        gamma=1.0,
        weights=np.zeros((len(tags), len(anchors))),
        vectors=encoder.logit_scale * vectors,
        biases=np.zeros(len(tags)),
        thresholds=np.full(len(tags), 0.5),
    )


def truth_of(targets: Targets, tag_count: int) -> tuple[NDArray[Any], Marks]:
    """The rows that are scored, and their true tags."""
    rows = np.flatnonzero([len(target) for target in targets])
    truth = np.zeros((len(rows), tag_count + 1), bool)
    for index, row in enumerate(rows):
        truth[index, list(targets[row])] = True
    return rows, truth[:, :-1]


def precision_at_each(scores: NDArray[Any], is_true: Marks) -> NDArray[Any]:
    """For each true image, the precision among those that score as high. Their mean is the average precision."""
    bars = scores[is_true]
    true_ahead = len(bars) - np.searchsorted(np.sort(bars), bars)
    all_ahead = len(scores) - np.searchsorted(np.sort(scores), bars)
    return true_ahead / all_ahead


def _overlap(first: Marks, second: Marks) -> float:
    """The micro-F1 of either against the other."""
    total = first.sum() + second.sum()
    return float(2 * (first & second).sum() / total) if total else 1.0
