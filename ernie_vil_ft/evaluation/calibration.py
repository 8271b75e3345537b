"""Calibrates a finished model: its temperature, its answers on held-out images, and which photos it knows."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Callable

import numpy as np

from ernie_vil_ft.core.parallel import evenly_spaced
from ernie_vil_ft.core.prompts import ClassPrompts
from ernie_vil_ft.core.vectors import Vectors
from ernie_vil_ft.data.split import Sample, Split
from ernie_vil_ft.evaluation.seen import trained_on
from ernie_vil_ft.formats.trust_file import SeenImages, TrainingProfile, Trust
from ernie_vil_ft.tasks.registry import tasks_of
from ernie_vil_ft.tasks.task import Calibration
from ernie_vil_ft.tasks.unknown import MAX_PHOTOS, NO_CLASS, balanced_sample, fit_profile

if TYPE_CHECKING:
    from ernie_vil_ft.model.encoder import PaddleEncoder

# It bounds the time that calibrating takes, and the size of what is stored.
_MAX_HELD_OUT = 10_000

Embed = Callable[[Sequence[Sample]], Vectors]


def calibrate(
    encoder: PaddleEncoder,
    classes: Sequence[ClassPrompts],
    seen: SeenImages,
    train: Split,
    valid: Split | None,
    embed: Embed,
) -> Trust:
    """Set the logit scale of a model of `classes`, and return what is stored beside it.

    `embed` encodes samples with the final weights. Validation images that the model or an ancestor was trained on are
    left out.
    """
    unseen: list[Sample] = []
    if valid:
        unseen = [sample for sample, is_seen in zip(valid.samples, trained_on(seen, valid)) if not is_seen]
    held_out = replace(valid or train, samples=evenly_spaced(unseen, _MAX_HELD_OUT))
    vectors = embed(held_out.samples) if held_out else np.empty((0, encoder.embed_dim), np.float32)
    profile = _profile(train, classes, vectors, embed)
    calibration = _calibration(encoder, classes, held_out, vectors)
    if calibration is None:
        return Trust(seen, profile=profile)
    encoder.set_logit_scale(calibration.logit_scale)
    return Trust(seen, calibration.answers, profile)


def _calibration(
    encoder: PaddleEncoder, classes: Sequence[ClassPrompts], held_out: Split, vectors: Vectors
) -> Calibration | None:
    if not classes or not held_out.has_labels:
        return None
    task = tasks_of(held_out)[0]
    head = task.head(encoder, held_out, classes)
    return task.calibrate(head, vectors, task.targets(held_out, head))


def _profile(train: Split, classes: Sequence[ClassPrompts], held_out: Vectors, embed: Embed) -> TrainingProfile | None:
    # A mixture of datasets may repeat its samples, and a copy would pass for a near neighbour.
    distinct = list({sample.image_hash: sample for sample in train.samples}.values())
    if len(distinct) < 3:
        return None
    numbers: dict[str | None, int] = {image_class.label: number for number, image_class in enumerate(classes)}
    labels = np.array([numbers.get(sample.label, NO_CLASS) for sample in distinct], np.int64)
    rows = balanced_sample(labels, MAX_PHOTOS)
    return fit_profile(embed([distinct[row] for row in rows]), labels[rows], held_out)
