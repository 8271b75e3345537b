"""Fits a discriminant, and judges it on groups of photos that it has not seen: every photo both tests and trains."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import reduce
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ernie_vil_ft.core.parallel import evenly_spaced
from ernie_vil_ft.core.vectors import Vectors
from ernie_vil_ft.formats.head_file import ClassStatistics
from ernie_vil_ft.formats.trust_file import ClassProfile
from ernie_vil_ft.tasks.classifier import Classifier, profile_scores
from ernie_vil_ft.tasks.discriminant import combined, discriminant, statistics_of
from ernie_vil_ft.tasks.unknown import profile_of, with_thresholds

_FOLDS = 10
# These bound the memory for held-out logits, and the time that choosing the weights takes.
_MAX_LOGITS = 1 << 25
_MAX_TO_CHOOSE_ON = 2000
_PRIOR_WEIGHTS = (12.5, 25, 50, 100, 200, 400, 800)
_WEIGHTS = tuple(np.geomspace(1 / 16, 16, 17).tolist())
# The priors must lower the held-out loss by this much to be used: smaller gains do not hold on new photos.
_MIN_GAIN_FROM_PRIORS = 0.01


@dataclass(frozen=True)
class LabelledVectors:
    """Image vectors with their class and group numbers. Only the rows of `may_test` are ever scored."""

    vectors: Vectors
    labels: NDArray[Any]
    groups: NDArray[Any]
    may_test: NDArray[np.bool_]

    def select(self, rows: NDArray[Any]) -> LabelledVectors:
        """Some of the rows."""
        return LabelledVectors(self.vectors[rows], self.labels[rows], self.groups[rows], self.may_test[rows])

    def statistics(self, class_count: int) -> ClassStatistics:
        """The statistics of all rows."""
        return statistics_of(self.vectors, self.labels, class_count)


@dataclass(frozen=True)
class HeldOut:
    """Images, each with its logits and its `profile_scores` from statistics that its group had no part in."""

    rows: NDArray[Any]
    images: LabelledVectors
    logits: Vectors
    profile_scores: Vectors

    def __len__(self) -> int:
        return len(self.rows)

    def mixed(self, priors: Vectors, prior_weight: float, weight: float) -> Vectors:
        """The logits of a mixture."""
        return prior_weight * (self.images.vectors @ priors.T) + weight * self.logits

    def profile(self, statistics: ClassStatistics, is_tuned: bool = False) -> ClassProfile:
        """The profile of `statistics`, with thresholds from these images."""
        return with_thresholds(profile_of(statistics), self.profile_scores, self.images.groups, is_tuned)


class HeldOutHead(Classifier):
    """A head whose cosines are known already: it takes those in place of image vectors."""

    def logits(self, images: Vectors) -> Vectors:
        return self.logit_scale * images


def cross_validate(images: LabelledVectors, class_count: int, earlier: ClassStatistics | None = None) -> HeldOut:
    """Score each group by the others, and by `earlier` statistics. A class's only group cannot be scored."""
    folds = _folds(images)
    parts = [images.select(folds == fold).statistics(class_count) for fold in range(_FOLDS)]
    wanted = np.zeros(len(folds), bool)
    wanted[evenly_spaced(np.flatnonzero(images.may_test).tolist(), _MAX_LOGITS // class_count)] = True

    def scored_folds() -> Iterator[HeldOut]:
        for fold in np.unique(folds[wanted]):
            rest = reduce(combined, [*parts[:fold], *parts[fold + 1 :], *([earlier] if earlier else [])])
            rows = np.flatnonzero(wanted & (folds == fold) & (rest.counts[images.labels] > 0))
            if len(rows):
                yield replace(score_with(rest, images.select(rows)), rows=rows)

    return joined([_nothing(images, class_count), *scored_folds()])


def score_with(statistics: ClassStatistics, images: LabelledVectors) -> HeldOut:
    """Score images that had no part in `statistics`."""
    logits = (images.vectors @ discriminant(statistics).T).astype(np.float32)
    return HeldOut(np.arange(len(logits)), images, logits, profile_scores(profile_of(statistics), images.vectors))


def joined(parts: list[HeldOut]) -> HeldOut:
    """The images of all parts. To be counted, their groups must be numbered apart."""
    images = LabelledVectors(
        vectors=np.concatenate([part.images.vectors for part in parts]),
        labels=np.concatenate([part.images.labels for part in parts]),
        groups=np.concatenate([part.images.groups for part in parts]),
        may_test=np.concatenate([part.images.may_test for part in parts]),
    )
    return HeldOut(
        rows=np.concatenate([part.rows for part in parts]),
        images=images,
        logits=np.concatenate([part.logits for part in parts]),
        profile_scores=np.concatenate([part.profile_scores for part in parts]),
    )


def choose_weights(held_out: HeldOut, priors: Vectors | None) -> tuple[float, float]:
    """The weights of the priors and of the discriminant that do best on held-out images.

    So the base model counts for much with few photos, and for nothing where it is wrong.
    """
    if not len(held_out):
        return 0.0, 1.0
    rows = evenly_spaced(range(len(held_out)), _MAX_TO_CHOOSE_ON)
    truth = held_out.images.labels[rows]
    from_discriminant = held_out.logits[rows]
    from_priors = 0 if priors is None else held_out.images.vectors[rows] @ priors.T
    # A few pictures cannot justify certainty, even if all are answered rightly.
    doubt = 1 / (len(held_out) + 2)

    def loss(weights: tuple[float, float]) -> float:
        logits = weights[0] * from_priors + weights[1] * from_discriminant
        logits -= logits.max(axis=1, keepdims=True)
        wanted = (1 - doubt) * logits[np.arange(len(truth)), truth] + doubt * logits.mean(axis=1)
        return float(np.mean(np.log(np.exp(logits).sum(axis=1)) - wanted))

    alone = min(product([0.0], _WEIGHTS), key=loss)
    if priors is None:
        return alone
    mixed = min(product(_PRIOR_WEIGHTS, _WEIGHTS), key=loss)
    return mixed if loss(mixed) < loss(alone) - _MIN_GAIN_FROM_PRIORS else alone


def _folds(images: LabelledVectors) -> NDArray[np.int64]:
    """Each row's fold. The groups of a class are dealt out in turn."""
    _, first_rows, group_of_row = np.unique(images.groups, return_index=True, return_inverse=True)
    turns = np.argsort(np.argsort(images.labels[first_rows], kind="stable"))
    return turns[group_of_row] % _FOLDS


def _nothing(images: LabelledVectors, class_count: int) -> HeldOut:
    rows = np.empty(0, np.int64)
    return HeldOut(rows, images.select(rows), np.empty((0, class_count), np.float32), np.empty((0, 2), np.float32))
