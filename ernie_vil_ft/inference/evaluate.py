"""Scores a model on a split."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ernie_vil_ft.core.errors import Findings
from ernie_vil_ft.core.machine import available_cores
from ernie_vil_ft.core.observer import Observer
from ernie_vil_ft.core.parallel import map_ahead
from ernie_vil_ft.core.prompts import ClassPrompts
from ernie_vil_ft.core.text import some
from ernie_vil_ft.data.split import Sample, Split
from ernie_vil_ft.media.preprocess import Pixels, centre_crop
from ernie_vil_ft.scoring.classification import classification_scores
from ernie_vil_ft.scoring.retrieval import Vectors, retrieval_scores

if TYPE_CHECKING:
    from ernie_vil_ft.model.encoder import Encoder


def embed_samples(encoder: Encoder, samples: Sequence[Sample], title: str, observer: Observer) -> Vectors:
    def crop(sample: Sample) -> list[Pixels]:
        return [centre_crop(picture, encoder.images) for picture in sample.pictures()]

    def crops() -> Iterator[list[Pixels]]:
        with observer.progress(title, len(samples), "image") as advance:
            for frames in map_ahead(crop, samples, available_cores()):
                advance(1)
                yield frames

    return encoder.embed_media(crops())


def candidate_classes(split: Split, trained: tuple[ClassPrompts, ...], findings: Findings) -> tuple[ClassPrompts, ...]:
    """The model's own classes where they cover the data, so that the scores are those of `predict`."""
    known = {one.label: one for one in trained}
    if not split.classes or any(one.label not in known for one in split.classes):
        return split.classes
    if reworded := [one.label for one in split.classes if one.prompts != known[one.label].prompts]:
        findings.warn(f"{split.origin} has other prompts for {some(reworded)}. Those used in training are scored.")
    return trained


def score_split(encoder: Encoder, split: Split, images: Vectors, classes: Sequence[ClassPrompts]) -> dict[str, Any]:
    """`images` holds the vectors of the split's samples."""
    scores: dict[str, Any] = {"split": split.name, "samples": len(split)}
    if split.has_labels:
        places = {one.label: place for place, one in enumerate(classes)}
        labelled = {row: sample.label for row, sample in enumerate(split.samples) if sample.label is not None}
        truth = np.array([places[label] for label in labelled.values()])
        predicted = (images[list(labelled)] @ encoder.embed_classes(classes).T).argmax(axis=1)
        scores.update(classification_scores(truth, predicted, list(places)))
    if split.has_own_captions:
        places = {caption: place for place, caption in enumerate(split.captions)}
        answers = [[places[caption] for caption in captions] for captions in split.true_captions]
        scores.update(retrieval_scores(images, encoder.embed_texts(split.captions), answers))
    return scores
