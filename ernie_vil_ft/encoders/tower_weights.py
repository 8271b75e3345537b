"""A tower as NumPy arrays, from which a graph can be written without Paddle."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float32]
# What PaddleNLP adds to the attention logits of padding.
PADDING_LOGIT = -1e4


@dataclass(frozen=True)
class TowerWeights:
    """`arrays` has PaddleNLP's names for the weights, from the tower down. `epsilon` is that of its layer norms."""

    arrays: Mapping[str, Array]
    blocks: int
    heads: int
    activation: str
    epsilon: float


@dataclass(frozen=True)
class TextWeights(TowerWeights):
    """The text tower. It masks `padding_token`, and any task embedding that it adds is number `task_id`."""

    padding_token: int
    task_id: int


@dataclass(frozen=True)
class FirstNormConstants:
    """What the image tower's first norm makes of the position embeddings alone. See model/export_source.py."""

    std: Array
    normalized: Array
    gain: Array
    output: Array
    # A product with it takes a mean. Paddle Inference 3.3 prints to stdout when a graph has a real one.
    averaging: Array


def first_norm_constants(positions: Array, weight: Array, bias: Array, epsilon: float) -> FirstNormConstants:
    """Compute the constants in float64, and round them once."""
    exact = positions.astype(np.float64)
    std = np.sqrt(exact.var(-1, keepdims=True) + epsilon)
    normalized = (exact - exact.mean(-1, keepdims=True)) / std
    return FirstNormConstants(
        std=std.astype(np.float32),
        normalized=normalized.astype(np.float32),
        gain=weight,
        output=(normalized * weight + bias).astype(np.float32),
        averaging=np.full((len(weight), 1), 1 / len(weight), dtype=np.float32),
    )
