"""Evaluates a model on a split, and compares two evaluations."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ernie_vil_ft.core.errors import Diagnostics
from ernie_vil_ft.core.messages import some
from ernie_vil_ft.core.names import Metric
from ernie_vil_ft.core.prompts import ClassPrompts
from ernie_vil_ft.core.vectors import Vectors
from ernie_vil_ft.data.split import Split
from ernie_vil_ft.encoders.base import Encoder
from ernie_vil_ft.evaluation.verdict import compare, verdict_text
from ernie_vil_ft.formats.results.scores import Scores, Verdict
from ernie_vil_ft.tasks.captions import retrieval_scores
from ernie_vil_ft.tasks.classes import Predictions, classification_scores, predict_classes


@dataclass
class Evaluation:
    """One model on one split.

    `per_sample_scores` holds each sample's part in each metric. `predictions` are of the labelled samples.
    """

    scores: Scores
    images: Vectors
    per_sample_scores: dict[str, NDArray[Any]] = field(default_factory=dict)
    predictions: Predictions | None = None
    texts: Vectors | None = None

    @property
    def primary_metric(self) -> Metric:
        """Accuracy where there are classes, and else mean recall."""
        if self.predictions is None:
            return "mean_recall"
        return "accuracy"


def candidate_classes(
    split: Split, trained: tuple[ClassPrompts, ...], diagnostics: Diagnostics
) -> tuple[ClassPrompts, ...]:
    """The classes to choose among: the model's own, in its own prompts as in `predict`, and any new ones.

    Data that shares no class with the model is another task, and has only its own.
    """
    trained_prompts = {image_class.label: image_class.prompts for image_class in trained}
    new = []
    reworded = []
    for image_class in split.classes:
        if image_class.label not in trained_prompts:
            new.append(image_class)
        elif image_class.prompts != trained_prompts[image_class.label]:
            reworded.append(image_class.label)
    if len(new) == len(split.classes):
        return split.classes
    if new:
        diagnostics.warning(
            "classes-not-trained",
            "{data} has classes that the model was not trained on: {labels}. They are evaluated zero-shot.",
            data=split.origin,
            labels=some(image_class.label for image_class in new),
        )
    if reworded:
        diagnostics.warning(
            "prompts-differ",
            "{data} has other prompts for {labels}. Those used in training are scored.",
            data=split.origin,
            labels=some(reworded),
        )
    return (*trained, *new)


def score_split(
    encoder: Encoder,
    split: Split,
    images: Vectors,
    classes: Sequence[ClassPrompts],
    with_recall: bool = False,
    distractors: Vectors | None = None,
) -> Evaluation:
    """Evaluate on `images`, the vectors of the split's samples.

    `with_recall` adds retrieval on class prompts. `distractors` are more images to retrieve among, with no captions.
    """
    evaluation = Evaluation(Scores(split=split.name, samples=len(split)), images)
    if split.has_labels:
        _add_classification(evaluation, encoder, split, classes)
    if split.has_own_captions or with_recall:
        _add_retrieval(evaluation, encoder, split, distractors)
    return evaluation


def verdict_on(
    baseline: Mapping[str, ArrayLike], scored: Evaluation, metric: str | None = None, chose_checkpoint: bool = False
) -> Verdict:
    """Compare `scored` with `baseline`, another model's `per_sample_scores` on the same split.

    A `metric` that has no per-sample scores gives way to the primary one.
    """
    compared = scored.primary_metric
    if metric in scored.per_sample_scores:
        compared = cast(Metric, metric)
    verdict: Verdict = {
        "split": scored.scores["split"],
        "metric": compared,
        **compare(baseline[compared], scored.per_sample_scores[compared]),
        "chose_checkpoint": chose_checkpoint,
        "text": "",
    }
    verdict["text"] = verdict_text(verdict)
    return verdict


def _add_classification(
    evaluation: Evaluation, encoder: Encoder, split: Split, classes: Sequence[ClassPrompts]
) -> None:
    class_indices = {image_class.label: index for index, image_class in enumerate(classes)}
    rows = []
    truth = []
    for row, sample in enumerate(split.samples):
        if sample.label is not None:
            rows.append(row)
            truth.append(class_indices[sample.label])
    images = evaluation.images
    if len(rows) < len(images):
        images = images[rows]
    predictions = predict_classes(images, encoder.embed_classes(classes), np.array(truth), encoder.logit_scale)
    evaluation.predictions = predictions
    evaluation.scores = {**evaluation.scores, **classification_scores(predictions, list(class_indices))}
    evaluation.per_sample_scores["accuracy"] = predictions.is_right.astype(int)


def _add_retrieval(evaluation: Evaluation, encoder: Encoder, split: Split, distractors: Vectors | None) -> None:
    text_indices = {caption: index for index, caption in enumerate(split.captions)}
    texts_of_image = []
    for captions in split.true_captions:
        texts_of_image.append([text_indices[caption] for caption in captions])
    evaluation.texts = encoder.embed_texts(split.captions)
    gallery = evaluation.images
    if distractors is not None:
        gallery = np.concatenate([gallery, distractors])
        texts_of_image += [[] for _ in distractors]
    recalls, per_sample = retrieval_scores(gallery, evaluation.texts, texts_of_image)
    evaluation.scores = {**evaluation.scores, **recalls}
    evaluation.per_sample_scores["mean_recall"] = per_sample
