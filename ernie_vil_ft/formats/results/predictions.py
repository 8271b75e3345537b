"""The result of `predict`."""

from __future__ import annotations

from typing_extensions import TypedDict

from ernie_vil_ft.formats.results.common import Warned


class ClassProbability(TypedDict):
    label: str
    name: str
    score: float


class _SometimesInPrediction(TypedDict, total=False):
    accepted: bool
    # From a model of tags: those that apply.
    tags: list[ClassProbability]


class Prediction(_SometimesInPrediction):
    """`path` is None for a picture from memory, and `accepted` is there with a minimum precision.

    `unknown` and `familiarity` are None for a model that has no summary of its training photos.
    """

    path: str | None
    top: list[ClassProbability]
    unknown: bool | None
    familiarity: float | None


class _InputIndex(TypedDict, total=False):
    index: int


class SkippedInput(_InputIndex):
    """A picture from memory has no `path`, and has its `index` among the inputs instead."""

    path: str | None
    reason: str


class Sorted(TypedDict):
    """`copied` counts the files by folder."""

    output_dir: str
    copied: dict[str, int]
    already_there: int


class _AskedFor(TypedDict, total=False):
    threshold: float | None
    sorted: Sorted


class PredictResult(Warned, _AskedFor):
    """The result of `predict`. `threshold` is the probability that --min-precision needs, if any will do."""

    predictions: list[Prediction]
    skipped: list[SkippedInput]
