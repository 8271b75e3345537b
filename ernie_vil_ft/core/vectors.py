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


def row_chunks(rows: int, columns: int) -> Iterator[slice]:
    """Slices of the rows of a table of scores, each small enough to hold in memory."""
    step = max(1, _SCORES_AT_ONCE // columns)
    for start in range(0, rows, step):
        yield slice(start, start + step)
