"""The results of `export` and `blend`."""

from __future__ import annotations

from typing_extensions import TypedDict

from ernie_vil_ft.core.names import ExportFormat, Precision, TowerName
from ernie_vil_ft.formats.results.common import Warned


class TowerDifferences(TypedDict, total=False):
    """For each exported tower, the largest difference between a number of its unit vectors and the source's."""

    image: float
    text: float


class Accuracies(TypedDict):
    """The share of samples whose best class, or best caption, is a right one."""

    source: float
    export: float


class Cosines(TypedDict):
    """Between each sample's int8 vector and its float32 one."""

    mean: float
    lowest: float


class Int8Check(TypedDict, total=False):
    """How an int8 export did on the user's data. `agreement` is the share of the source's answers that it gave."""

    samples: int
    agreement: float
    accuracy: Accuracies
    cosine: Cosines
    spared_layers: list[str]


class ExportResult(Int8Check, Warned):
    """The result of `export`. Only an int8 export has the keys of Int8Check."""

    output_dir: str
    format: ExportFormat
    precision: Precision
    towers: list[TowerName]
    files: list[str]
    max_difference: TowerDifferences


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
