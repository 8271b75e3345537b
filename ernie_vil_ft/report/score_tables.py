"""A model's scores on one split, arranged in rows for the terminal and the pages."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, NamedTuple

from ernie_vil_ft.core.messages import message, phrase
from ernie_vil_ft.formats.results.scores import AutomaticShare, CoveragePoint
from ernie_vil_ft.tasks.calibration import USUAL_PRECISIONS
from ernie_vil_ft.tasks.registry import METRICS, TASKS
from ernie_vil_ft.tasks.tags import TAGS

# Counts by label, and then by predicted class.
Confusion = Mapping[str, Mapping[str, int]]
_MAX_CLASSES = 24

_DIRECTIONS = {"text_to_image": phrase("text to image"), "image_to_text": phrase("image to text")}


class ConfusedPair(NamedTuple):
    """How many images of one class were taken for another."""

    label: str
    predicted: str
    images: int


class Cell(NamedTuple):
    """A number of images, and their share of the row."""

    images: int
    share: float


@dataclass(frozen=True)
class Matrix:
    """The confusion among `labels`. If that is fewer than `classes`, each row ends in a cell for all the others."""

    labels: list[str]
    rows: list[list[Cell]]
    classes: int


def confused_pairs(confusion: Confusion) -> list[ConfusedPair]:
    """The mistakes, commonest first."""
    pairs = []
    for label, row in confusion.items():
        pairs += [ConfusedPair(label, predicted, images) for predicted, images in row.items() if predicted != label]
    return sorted(pairs, key=lambda pair: -pair.images)


def matrix_of(confusion: Confusion) -> Matrix:
    """A matrix small enough to read: of many classes, it has those in the commonest mistakes."""
    all_labels = list(dict.fromkeys(chain(confusion, *confusion.values())))
    labels = all_labels
    if len(all_labels) > _MAX_CLASSES:
        mistaken = chain.from_iterable((pair.label, pair.predicted) for pair in confused_pairs(confusion))
        labels = list(dict.fromkeys(chain(mistaken, all_labels)))[:_MAX_CLASSES]
    rows = []
    for label in labels:
        row = confusion.get(label, {})
        total = sum(row.values())
        counts = [row.get(predicted, 0) for predicted in labels]
        if len(labels) < len(all_labels):
            counts.append(total - sum(counts))
        rows.append([Cell(images=count, share=count / max(total, 1)) for count in counts])
    return Matrix(labels=labels, rows=rows, classes=len(all_labels))


@dataclass(frozen=True)
class Row:
    """A score. `before` is the baseline's, if there is one."""

    title: str
    before: float | None
    after: float


@dataclass(frozen=True)
class MetricRow(Row):
    """An overall metric. Only a task's own has `samples`."""

    samples: int | None = None
    lower_is_better: bool = False
    meaning: str = ""


@dataclass(frozen=True)
class ClassRow(Row):
    """A class, whose title is its label and whose score is its accuracy. A tag's is its average precision."""

    samples: int
    precision: float
    recall: float
    f1: float


@dataclass(frozen=True)
class ScoreTables:
    """`classes` is sorted worst first."""

    totals: list[MetricRow]
    classes: list[ClassRow]
    matrix: Matrix
    pairs: list[ConfusedPair]
    has_tags: bool


def score_tables(after: Mapping[str, Any], before: Mapping[str, Any]) -> ScoreTables:
    """Arrange a model's `Scores` beside those of its baseline. Either may be empty."""
    confusion = after.get("confusion", {})
    return ScoreTables(
        totals=metric_rows(after, before),
        classes=sorted(class_rows(after, before), key=lambda row: row.after),
        matrix=matrix_of(confusion),
        pairs=confused_pairs(confusion),
        has_tags=TAGS.metric in after,
    )


def observed_shares(curve: Sequence[CoveragePoint]) -> list[AutomaticShare]:
    """The most answers with which the curve reaches each usual precision."""
    shares = []
    for precision in USUAL_PRECISIONS if curve else ():
        reaching = [point["coverage"] for point in curve if point["precision"] >= precision]
        shares.append(AutomaticShare(precision=precision, coverage=max(reaching, default=0.0)))
    return shares


def metric_rows(after: Mapping[str, Any], before: Mapping[str, Any]) -> list[MetricRow]:
    """A row for each task's overall metrics, and then for each recall. A metric named `*_error` is better when low."""
    rows = []
    for metric, (title, meaning) in METRICS.items():
        if metric in after:
            row = MetricRow(
                title=title,
                samples=_samples_behind(metric, after),
                before=before.get(metric),
                after=after[metric],
                lower_is_better=metric.endswith("_error"),
                meaning=meaning,
            )
            rows.append(row)
    for direction, name in _DIRECTIONS.items():
        for key, recall in after.get(direction, {}).items():
            results = key.removeprefix("r")
            title = message("recall-at-k", "{direction} R@{k}", direction=name, k=results).text
            meaning = message("recall-meaning", "How often the right match is among the first {k}.", k=results).text
            rows.append(MetricRow(title, before=before.get(direction, {}).get(key), after=recall, meaning=meaning))
    return rows


def _samples_behind(metric: str, scores: Mapping[str, Any]) -> int | None:
    if metric == "accuracy":  # Images with no label have no part in it.
        return sum(own["samples"] for own in scores["per_class"].values())
    if any(metric == task.metric for task in TASKS):
        return scores["samples"]
    return None


def class_rows(after: Mapping[str, Any], before: Mapping[str, Any]) -> list[ClassRow]:
    """A row for each class, in the scores' own order."""
    rows = []
    key = "average_precision" if TAGS.metric in after else "accuracy"
    for label, scores in after.get("per_class", {}).items():
        row = ClassRow(
            title=label,
            samples=scores["samples"],
            before=before.get("per_class", {}).get(label, {}).get(key),
            after=scores[key],
            recall=scores.get("recall", scores[key]),
            precision=scores["precision"],
            f1=scores["f1"],
        )
        rows.append(row)
    return rows
