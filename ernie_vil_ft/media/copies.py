"""Groups exact and near copies of a picture by a perceptual hash, without comparing all pairs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

_SIDE = 32
_FREQUENCIES = 10
_TINT_SIDE = 2
PATTERN_BYTES = _FREQUENCIES**2
TINT_BYTES = 2 * _TINT_SIDE**2
SIGNATURE_BYTES = PATTERN_BYTES + TINT_BYTES
_COSINES = np.cos(np.pi * np.outer(np.arange(_FREQUENCIES), np.arange(_SIDE) + 0.5) / _SIDE).astype(np.float32)
# Photos are mostly their coarsest light and shade. Weighting by frequency makes the detail count as well.
_WEIGHTS = np.hypot(*np.indices((_FREQUENCIES, _FREQUENCIES))).astype(np.float32)
_FLAT = 200

_LEAST_CORRELATION = 0.88
_MOST_TINT_GAP = 16
_ROUNDS = 32
_NEIGHBOURS = 8
_KEY_BITS = 32
_CHUNK = 16_384


def signature_of(pictures: Sequence[Image.Image]) -> bytes:
    """Describe a photo or a clip, in a way that survives resizing, recompression, small crops and brightening.

    Signed bytes: the pattern of light, which is all 0 for a flat picture, then the tint of each quarter.
    """
    thumbnails = [picture.resize((_SIDE, _SIDE), Image.Resampling.BOX).convert("YCbCr") for picture in pictures]
    planes = np.mean([np.asarray(thumbnail) for thumbnail in thumbnails], axis=0, dtype=np.float32)
    pattern = (_COSINES @ planes[..., 0] @ _COSINES.T * _WEIGHTS).ravel()
    peak = np.abs(pattern).max()
    gain = 0
    if peak > _FLAT:
        gain = 127 / peak
    pattern = pattern * gain
    block = _SIDE // _TINT_SIDE
    tint = planes[..., 1:].reshape(_TINT_SIDE, block, _TINT_SIDE, block, 2).mean(axis=(1, 3)).ravel() - 128
    return np.concatenate([pattern, tint]).round().astype(np.int8).tobytes()


def copy_groups(hashes: Sequence[str], signatures: Sequence[bytes] | None) -> list[str]:
    """For each picture, the smallest hash in its group. With no perceptual hashes, only equal files are grouped."""
    if signatures is None:
        return list(hashes)
    distinct = dict(sorted(zip(hashes, signatures)))
    table = np.frombuffer(b"".join(distinct.values()), np.int8).reshape(len(distinct), -1)
    ordered = list(distinct)
    group_of = {image_hash: ordered[root] for image_hash, root in zip(ordered, _link_alike(table))}
    return [group_of[image_hash] for image_hash in hashes]


def has_copy_among(signatures: NDArray[np.uint8], known: NDArray[np.uint8]) -> NDArray[np.bool_]:
    """For each row of `signatures`, whether it is a copy of some row of `known`."""
    if not len(signatures) or not len(known):
        return np.zeros(len(signatures), bool)
    roots = np.array(_link_alike(np.concatenate([known, signatures]).view(np.int8)))
    return roots[len(known) :] < len(known)


def are_alike(first: NDArray[Any], second: NDArray[Any]) -> NDArray[np.bool_]:
    """Whether the pictures are copies, row by row, for two tables of perceptual hashes."""
    first_patterns = first[:, :PATTERN_BYTES].astype(np.float32)
    second_patterns = second[:, :PATTERN_BYTES].astype(np.float32)
    norms = np.sqrt(_row_products(first_patterns, first_patterns) * _row_products(second_patterns, second_patterns))
    is_correlated = _row_products(first_patterns, second_patterns) > _LEAST_CORRELATION * norms
    tint_gaps = np.abs(first[:, PATTERN_BYTES:].astype(np.int16) - second[:, PATTERN_BYTES:]).max(axis=1)
    return is_correlated & (tint_gaps <= _MOST_TINT_GAP)


def _row_products(first: NDArray[Any], second: NDArray[Any]) -> NDArray[Any]:
    return np.einsum("ij,ij->i", first, second)


def _link_alike(table: NDArray[np.int8]) -> list[int]:
    """The first row of each row's group, by locality-sensitive hashing and union-find.

    Each round sorts the pictures by which side of some random planes they lie on, and compares only neighbours.
    Alike pictures lie on the same side of most planes, so in some round they are almost sure to meet.
    """
    parents = np.arange(len(table))

    def root(index: int) -> int:
        while parents[index] != index:
            parents[index] = parents[parents[index]]
            index = parents[index]
        return index

    random = np.random.default_rng(0)
    for _ in range(_ROUNDS):
        planes = random.normal(size=(PATTERN_BYTES, _KEY_BITS)).astype(np.float32)
        order = _order_by_sides(table, planes)
        for start in range(0, len(table), _CHUNK):
            indices = order[start : start + _CHUNK + _NEIGHBOURS]
            rows = table[indices]
            for gap in range(1, min(_NEIGHBOURS + 1, len(indices))):
                is_apart = parents[indices[:-gap]] != parents[indices[gap:]]
                for position in np.flatnonzero(are_alike(rows[:-gap], rows[gap:]) & is_apart):
                    roots = (root(indices[position]), root(indices[position + gap]))
                    parents[max(roots)] = min(roots)
    return [root(index) for index in range(len(table))]


def _order_by_sides(table: NDArray[np.int8], planes: NDArray[np.float32]) -> NDArray[np.intp]:
    sides = []
    for start in range(0, len(table), _CHUNK):
        patterns = table[start : start + _CHUNK, :PATTERN_BYTES]
        sides.append(np.packbits(patterns @ planes > 0, axis=1))
    return np.argsort(np.concatenate(sides).view(">u4").ravel(), kind="stable")
