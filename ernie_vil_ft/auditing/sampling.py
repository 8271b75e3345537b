"""Chooses rows of a dataset: in chunks, as a sample that stands for all, or as the most typical of a class."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from ernie_vil_ft.core.vectors import Vectors

Indices = NDArray[np.int64]
_CHUNK_ROWS = 1024

_MAX_CONSIDERED = 300


def chunks(count: int) -> Iterator[slice]:
    """Slices that cover `count` rows."""
    for start in range(0, count, _CHUNK_ROWS):
        yield slice(start, min(start + _CHUNK_ROWS, count))


def representatives(labels: Indices, count: int) -> Indices:
    """At most `count` rows, in order, and always the same ones.

    A class's share grows with the square root of its size, so that a rare class is not left out.
    """
    if len(labels) <= count:
        return np.arange(len(labels))
    shuffled = np.random.default_rng(0).permutation(len(labels))
    by_class = shuffled[np.argsort(labels[shuffled], kind="stable")]
    sizes = np.bincount(labels)
    class_starts = np.cumsum(sizes) - sizes
    rank_in_class = np.arange(len(labels)) - class_starts[labels[by_class]]
    turn = rank_in_class / np.sqrt(sizes[labels[by_class]])
    return np.sort(by_class[np.argsort(turn, kind="stable")[:count]])


def typical_rows(vectors: Vectors, rows: Sequence[int], count: int) -> list[int]:
    """Up to `count` of `rows`. Each next one is that which is nearest to the most rows that none yet resembles."""
    considered = list(rows[:: max(1, len(rows) // _MAX_CONSIDERED)])
    similarity = vectors[considered] @ vectors[considered].T
    covered = np.full(len(considered), -1.0)
    chosen: list[int] = []
    for _ in range(min(count, len(considered))):
        coverage = np.maximum(similarity, covered).sum(axis=1)
        coverage[chosen] = -np.inf
        chosen.append(int(coverage.argmax()))
        covered = np.maximum(covered, similarity[chosen[-1]])
    return [considered[index] for index in chosen]
