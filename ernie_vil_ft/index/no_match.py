"""Tells whether anything in an index matches a query, by thresholds that `embed` fits."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from ernie_vil_ft.core.vectors import Vectors, l2_normalize
from ernie_vil_ft.formats.index_cells import cell_text
from ernie_vil_ft.formats.index_file import Entry, Thresholds, packed, unpacked
from ernie_vil_ft.formats.index_table import IndexTable, rows_condition
from ernie_vil_ft.index.reader import product_of
from ernie_vil_ft.index.samples import UNRELATED, Samples, exact_neighbours

_MIN_PICTURES = 40
_NEIGHBOURS = 32
# Photos of one thing come in bursts, which say nothing of how near a new photo is.
_BURST = 8
_NEAREST_TEXTS = 5
# A short real query often has no higher cosine to a picture than an unrelated one, so its wording counts for more.
_PICTURE_WEIGHT = 0.5
_FOLDS = 10
_REAL_FLAGGED = 0.05
_UNRELATED_FLAGGED = 0.94
# A model that would flag more of the real queries cannot tell.
_MAX_REAL_FLAGGED = 0.25
_MIN_UNRELATED = 20


class TextScorer:
    """Scores a text by its best cosine to a picture, and by how like the catalog's own texts it is.

    Texts are compared after whitening by unrelated words. Otherwise any word is most like the others of its language.
    """

    def __init__(self, real: Vectors, unrelated: Vectors) -> None:
        self._center = unrelated.mean(axis=0)
        _, singular_values, self._directions = np.linalg.svd(unrelated - self._center, full_matrices=False)
        variances = singular_values**2
        relative_variances = variances / max(variances.mean(), 1e-12)
        # There are too few words to know the weak directions, so those keep a gain of nearly 1.
        self._gains = (1 + relative_variances) ** -0.5
        self._real = self._whitened(real)

    def scores(self, texts: Vectors, best: Vectors, leave_one_out: bool = False) -> NDArray[np.float32]:
        """A score for each text. Pass `leave_one_out` for the catalog's own texts, which would find themselves."""
        cosines = _product(self._whitened(texts), self._real.T)
        nearest_first = -np.sort(-cosines)
        if leave_one_out:
            nearest_first = nearest_first[:, 1:]
        likeness = nearest_first[:, :_NEAREST_TEXTS].mean(axis=1)
        return likeness + _PICTURE_WEIGHT * best

    def _whitened(self, texts: Vectors) -> Vectors:
        centered = texts - self._center
        components = _product(centered, self._directions.T)
        removed = _product(components * (1 - self._gains), self._directions)
        return l2_normalize(centered - removed)


def is_no_match(thresholds: Thresholds, query: Vectors, kind: Literal["text", "picture"], best: float) -> bool | None:
    """Whether a query whose best cosine is `best` matches nothing. None where that cannot be told."""
    if kind == "picture":
        return None if thresholds.picture is None else best < thresholds.picture
    if thresholds.text is None:
        return None
    scorer = _stored_scorer(thresholds.real_texts, thresholds.unrelated_texts, len(query))
    (score,) = scorer.scores(query[None], np.array([best]))
    return bool(score < thresholds.text)


def has_words(entry: Entry, text: str) -> bool:
    """Whether each word of a query stands in a catalog's row. A model often makes little of a brand's name."""
    cells = " ".join(map(cell_text, entry.cells.values())).casefold()
    for word in text.casefold().split():
        pattern = re.escape(word)
        if word.isascii():
            pattern = f"(?<![a-z0-9]){pattern}s?(?![a-z0-9])"
        if not re.search(pattern, cells):
            return False
    return True


def fit_thresholds(table: IndexTable, samples: Samples) -> Thresholds:
    """Each sampled picture and title is searched for with its own product left out, as a new query would be."""
    thresholds = Thresholds(changes=table.header.changes)
    if table.count("images") < _MIN_PICTURES:
        return thresholds
    thresholds = replace(thresholds, picture=_low_end(_held_out_scores(table, *samples.rows)))
    if not samples.encodes_text or not samples.words:
        return thresholds
    return _with_text_threshold(thresholds, table, samples)


