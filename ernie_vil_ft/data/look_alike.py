"""Finds the photos of a class that look alike, with no model.

People photograph one thing several times in one place. Such photos share their colours and much of their layout, so
Ward's clustering of those puts most of them together.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from ernie_vil_ft.core.parallel import map_ahead
from ernie_vil_ft.data.split import Split
from ernie_vil_ft.system.hardware import available_cores

# About how many photos people take of one thing. Smaller groups leave a burst on both sides of a split.
PHOTOS_A_GROUP = 8
# With fewer, holding one out would take most of a class away.
_MIN_GROUPS = 3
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
    by_label = defaultdict(list)
    for row, sample in enumerate(split.samples):
        if not sample.group:
            by_label[sample.label].append(row)
    if not by_label:
        return split
    samples = list(split.samples)
    for label, rows in by_label.items():
        content = b"".join(map_ahead(lambda row: look_of(split.samples[row].pictures()), rows, available_cores()))
        looks = np.frombuffer(content, np.uint8).reshape(len(rows), -1)
        for cluster in look_alike_clusters(looks, np.ones(len(rows)), is_class=label is not None):
            group = min(samples[rows[member]].image_hash for member in cluster)
            for member in cluster:
                samples[rows[member]] = samples[rows[member]]._replace(group=group)
    return replace(split, samples=samples)


def look_alike_clusters(looks: NDArray[Any], photos: NDArray[Any], is_class: bool) -> list[NDArray[np.intp]]:
    """The rows of each cluster. A row of `looks` stands for that many of `photos`, which belong together already."""
    from scipy.cluster.hierarchy import fcluster, linkage

    if len(looks) < 3:
        return [np.array([row]) for row in range(len(looks))]
    clusters = []
    for rows in _blocks(looks, np.arange(len(looks))):
        merges = linkage(_distances(looks[rows]), "ward")
        count = _burst_count(merges[:, 2])
        # Without classes, pictures that are merely alike are what a search must tell apart.
        if is_class:
            count = min(count, max(_MIN_GROUPS, int(photos[rows].sum()) // PHOTOS_A_GROUP))
        numbers = fcluster(merges, count, "maxclust") if merges[-1, 2] and count < len(rows) else np.arange(len(rows))
        clusters += [rows[numbers == number] for number in np.unique(numbers)]
    return clusters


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


def _distances(looks: NDArray[Any]) -> NDArray[np.float64]:
    """Each pair's distance, in SciPy's condensed form. A matrix product is many times as fast as its `pdist`."""
    points = looks.astype(np.float64)
    products = points @ points.T
    squares = products.diagonal()[:, None] + products.diagonal() - 2 * products
    return np.sqrt(squares[np.triu_indices(len(points), 1)].clip(0))
