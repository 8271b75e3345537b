"""Chooses between the square crop and the whole picture, by trying both on some of the training photos.

Padding costs a few points where the crop loses nothing, and the stock processor can only crop. So the crop stays
unless the whole picture is clearly better.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ernie_vil_ft.core.messages import message
from ernie_vil_ft.core.names import Fit
from ernie_vil_ft.core.parallel import evenly_spaced
from ernie_vil_ft.data.split import Split
from ernie_vil_ft.evaluation.scoring import score_split
from ernie_vil_ft.evaluation.verdict import compare
from ernie_vil_ft.tasks.cross_validation import LabelledVectors, cross_validate
from ernie_vil_ft.training.scorer import GroupEncoder

_PHOTOS_TRIED = 192
_MIN_PHOTOS_A_CLASS = 8
_PHOTOS_MEASURED = 64
# It is tried where the crop drops a fifth or more, of one picture in five or more.
_MAX_KEPT_SHARE = 0.8
_MIN_SHARE_CUT = 0.2


def choose_fit(split: Split, images: GroupEncoder) -> Fit:
    """The fit to train with, which a note explains wherever there was a choice."""
    encoder = images.encoder
    sizes = [sample.pictures()[0].size for sample in evenly_spaced(split.samples, _PHOTOS_MEASURED)]
    if np.mean([min(size) / max(size) <= _MAX_KEPT_SHARE for size in sizes]) < _MIN_SHARE_CUT:
        return "crop"
    tried, labels = _sample(split)
    settings = encoder.images
    scores = {}
    fit: Fit
    for fit in ("crop", "pad"):
        encoder.images = replace(settings, fit=fit)
        scores[fit], rows = _per_sample_scores(tried, labels, images)
    encoder.images = settings
    if not len(rows):
        return "crop"
    comparison = compare(scores["crop"], scores["pad"], np.arange(len(rows)))
    if comparison["outcome"] == "better":
        note = message(
            "chose-pad",
            "The model will see the whole picture, padded to a square: on {count:,} of your photos that scored "
            "{pad:.2f}, and the square crop {crop:.2f}.",
            count=len(rows),
            pad=comparison["after"],
            crop=comparison["before"],
        )
        images.observer.note(note.text)
        return "pad"
    note = message(
        "chose-crop",
        "The model will see a square from the middle of each picture: on {count:,} of your photos that scored "
        "{crop:.2f}, and the whole picture {pad:.2f}.",
        count=len(rows),
        pad=comparison["after"],
        crop=comparison["before"],
    )
    images.observer.note(note.text)
    return "crop"


def _sample(split: Split) -> tuple[Split, NDArray[Any] | None]:
    """Some photos of some classes, with their class numbers. Captions that repeat are classes too."""
    if not split.classes and not split.captions_repeat:
        return split.select(evenly_spaced(range(len(split)), _PHOTOS_TRIED)), None
    by_class = defaultdict(list)
    for row, sample in enumerate(split.samples):
        by_class[sample.all_labels or sample.captions].append(row)
    classes = sorted(by_class.values(), key=len, reverse=True)[: _PHOTOS_TRIED // _MIN_PHOTOS_A_CLASS]
    chosen = [evenly_spaced(rows, _PHOTOS_TRIED // len(classes)) for rows in classes]
    return split.select(np.concatenate(chosen)), np.repeat(np.arange(len(chosen)), list(map(len, chosen)))


def _per_sample_scores(
    split: Split, labels: NDArray[Any] | None, images: GroupEncoder
) -> tuple[NDArray[Any], NDArray[Any]]:
    """The score of each row that has one, and those rows: of a discriminant, or of the base model for free captions."""
    vectors = images.embed(split.samples, message("progress-framing", "Trying the crop"))
    if labels is None:
        evaluation = score_split(images.encoder, split, vectors, ())
        outcome = evaluation.outcomes[evaluation.task]
        return outcome.per_sample, outcome.rows
    held_out = cross_validate(
        LabelledVectors(vectors, labels, split.groups, np.ones(len(labels), bool)), labels.max() + 1
    )
    return held_out.logits.argmax(axis=1) == held_out.images.labels, held_out.rows
