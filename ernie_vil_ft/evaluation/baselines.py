"""Evaluates one model on a split, with the images that it was trained on set apart."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ernie_vil_ft.core.errors import Diagnostics
from ernie_vil_ft.core.messages import counted, message, some
from ernie_vil_ft.core.prompts import ClassPrompts
from ernie_vil_ft.core.vectors import Vectors
from ernie_vil_ft.data.split import Split
from ernie_vil_ft.encoders.base import Encoder
from ernie_vil_ft.evaluation.scoring import Evaluation, score_split
from ernie_vil_ft.evaluation.seen import trained_on, without_answers
from ernie_vil_ft.inference.handle import ModelHandle
from ernie_vil_ft.inference.int8 import check_crops
from ernie_vil_ft.inference.reader import MediaReader, with_names
from ernie_vil_ft.inference.samples import embed_samples


@dataclass(frozen=True)
class Benchmark:
    """What every model of a comparison is evaluated on. `gallery` holds more images to retrieve among."""

    split: Split
    gallery: Sequence[Path] = ()
    with_recall: bool = False


@dataclass(frozen=True)
class ModelScores:
    """One model's vectors for a benchmark, from which any part of it can be scored.

    `is_seen` tells which samples the model was trained on. It is None for a model that kept no record of that.
    """

    benchmark: Benchmark
    encoder: Encoder
    classes: Sequence[ClassPrompts]
    images: Vectors
    distractors: Vectors | None
    is_seen: NDArray[np.bool_] | None

    @classmethod
    def of(
        cls, model: ModelHandle, benchmark: Benchmark, classes: Sequence[ClassPrompts], diagnostics: Diagnostics
    ) -> ModelScores:
        """Load the model, and encode the benchmark's images."""
        split = benchmark.split
        is_seen = _seen_samples(model, split, diagnostics)
        source = model.load(diagnostics, classes, split.captions if split.has_own_captions else [])
        encoder = model.at_precision(lambda: check_crops(split.samples, source.images), diagnostics)
        title = message("progress-evaluating", "Evaluating").text
        images = embed_samples(encoder, split.samples, title, model.observer)
        distractors = _embed_gallery(model, encoder, benchmark.gallery, diagnostics)
        return cls(benchmark, encoder, classes, images, distractors, is_seen)

    @property
    def seen_count(self) -> int | None:
        """How many of the samples it was trained on, if that is known."""
        if self.is_seen is None:
            return None
        return int(self.is_seen.sum())

    def on_all(self) -> Evaluation:
        """Evaluate on every sample."""
        return self._score(self.benchmark.split)

    def on_unseen(self, *others: ModelScores) -> tuple[Split, Evaluation] | None:
        """Evaluate on the samples that neither it nor `others` were trained on. None if too few are left."""
        left_out = np.zeros(len(self.images), bool)
        for scores in (self, *others):
            if scores.is_seen is not None:
                left_out |= scores.is_seen
        rest = without_answers(self.benchmark.split, left_out)
        if rest is None:
            return None
        evaluation = self._score(rest)
        evaluation.scores["samples"] = int((~left_out).sum())
        return rest, evaluation

    def _score(self, split: Split) -> Evaluation:
        asks_for_recall = self.benchmark.with_recall or self.benchmark.split.has_own_captions
        return score_split(self.encoder, split, self.images, self.classes, asks_for_recall, self.distractors)


def _seen_samples(model: ModelHandle, split: Split, diagnostics: Diagnostics) -> NDArray[np.bool_] | None:
    is_seen = trained_on(model.seen, split)
    if model.record and model.record.data_fingerprint.startswith(split.fingerprint()):
        is_seen[:] = True  # Every release records this much: it is the very split that the model was trained on.
    elif not model.seen.is_complete:
        diagnostics.warning(
            "training-images-unrecorded",
            "{model}, or a model that it was tuned from, has no list of its training images: an earlier ernie-ft "
            "kept none. If some of these images were among them, its scores are too high.",
            model=model.name,
        )
        if model.trust is None:
            return None

    if is_seen.any():
        ids = [sample.image_id for sample, seen in zip(split.samples, is_seen) if seen]
        diagnostics.warning(
            "images-seen-in-training",
            "{model} was trained on {count:,} of these {total:,} images, such as {ids}. Scores that include them are "
            "too high: judge it by those of the unseen images, or evaluate on new photos.",
            model=model.name,
            count=len(ids),
            total=len(split),
            ids=some(ids[:2]),
        )
    return is_seen


def _embed_gallery(
    model: ModelHandle, encoder: Encoder, gallery: Sequence[Path], diagnostics: Diagnostics
) -> Vectors | None:
    if not gallery:
        return None
    reader = MediaReader(encoder, model.frames, diagnostics, model.observer, use_cache=True)
    chunks = [np.empty((0, encoder.embed_dim), np.float32)]
    for _, vectors in reader.embed(with_names(gallery), message("progress-encoding", "Encoding").text):
        chunks.append(vectors)
    if reader.skipped:
        diagnostics.warning(
            "gallery-files-skipped",
            "{count} of --gallery cannot be read: {files}.",
            count=counted(len(reader.skipped), "file"),
            files=some(f"{entry['path']} ({entry['reason']})" for entry in reader.skipped),
        )
    return np.concatenate(chunks)
