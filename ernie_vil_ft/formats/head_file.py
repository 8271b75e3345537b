"""head.npz: a model's class vectors, and the statistics that a discriminant is fitted from, or its tags.

docs/formats.md describes it. It grows with the classes, never with the photos, and holds no single photo's vector.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ernie_vil_ft.core.messages import message
from ernie_vil_ft.core.vectors import Vectors
from ernie_vil_ft.formats.array_files import part_of, reading_parts, require, write_parts
from ernie_vil_ft.formats.trust_file import HeldOutAnswers, answers_in

HEAD = "head.npz"
FORMAT_VERSION = 1


@dataclass(frozen=True)
class ClassStatistics:
    """Each class's count and mean, and how `samples` vectors deviate from their class's mean.

    `scatter` sums the deviations' outer products, and `fourth_powers` their lengths to the fourth power.
    """

    counts: NDArray[Any]
    means: NDArray[Any]
    scatter: NDArray[Any]
    fourth_powers: float
    samples: int


@dataclass(frozen=True)
class Mixture:
    """A class's logit is `weight` times the discriminant's, plus `prior_weight` times the cosine to its prior.

    `priors` are the classes' text vectors under `pooler`, the text pooler before any head was written into it.
    `spared` has the second moments of the pooler's inputs for other labels. It is empty until a head is written.
    """

    weight: float
    prior_weight: float
    priors: Vectors
    prior_scale: float
    pooler: NDArray[Any]
    spared: NDArray[Any] = field(default_factory=lambda: np.empty((0, 0)))


@dataclass(frozen=True)
class _InUse:
    vectors: Vectors
    photos: NDArray[Any]


@dataclass(frozen=True)
class Head:
    """`vectors` are what the model answers with, and `photos` counts each class's training photos.

    `answers` are those of the mixture, which `update` goes on from even where the model answers with text vectors.
    """

    vectors: Vectors
    photos: NDArray[Any]
    statistics: ClassStatistics
    mixture: Mixture
    answers: HeldOutAnswers | None


@dataclass(frozen=True)
class TagHead:
    """A tag's logit sums its `weights` on the RBF kernel to the `anchors`, its `vectors` on the image, and its bias.

    The tag applies where the sigmoid of that reaches its threshold. The anchors are random, and no photos. They are
    compared with the image times `whitening`.
    """

    whitening: Vectors
    anchors: Vectors
    gamma: float
    weights: NDArray[Any]
    vectors: Vectors
    biases: NDArray[Any]
    thresholds: NDArray[Any]


def write_head(folder: Path, head: Head | TagHead) -> None:
    """Write the file into a model folder or, for tags, into an export."""
    if isinstance(head, TagHead):
        write_parts(folder / HEAD, FORMAT_VERSION, {"tags": head})
        return
    parts = {
        "classes": _InUse(head.vectors, head.photos),
        "statistics": head.statistics,
        "mixture": head.mixture,
        "answers": head.answers,
    }
    write_parts(folder / HEAD, FORMAT_VERSION, parts)


def read_head(folder: Path, classes: int, embed_dim: int) -> Head | TagHead | None:
    """Read the file of a model with that many classes and that width. Returns None if it has none."""
    path = folder / HEAD
    if not path.exists():
        return None
    with reading_parts(
        path, FORMAT_VERSION, message("copy-model-folder-again", "copy the model folder again.")
    ) as arrays:
        if tags := part_of(arrays, "tags", TagHead):
            require(
                tags.anchors.shape[1] == embed_dim and tags.weights.shape == (classes, len(tags.anchors)), "anchors"
            )
            require(tags.vectors.shape == (classes, embed_dim) and tags.gamma > 0, "tags")
            require(tags.whitening.shape == (embed_dim, embed_dim), "whitening")
            require(tags.biases.shape == tags.thresholds.shape == (classes,), "thresholds")
            return tags
        in_use = part_of(arrays, "classes", _InUse)
        statistics = part_of(arrays, "statistics", ClassStatistics)
        mixture = part_of(arrays, "mixture", Mixture)
        require(in_use and statistics and mixture, "head")
        require(
            in_use.vectors.shape == statistics.means.shape == mixture.priors.shape == (classes, embed_dim), "classes"
        )
        require(in_use.photos.shape == statistics.counts.shape == (classes,), "counts")
        require(statistics.scatter.shape == (embed_dim, embed_dim) == mixture.pooler[:-1].shape, "scatter")
        require(mixture.spared.shape in ((0, 0), (embed_dim + 1, embed_dim + 1)), "spared")
        return Head(in_use.vectors, in_use.photos, statistics, mixture, answers_in(arrays))
