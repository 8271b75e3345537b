"""Measures how far a finished model can be trusted: its temperature, its held-out answers, and what it knows."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Callable

import numpy as np
from numpy.typing import NDArray

from ernie_vil_ft.core.prompts import ClassPrompts
from ernie_vil_ft.core.vectors import Vectors
from ernie_vil_ft.data.split import Sample, Split
from ernie_vil_ft.encoders.base import Encoder
from ernie_vil_ft.evaluation.seen import trained_on
from ernie_vil_ft.formats.trust_file import HeldOutAnswers, SeenImages, TrainingProfile, Trust
from ernie_vil_ft.tasks.calibration import MIN_IMAGES_TO_CALIBRATE, fit_logit_scale
from ernie_vil_ft.tasks.classes import predict_classes
from ernie_vil_ft.tasks.unknown import MAX_PHOTOS, NO_CLASS, balanced_sample, fit_profile

# These bound the time that it takes, and the size of what is stored.
_MAX_HELD_OUT = 10_000
_MAX_COSINES = 1 << 22

Embed = Callable[[Sequence[Sample]], Vectors]


@dataclass(frozen=True)
class Assessment:
    """The caller must put `logit_scale` into the model, since `trust` assumes it. None leaves the model's own."""

    trust: Trust
    logit_scale: float | None


def assess(
    encoder: Encoder, classes: Sequence[ClassPrompts], seen: SeenImages, train: Split, valid: Split | None, embed: Embed
) -> Assessment:
    """Assess the final weights of a model of `classes`. `embed` encodes samples with those weights.

    Validation images that the model or an ancestor was trained on are left out.
    """
    held_out: list[Sample] = []
    if valid:
        unseen_rows = np.flatnonzero(~trained_on(seen, valid))
        held_out = [valid.samples[row] for row in unseen_rows[_evenly(len(unseen_rows), _MAX_HELD_OUT)]]
    vectors = embed(held_out) if held_out else np.empty((0, encoder.embed_dim), np.float32)
    profile = _profile(train, classes, vectors, embed)

    truth = _class_indices(held_out, classes)
    is_labelled = truth != NO_CLASS
    if len(classes) < 2 or is_labelled.sum() < MIN_IMAGES_TO_CALIBRATE:
        return Assessment(Trust(seen, profile=profile), logit_scale=None)
    vectors = vectors[is_labelled]
    truth = truth[is_labelled]
    class_vectors = encoder.embed_classes(classes)
    rows = _evenly(len(truth), _MAX_COSINES // len(classes))
    logit_scale = fit_logit_scale(vectors[rows] @ class_vectors.T, truth[rows])
    predictions = predict_classes(vectors, class_vectors, truth, logit_scale)
    answers = HeldOutAnswers(confidence=predictions.confidence, is_right=predictions.is_right)
    return Assessment(Trust(seen, answers, profile), logit_scale)


def _profile(train: Split, classes: Sequence[ClassPrompts], held_out: Vectors, embed: Embed) -> TrainingProfile | None:
    # A mixture of datasets may repeat its samples, and a copy would pass for a near neighbour.
    distinct = list({sample.image_hash: sample for sample in train.samples}.values())
    if len(distinct) < 3:
        return None
    indices = _class_indices(distinct, classes)
    rows = balanced_sample(indices, MAX_PHOTOS)
    return fit_profile(embed([distinct[row] for row in rows]), indices[rows], held_out)


def _class_indices(samples: Sequence[Sample], classes: Sequence[ClassPrompts]) -> NDArray[Any]:
    by_label: dict[str | None, int] = {image_class.label: index for index, image_class in enumerate(classes)}
    return np.array([by_label.get(sample.label, NO_CLASS) for sample in samples], np.int64)


def _evenly(count: int, limit: int) -> NDArray[Any]:
    """Up to `limit` of the first `count` indices, evenly spread."""
    return np.linspace(0, count - 1, min(count, limit)).round().astype(np.int64)
