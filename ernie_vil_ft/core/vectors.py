"""Embeddings as arrays."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

Vectors = NDArray[np.float32]
# The bounds on what a finished model multiplies cosines by.
MIN_LOGIT_SCALE = 1.0
MAX_LOGIT_SCALE = 1000.0

_SCORES_AT_ONCE = 1 << 24


def l2_normalize(vectors: Vectors) -> Vectors:
    """Scale each row to length 1. A row of zeros stays as it is."""
    lengths = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return vectors / np.maximum(lengths, np.float32(1e-12))


def similarities(queries: Vectors, items: Vectors) -> Iterator[tuple[slice, Vectors]]:
    """The dot products of a chunk of the queries at a time with all the items."""
    step = max(1, _SCORES_AT_ONCE // len(items))
    for start in range(0, len(queries), step):
        rows = slice(start, start + step)
        yield rows, queries[rows] @ items.T
