"""Tells whether anything in an index matches a query, by thresholds that `embed` fits."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from ernie_vil_ft.core.vectors import Vectors
from ernie_vil_ft.formats.index_cells import cell_text
from ernie_vil_ft.formats.index_file import Entry, Thresholds, packed
from ernie_vil_ft.formats.index_table import IndexTable, rows_condition
from ernie_vil_ft.index.reader import product_of
from ernie_vil_ft.index.samples import UNRELATED, Samples, exact_neighbours

_MIN_PICTURES = 40
_NEIGHBOURS = 32
# Photos of one thing come in bursts, which say nothing of how near a new photo is.
_BURST = 8
_NEAREST_TEXTS = 10
_REAL_FLAGGED = 0.05
_UNRELATED_FLAGGED = 0.94
# A model that would flag more of the real queries cannot tell.
_MAX_REAL_FLAGGED = 0.25
_MIN_UNRELATED = 20


def is_no_match(thresholds: Thresholds, query: Vectors, kind: Literal["text", "picture"], best: float) -> bool | None:
    """Whether a query whose best cosine is `best` matches nothing. None where that cannot be told."""
    if kind == "picture":
        return None if thresholds.picture is None else best < thresholds.picture
    if thresholds.text is None:
        return None
    # Not with @: it wakes BLAS's threads, which then spin on the cores that the next search needs.
    real, unrelated = (np.einsum("ij,j", numbers.reshape(-1, len(query)), query) for numbers in thresholds.references)
    return bool(best + _nearness(real) - _nearness(unrelated) < thresholds.text)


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
    """A short real query often has no higher cosine than an unrelated one, but it is more like the catalog's texts."""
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

    real_scores = real_best + _nearness_to_others(real) - _nearness(real @ unrelated.T)
    unrelated_scores = unrelated_best + _nearness(unrelated @ real.T) - _nearness_to_others(unrelated)
    word_scores = real_scores[: len(samples.words)]
    threshold = float(np.quantile(unrelated_scores, _UNRELATED_FLAGGED))
    if max(np.mean(word_scores < threshold), np.mean(real_scores < threshold)) > _MAX_REAL_FLAGGED:
        return thresholds
    # Where the two lie apart, the middle leaves room on both sides.
    threshold = max(threshold, (threshold + min(_low_end(word_scores), _low_end(real_scores))) / 2)
    return replace(thresholds, text=threshold, real_texts=packed(real), unrelated_texts=packed(unrelated))


def _nearness(cosines: Vectors) -> NDArray[np.float32]:
    """The mean of the highest few in each row."""
    return np.sort(cosines)[..., -_NEAREST_TEXTS:].mean(axis=-1)


def _nearness_to_others(texts: Vectors) -> NDArray[np.float32]:
    """Each text is left out of those that it is compared with."""
    return _nearness(np.sort(texts @ texts.T)[:, :-1])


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
