"""Encodes and evaluates a split with all the processes of a run."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import paddle
from numpy.typing import NDArray

from ernie_vil_ft.core.messages import Message, message
from ernie_vil_ft.core.observer import Observer
from ernie_vil_ft.core.prompts import ClassPrompts
from ernie_vil_ft.core.vectors import Vectors
from ernie_vil_ft.data.split import Sample, Split
from ernie_vil_ft.encoders.base import Encoder
from ernie_vil_ft.evaluation.scoring import Evaluation, score_split
from ernie_vil_ft.evaluation.verdict import split_title
from ernie_vil_ft.inference.encoding import embed_samples
from ernie_vil_ft.model.encoder import PaddleEncoder
from ernie_vil_ft.training.activation_cache import ENCODING, ActivationCache
from ernie_vil_ft.training.distributed import ProcessGroup


@dataclass(frozen=True)
class GroupEncoder:
    """Embeds samples with every process: each takes its share, with no padding or repeats, and all get the whole."""

    encoder: PaddleEncoder
    group: ProcessGroup
    observer: Observer
    # Takes over the encoder's images, where it is set.
    quantized: Encoder | None = None

    @property
    def image_encoder(self) -> Encoder:
        """The encoder that images go through."""
        return self.quantized or self.encoder

    def embed(self, samples: Sequence[Sample], title: Message = ENCODING, use_cache: bool = True) -> Vectors:
        """The unit vector of each sample."""
        share = self.group.share(len(samples))
        local = embed_samples(
            self.image_encoder, samples[share.start : share.stop], title.text, self.observer, use_cache
        )
        for warning in self.image_encoder.warnings:
            self.observer.warn(warning)
        if self.group.world_size == 1:
            return local
        return self.group.all_gather(paddle.to_tensor(local), len(samples)).numpy()


@dataclass
class SplitScorer:
    """Evaluates the model, as it is at the time, on one split. A frozen image tower encodes it only once.

    The samples of `is_seen` were trained on, and count in no score unless that would leave nothing.
    """

    images: GroupEncoder
    split: Split
    classes: tuple[ClassPrompts, ...]
    tunes_images: bool
    is_seen: NDArray[np.bool_]
    activations: ActivationCache | None = None
    # Those of the last evaluation.
    vectors: Vectors | None = None

    def evaluate(self, use_cache: bool) -> Evaluation:
        """Evaluate the model. `use_cache` is for the base and the final weights, whose vectors will be needed again."""
        if self.activations:
            self.vectors = self.activations.embed(self.images.encoder, range(len(self.split)))
        elif self.vectors is None or self.tunes_images:
            title = message("scoring-in-training", "Scoring {split}", split=split_title(self.split.name))
            self.vectors = self.images.embed(self.split.samples, title, use_cache or not self.tunes_images)
        return self.evaluate_again()

    def evaluate_again(self) -> Evaluation:
        """Evaluate with the image vectors of the last time, which a new logit scale does not change."""
        assert self.vectors is not None
        evaluation = score_split(self.images.encoder, self.split, self.vectors, self.classes)
        return evaluation.without(self.is_seen) or evaluation
