"""One ranking of the likely wrong labels and the outliers."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Optional

import numpy as np

from ernie_vil_ft.auditing import outliers, wrong_labels
from ernie_vil_ft.auditing.kernel_ridge import Advance, Floats
from ernie_vil_ft.auditing.sampling import Indices
from ernie_vil_ft.auditing.wrong_tags import doubt_tags
from ernie_vil_ft.core.prompts import tags_as_cell
from ernie_vil_ft.core.vectors import Vectors
from ernie_vil_ft.formats.results.dataset import IssueKind

Labels = Sequence[Optional[str]]
# How often `advance` hears of each sample.
PASSES = wrong_labels.PASSES + 1
# With one sample left out, a smaller class has too little to be recognised by.
MIN_CLASS_SAMPLES = 3


@dataclass(frozen=True)
class Suspect:
    """A sample to look at. From 0.5 on, `score` is the probability that its label is wrong, and one is `suggested`.

    An outlier whose label seems right scores below 0.5, and the higher the further out it lies.
    """

    row: int
    kind: IssueKind
    suggested: str | None
    score: float


def find_suspects(
    vectors: Vectors, labels: Labels, splits: Sequence[str] = (), advance: Advance = lambda rows: None
) -> list[Suspect]:
    """Rank the suspects among distinct pictures, most suspect first.

    A sample with no label can only be an outlier. `splits` names each sample's split, if there are several.
    """
    z_scores = outliers.outlier_scores(vectors, _numbers(labels, list(dict.fromkeys(labels))), advance)
    return _ranked(z_scores, find_wrong_labels(vectors, labels, splits, advance))


def find_tag_suspects(vectors: Vectors, tags: Sequence[Sequence[str]], advance: Advance) -> list[Suspect]:
    """As `find_suspects`, for pictures with tags. `suggested` is a cell of all the tags that a picture should have."""
    z_scores = outliers.outlier_scores(vectors, np.zeros(len(tags), np.int64), advance)
    doubts = doubt_tags(vectors, tags)
    advance(wrong_labels.PASSES * len(tags))
    wrong = [Suspect(row, "wrong label", tags_as_cell(likely), score) for row, (likely, score) in doubts.items()]
    return _ranked(z_scores, wrong)


def _ranked(z_scores: Floats, wrong: Sequence[Suspect]) -> list[Suspect]:
    suspects = {}
    for row in np.flatnonzero(z_scores >= outliers.THRESHOLD).tolist():
        score = wrong_labels.THRESHOLD * (1 - outliers.THRESHOLD / z_scores[row])
        suspects[row] = Suspect(row=row, kind="outlier", suggested=None, score=float(score))
    for suspect in wrong:
        if suspect.row in suspects:
            # A picture of no class at all is better dropped than relabelled.
            suspects[suspect.row] = Suspect(suspect.row, "outlier", suspect.suggested, suspect.score)
        else:
            suspects[suspect.row] = suspect
    return sorted(suspects.values(), key=lambda suspect: (-suspect.score, suspect.row))


def find_wrong_labels(
    vectors: Vectors, labels: Labels, splits: Sequence[str] = (), advance: Advance = lambda rows: None
) -> list[Suspect]:
    """The samples of `judged_classes` whose label is more likely wrong than right, in their own order."""
    classes = judged_classes(labels)
    is_judged = set(classes)
    rows = [row for row, label in enumerate(labels) if label in is_judged]
    advance(wrong_labels.PASSES * (len(labels) - len(rows)))
    if not rows:
        return []
    if len(rows) < len(labels):
        vectors = vectors[rows]
    split_numbers = np.zeros(len(labels), dtype=np.int64)
    if splits:
        split_numbers = _numbers(splits, sorted(set(splits)))
    class_numbers = _numbers([labels[row] for row in rows], classes)
    doubts = wrong_labels.doubt_labels(vectors, class_numbers, split_numbers[rows], advance)
    suspects = []
    for index in np.flatnonzero(doubts.probability >= wrong_labels.THRESHOLD):
        suggested = classes[doubts.suggested[index]]
        suspects.append(Suspect(rows[index], "wrong label", suggested, float(doubts.probability[index])))
    return suspects


def judged_classes(labels: Labels) -> list[str]:
    """The classes whose labels can be judged: those with enough samples, if there are two or more of them."""
    sizes = Counter(label for label in labels if label is not None)
    classes = sorted(label for label, size in sizes.items() if size >= MIN_CLASS_SAMPLES)
    if len(classes) < 2:
        return []
    return classes


def _numbers(labels: Labels, classes: Labels) -> Indices:
    numbers = {label: number for number, label in enumerate(classes)}
    return np.array([numbers[label] for label in labels], dtype=np.int64)
