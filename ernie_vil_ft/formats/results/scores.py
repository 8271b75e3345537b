"""The result of `eval`."""

from __future__ import annotations

from typing import Literal

from typing_extensions import TypedDict

from ernie_vil_ft.formats.results.common import SkippedFile, Warned


class _ByTask(TypedDict, total=False):
    """A class has the first, and a tag the others."""

    accuracy: float
    average_precision: float
    recall: float


class ClassScores(_ByTask):
    samples: int
    precision: float
    f1: float


class Recalls(TypedDict):
    r1: float
    r5: float
    r10: float


class CoveragePoint(TypedDict):
    """Accepting the answers with a probability of `threshold` or more: their share, and the share of them right."""

    threshold: float
    coverage: float
    precision: float


class AutomaticShare(TypedDict):
    """The share of the answers that are accepted when at least `precision` of those must be right."""

    precision: float
    coverage: float


class ClassificationScores(TypedDict, total=False):
    """There for data with classes."""

    accuracy: float
    top5: float
    macro_f1: float
    calibration_error: float
    per_class: dict[str, ClassScores]
    confusion: dict[str, dict[str, int]]


class TagScores(TypedDict, total=False):
    """There for data with tags, beside `macro_f1`, `calibration_error` and `per_class`."""

    mean_average_precision: float
    micro_f1: float


class RetrievalScores(TypedDict, total=False):
    """There for data with captions."""

    text_to_image: Recalls
    image_to_text: Recalls
    mean_recall: float


class Scores(ClassificationScores, TagScores, RetrievalScores):
    """One model on one split."""

    split: str
    samples: int


class Comparison(TypedDict):
    samples: int
    before: float
    after: float
    change: float
    interval: list[float]
    outcome: Literal["better", "worse", "unclear"]


# How the images that a run is scored on were kept from training.
Method = Literal["cross-validation", "held-out-groups", "given-split", "random-split"]


class _OfARun(TypedDict, total=False):
    method: Method


class Verdict(Comparison, _OfARun):
    groups: int
    split: str
    metric: str
    chose_checkpoint: bool
    weak_classes: list[str]
    never_found: list[str]
    text: str


class _Unseen(TypedDict, total=False):
    """There where the model was trained on some of the images: the scores of the rest, or None if that is all."""

    unseen: Scores | None


class BaselineResult(_Unseen):
    """`unseen` and `verdict` are on the images that neither model was trained on, and None if there are none."""

    model: str
    scores: Scores
    seen_in_training: int | None
    verdict: Verdict | None


class _AskedFor(TypedDict, total=False):
    """`baseline` and `verdict` are those of the first of `baselines`. `gallery` counts the added images.

    `skipped` is there where the data was a source.
    """

    baseline: Scores
    verdict: Verdict | None
    baselines: list[BaselineResult]
    gallery: int
    skipped: list[SkippedFile]


class EvaluationResult(Scores, Warned, _Unseen, _AskedFor):
    """The result of `eval`. `seen_in_training` is None for a model that has no list of its training images."""

    seen_in_training: int | None
