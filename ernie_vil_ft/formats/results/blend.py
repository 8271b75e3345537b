"""The result of `blend`."""

from __future__ import annotations

from typing_extensions import TypedDict

from ernie_vil_ft.formats.results.common import Warned


class BlendScore(TypedDict):
    metric: str
    score: float
    samples: int


class BlendScores(TypedDict, total=False):
    validation: BlendScore
    general: BlendScore


class BlendRow(BlendScores):
    ratio: float


class BlendRecord(TypedDict):
    """What blend.json holds."""

    ratio: float
    base: str
    tuned: str
    scores: list[BlendRow]


class BlendResult(BlendRecord, Warned):
    """The result of `blend`."""

    output_dir: str