def _with_text_threshold(thresholds: Thresholds, table: IndexTable, samples: Samples) -> Thresholds:
    real = samples.encode(samples.words)
    unrelated = samples.encode(UNRELATED)
    _, best = exact_neighbours(table, np.vstack([real, unrelated]), 1, "images")
    real_best, unrelated_best = np.split(best[:, 0], [len(real)])
    if samples.titles:
        titles, owners = zip(*samples.titles)
        title_vectors = samples.encode(titles)
        real = np.vstack([real, title_vectors])
        real_best = np.concatenate([real_best, _held_out_scores(table, owners, title_vectors)])

    # What this shop does sell is not unrelated.
    own_texts = " ".join([*samples.words, *(title for title, _ in samples.titles)]).casefold()
    is_unrelated = (unrelated_best < np.median(real_best)) & [word not in own_texts for word in UNRELATED]
    unrelated, unrelated_best = unrelated[is_unrelated], unrelated_best[is_unrelated]
    if len(unrelated) < _MIN_UNRELATED or len(real) < 2:
        return thresholds

    real_scores = TextScorer(real, unrelated).scores(real, real_best, leave_one_out=True)
    unrelated_scores = _cross_validated_scores(real, unrelated, unrelated_best)
    word_scores = real_scores[: len(samples.words)]
    threshold = float(np.quantile(unrelated_scores, _UNRELATED_FLAGGED))
    if max(np.mean(word_scores < threshold), np.mean(real_scores < threshold)) > _MAX_REAL_FLAGGED:
        return thresholds
    # Where the two lie apart, the middle leaves room on both sides.
    threshold = max(threshold, (threshold + min(_low_end(word_scores), _low_end(real_scores))) / 2)
    return replace(thresholds, text=threshold, real_texts=packed(real), unrelated_texts=packed(unrelated))


def _cross_validated_scores(real: Vectors, unrelated: Vectors, best: Vectors) -> NDArray[np.float32]:
    """Each unrelated word's score, from a whitening that has not seen it."""
    folds = np.arange(len(unrelated)) % _FOLDS
    scores = np.empty(len(unrelated), np.float32)
    for fold in range(_FOLDS):
        is_held_out = folds == fold
        scorer = TextScorer(real, unrelated[~is_held_out])
        scores[is_held_out] = scorer.scores(unrelated[is_held_out], best[is_held_out])
    return scores


@lru_cache(maxsize=4)
def _stored_scorer(real_texts: str, unrelated_texts: str, width: int) -> TextScorer:
    return TextScorer(unpacked(real_texts, width), unpacked(unrelated_texts, width))


def _product(left: Vectors, right: Vectors) -> Vectors:
    """Not with @: it wakes BLAS's threads, which then spin on the cores that the next search needs."""
    return np.einsum("ij,jk", left, right)


def _held_out_scores(table: IndexTable, owners: Sequence[Entry], queries: Vectors) -> NDArray[np.float32]:
    """Each query's best score without its owner's copies, and without the nearest photos of its owner's product."""
    all_rows, all_scores = exact_neighbours(table, queries, _NEIGHBOURS, "images")
    numbers = np.unique(all_rows)
    neighbours = {entry.row: entry for entry in table.entries([rows_condition(numbers)], len(numbers))}
    best = []
    for owner, rows, scores in zip(owners, all_rows, all_scores):
        others = [row for row in rows if neighbours[row].digest != owner.digest]
        burst = [row for row in others if _may_show_the_same(owner, neighbours[row])][:_BURST]
        kept = [score for row, score in zip(rows, scores) if row in others and row not in burst]
        best.append(kept[0] if kept else scores[-1])
    return np.array(best)


def _may_show_the_same(owner: Entry, other: Entry) -> bool:
    """Nothing tells what a photo outside a catalog shows."""
    if not owner.table:
        return True
    return bool(product_of(owner)) and product_of(owner) == product_of(other)


def _low_end(scores: NDArray[np.float32]) -> float:
    return float(np.quantile(scores, _REAL_FLAGGED, method="lower"))
