"""Runs the frozen blocks of a partly tuned image tower once, where every epoch would give them the same pictures."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
import paddle
from numpy.typing import NDArray

from ernie_vil_ft.core.messages import message
from ernie_vil_ft.core.observer import Observer
from ernie_vil_ft.core.parallel import batched
from ernie_vil_ft.core.vectors import Vectors, l2_normalize
from ernie_vil_ft.data.split import Split
from ernie_vil_ft.encoders.cache import cached_table
from ernie_vil_ft.inference.encoding import cache_key, center_crops
from ernie_vil_ft.model.encoder import PaddleEncoder
from ernie_vil_ft.preflight.plan import Plan

ENCODING = message("encoding-training-images", "Encoding")
_ROWS_AT_ONCE = 16


@dataclass(frozen=True)
class ActivationCache:
    """`states` has what the frozen blocks make of each frame, and `ends` where each sample's frames end."""

    frozen_blocks: int
    states: NDArray[np.float32]
    ends: NDArray[Any]

    def of_row(self, row: int) -> NDArray[np.float32]:
        """The states of one sample's frames."""
        start = self.ends[row - 1] if row else 0
        return np.array(self.states[start : self.ends[row]])

    def embed(self, encoder: PaddleEncoder, rows: Iterable[int]) -> Vectors:
        """The unit vectors of some samples, through the tuned blocks alone."""
        encoder.network.eval()
        features = []
        with paddle.no_grad():
            for batch in batched(rows, _ROWS_AT_ONCE):
                clips = [self.of_row(row) for row in batch]
                features.append(encoder.clip_features(clips, self.frozen_blocks).numpy())
        return l2_normalize(np.concatenate(features))


def cache_activations(plan: Plan, split: Split, encoder: PaddleEncoder, observer: Observer) -> ActivationCache | None:
    """Run the frozen blocks over a split. Returns None where they must run each time."""
    frozen_blocks = plan.cached_blocks
    if frozen_blocks == 0:
        return None
    samples = split.samples
    ends = np.cumsum([sample.frame_count for sample in samples])
    frames = chain.from_iterable(center_crops(encoder, samples, ENCODING.text, observer))
    states = cached_table(
        cache_key(lambda: encoder.image_fingerprint(frozen_blocks), samples),
        (int(ends[-1]), encoder.network.image_tokens, encoder.embed_dim),
        encoder.image_states(frames, frozen_blocks),
        observer.warn,
    )
    if states is None:
        return None
    return ActivationCache(frozen_blocks, states, ends)
