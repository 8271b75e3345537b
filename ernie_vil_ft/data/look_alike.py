"""Finds the photos of a class that look alike, with no model.

People photograph one thing several times in one place. Such photos share their colours and much of their layout, so
Ward's clustering of those puts most of them together. It would also cluster independent photos, by their colours, and
a class would then be tested on a colour that it has never seen. So a cluster must be more alike than chance.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from ernie_vil_ft.core.parallel import evenly_spaced, map_ahead
from ernie_vil_ft.data.split import Split
from ernie_vil_ft.system.hardware import available_cores

# About how many photos people take of one thing. Smaller groups leave a burst on both sides of a split.
PHOTOS_A_GROUP = 8
# With fewer, holding one out would take most of a class away.
_MIN_GROUPS = 3
# The share of the pairs from different classes that are as alike as a group must be.
_ALIKE_BY_CHANCE = 0.02
_PHOTOS_FOR_CHANCE = 1024
# The chance distance for photos of no class. There, pictures that are merely alike are what a search must tell apart.
TIGHT_BURSTS_ONLY = -np.inf
# Clusters are bursts, however long, where the next merge is this many times as high as the last. No continuum of
# pictures has such a jump, and the bounds on the variance inside them leave out mere varieties and a stray pair.
_BURST_JUMP = 3.5
_BURST_VARIANCES = (0.0001, 0.1)
# Clustering takes the square of its rows in time and memory, so more than these are first halved.
_MAX_BLOCK = 2048

_SIDE = 64
_COLOUR_LEVELS = 8
_LAYOUT_SIDE = 8
# It gives the layout a quarter of the colours' variance. A hand-held camera changes the layout more.
_LAYOUT_WEIGHT = 0.35
# In grey levels. A picture with less contrast than this has no layout.
_FLAT = 4


def look_of(pictures: Sequence[Image.Image]) -> bytes:
    """The colours and the coarse layout of a photo, or of a clip's frames."""
    pixels = np.stack([np.asarray(picture.resize((_SIDE, _SIDE), Image.Resampling.BOX)) for picture in pictures])
    levels = pixels.reshape(-1, 3) // (256 // _COLOUR_LEVELS)
    counts = np.bincount(levels @ _COLOUR_LEVELS ** np.arange(3), minlength=_COLOUR_LEVELS**3)
    # Distances between square roots do not let the commonest colour decide alone.
    colours = np.sqrt(counts / len(levels))

    cell = _SIDE // _LAYOUT_SIDE
    layout = pixels.reshape(-1, _LAYOUT_SIDE, cell, _LAYOUT_SIDE, cell, 3).mean(axis=(0, 2, 4)).ravel()
    layout -= layout.mean()
    layout *= _LAYOUT_WEIGHT / (max(layout.std(), _FLAT) * np.sqrt(len(layout)))
    return np.round(255 * np.concatenate([colours, layout + 0.5])).astype(np.uint8).tobytes()


def with_groups(split: Split) -> Split:
    """The split, in which alike photos are groups if its dataset has none: upstream's, or one before version 3."""
    ungrouped = [row for row, sample in enumerate(split.samples) if not sample.group]
    if not ungrouped:
        return split
    samples = list(split.samples)
    all_looks = list(map_ahead(lambda row: look_of(split.samples[row].pictures()), ungrouped, available_cores()))
    chance = chance_distance(all_looks, [samples[row].label for row in ungrouped])
    look_of_row = dict(zip(ungrouped, all_looks))
    by_label = defaultdict(list)
    for row in ungrouped:
        by_label[samples[row].label].append(row)
    for label, rows in by_label.items():
        looks = _stacked([look_of_row[row] for row in rows])
        limit = TIGHT_BURSTS_ONLY if label is None else chance
        for cluster in look_alike_clusters(looks, np.ones(len(rows)), limit):
            group = min(samples[rows[member]].image_hash for member in cluster)
            for member in cluster:
                samples[rows[member]] = samples[rows[member]]._replace(group=group)
    return replace(split, samples=samples)


