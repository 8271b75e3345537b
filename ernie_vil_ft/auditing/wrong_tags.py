"""Finds the pictures with a tag too many or too few.

Cross-validation gives each tag's probability from the other pictures. People leave out a share of the true tags, and
add about as many wrong ones, and Bayes' rule then gives the probability that each mark is wrong.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from itertools import chain

import numpy as np

from ernie_vil_ft.auditing.wrong_labels import THRESHOLD
from ernie_vil_ft.core.vectors import Vectors
from ernie_vil_ft.tasks.classifier import sigmoid
from ernie_vil_ft.tasks.tag_fit import TaggedVectors, fit_tags

# With fewer pictures, the others say too little of a tag.
MIN_TAG_SAMPLES = 10
_ERROR_RATE = 0.05


def judged_tags(tags: Sequence[Sequence[str]]) -> list[str]:
    """The tags that enough pictures have, and enough lack."""
    sizes = Counter(chain.from_iterable(tags))
    return sorted(tag for tag, size in sizes.items() if MIN_TAG_SAMPLES <= size <= len(tags) - MIN_TAG_SAMPLES)


def doubt_tags(vectors: Vectors, tags: Sequence[Sequence[str]]) -> dict[int, tuple[list[str], float]]:
    """For each suspect row: the tags that it likely has, and the probability that its most suspect mark is wrong."""
    judged = judged_tags(tags)
    if not judged:
        return {}
    truth = np.array([[tag in own for tag in judged] for own in tags])
    every_row = np.ones(len(tags), bool)
    fit = fit_tags(TaggedVectors(vectors, truth, np.arange(len(tags)), trains=every_row, tests=every_row))
    shares = truth.mean(axis=0)
    missed = _ERROR_RATE * np.minimum(1, (1 - shares) / shares)
    added = missed * shares / (1 - shares)
    odds_if_marked = np.log(added / (1 - missed)) - fit.logits
    odds_if_unmarked = np.log(missed / (1 - added)) + fit.logits
    is_wrong = sigmoid(np.where(truth[fit.rows], odds_if_marked, odds_if_unmarked))

    suspects = {}
    for row, probabilities in zip(fit.rows.tolist(), is_wrong):
        doubted = {judged[number] for number in np.flatnonzero(probabilities >= THRESHOLD)}
        if doubted:
            suspects[row] = (sorted(doubted.symmetric_difference(tags[row])), float(probabilities.max()))
    return suspects
