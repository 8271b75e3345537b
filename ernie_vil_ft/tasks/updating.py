"""Changes a head's classes and photos from its statistics alone."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ernie_vil_ft.core.vectors import Vectors
from ernie_vil_ft.formats.head_file import Head
from ernie_vil_ft.formats.trust_file import HeldOutAnswers
from ernie_vil_ft.tasks.classifier import softmax
from ernie_vil_ft.tasks.cross_validation import LabelledVectors, cross_validate
from ernie_vil_ft.tasks.discriminant import class_vectors, combined

# With fewer, one burst can be all that a class has, and nothing shows how it does on new photos.
MIN_PHOTOS_TO_CHECK = 10


def with_classes(head: Head, kept: Sequence[int], new_priors: Vectors) -> Head:
    """The head with the classes of these numbers, and after them one with no photos for each prior.

    The covariance keeps what a withdrawn class showed of how photos vary.
    """

    def rows_of(table: NDArray[Any]) -> NDArray[Any]:
        return np.concatenate([table[list(kept)], np.zeros((len(new_priors), *table.shape[1:]), table.dtype)])

    statistics = replace(head.statistics, counts=rows_of(head.statistics.counts), means=rows_of(head.statistics.means))
    mixture = replace(head.mixture, priors=np.concatenate([head.mixture.priors[list(kept)], new_priors]))
    answers = head.answers
    if answers:
        numbers = np.full(len(head.photos), -1)
        numbers[list(kept)] = np.arange(len(kept))
        unchecked = [*numbers[answers.unchecked], *range(len(kept), len(kept) + len(new_priors))]
        answers = replace(
            answers,
            truth=numbers[answers.truth],
            predicted=numbers[answers.predicted],
            unchecked=np.array([number for number in unchecked if number >= 0], np.int64),
        )
        answers = answers.select((answers.truth >= 0) & (answers.predicted >= 0))
    has_answers = answers is not None and len(answers.groups) > 0
    return Head(rows_of(head.vectors), rows_of(head.photos), statistics, mixture, answers if has_answers else None)


def with_photos(head: Head, images: LabelledVectors) -> Head:
    """The head with more photos. Each group's answer from a fit without it joins the held-out answers."""
    class_count = len(head.photos)
    statistics = combined(head.statistics, images.statistics(class_count))
    photos = head.photos + np.bincount(images.labels[images.may_test], minlength=class_count)
    answers = head.answers
    if answers:
        held_out = cross_validate(images, class_count, earlier=head.statistics)
        probabilities = softmax(held_out.mixed(head.mixture.priors, head.mixture.prior_weight, head.mixture.weight))
        predicted = probabilities.argmax(axis=1)
        truth = np.concatenate([answers.truth, held_out.images.labels])
        is_checked = (photos >= MIN_PHOTOS_TO_CHECK) & np.isin(np.arange(class_count), truth)
        answers = HeldOutAnswers(
            confidence=np.concatenate([answers.confidence, probabilities.max(axis=1)]).astype(np.float32),
            is_right=np.concatenate([answers.is_right, predicted == held_out.images.labels]),
            groups=np.concatenate([answers.groups, held_out.images.groups + answers.groups.max() + 1]),
            truth=truth,
            predicted=np.concatenate([answers.predicted, predicted]),
            unchecked=answers.unchecked[~is_checked[answers.unchecked]],
        )
    return replace(head, photos=photos, statistics=statistics, answers=answers)


def refitted(head: Head) -> Head:
    """The head with the vectors of its mixture."""
    return replace(head, vectors=class_vectors(head.statistics, head.mixture).vectors)