def chance_distance(looks: Sequence[bytes], classes: Sequence[Hashable]) -> float:
    """How near the looks of unrelated photos come, as those of different classes show. One class shows nothing."""
    rows = evenly_spaced(range(len(looks)), _PHOTOS_FOR_CHANCE)
    numbers: dict[Hashable, int] = {}
    labels = np.array([numbers.setdefault(classes[row], len(numbers)) for row in rows])
    if len(numbers) < 2:
        return np.inf
    distances = _distances(_stacked([looks[row] for row in rows]))
    return float(np.quantile(distances[labels[:, None] != labels], _ALIKE_BY_CHANCE))


def look_alike_clusters(looks: NDArray[Any], photos: NDArray[Any], chance: float) -> list[NDArray[np.intp]]:
    """The rows of each cluster. A row of `looks` stands for that many of `photos`, which belong together already.

    `chance` is the `chance_distance`, or TIGHT_BURSTS_ONLY.
    """
    if len(looks) < 3:
        return [np.array([row]) for row in range(len(looks))]
    clusters = []
    for rows in _blocks(looks, np.arange(len(looks))):
        numbers = _cluster_numbers(_distances(looks[rows]), int(photos[rows].sum()), chance)
        clusters += [rows[numbers == number] for number in np.unique(numbers)]
    return clusters


def _cluster_numbers(distances: NDArray[np.float64], photos: int, chance: float) -> NDArray[np.intp]:
    from scipy.cluster.hierarchy import linkage

    size = len(distances)
    numbers = np.arange(size)
    if not distances.any():
        return numbers
    merges = linkage(distances[np.triu_indices(size, 1)], "ward")
    burst_merges = size - _burst_count(merges[:, 2])
    possible_merges = size - max(_MIN_GROUPS, photos // PHOTOS_A_GROUP)
    members = [[row] for row in range(size)]
    for step in range(max(burst_merges, possible_merges)):
        left, right = (members[int(side)] for side in merges[step, :2])
        members.append(left + right)
        if step < burst_merges or distances[np.ix_(left, right)].mean() <= chance:
            numbers[left + right] = size + step
    return numbers


def _burst_count(heights: NDArray[Any]) -> int:
    """How many tight and distinct clusters Ward's merges of these heights show, or else the number of rows."""
    # The square of a merge's height is twice the variance that it adds inside the clusters.
    inside = np.cumsum(heights[:-1] ** 2) / max(np.sum(heights**2), 1e-12)
    is_tight = (inside >= _BURST_VARIANCES[0]) & (inside <= _BURST_VARIANCES[1])
    jumps = np.where(is_tight, heights[1:] / np.maximum(heights[:-1], 1e-12), 0)
    if jumps.max() < _BURST_JUMP:
        return len(heights) + 1
    return len(heights) - int(jumps.argmax())


def _blocks(looks: NDArray[Any], rows: NDArray[np.intp]) -> Iterator[NDArray[np.intp]]:
    """Halve the rows along the line between two far ones, which keeps alike ones together, until parts are small."""
    if len(rows) <= _MAX_BLOCK:
        yield rows
        return
    sample = looks[rows[:: len(rows) // _MAX_BLOCK]].astype(np.float32)
    one_end = sample[np.square(sample - sample.mean(axis=0)).sum(axis=1).argmax()]
    other_end = sample[np.square(sample - one_end).sum(axis=1).argmax()]
    chunks = np.array_split(rows, len(rows) // _MAX_BLOCK)
    positions = np.concatenate([looks[chunk] @ (other_end - one_end) for chunk in chunks])
    for half in np.array_split(rows[np.argsort(positions, kind="stable")], 2):
        yield from _blocks(looks, half)


def _stacked(looks: Sequence[bytes]) -> NDArray[np.uint8]:
    return np.frombuffer(b"".join(looks), np.uint8).reshape(len(looks), -1)


def _distances(looks: NDArray[Any]) -> NDArray[np.float64]:
    """The distance from each to each. A matrix product is many times as fast as SciPy's `pdist`."""
    points = looks.astype(np.float64)
    products = points @ points.T
    squares = products.diagonal()[:, None] + products.diagonal() - 2 * products
    return np.sqrt(squares.clip(0))
