"""The results of `convert`, `inspect` and `audit`."""

from __future__ import annotations

from typing import Literal

from typing_extensions import TypedDict

from ernie_vil_ft.core.names import TaskName
from ernie_vil_ft.formats.results.common import SkippedFile, Warned

IssueKind = Literal["wrong label", "outlier"]


class SplitSummary(TypedDict):
    """The number of samples in a split, in all and by label."""

    samples: int
    classes: dict[str, int]


class ClassSummary(TypedDict):
    """A class: its label in the source, the name that the model reads, and its prompts."""

    label: str
    name: str
    prompts: list[str]


class SamplePair(TypedDict):
    """A picture with what is stored beside it."""

    image_id: str
    label: str | None
    captions: list[str]


class CorrectionCounts(TypedDict):
    """How many pictures --corrections changed."""

    relabelled: int
    dropped: int


class _OnRequest(TypedDict, total=False):
    # With --corrections.
    corrected: CorrectionCounts
    # With --dry-run.
    dry_run: bool
    reading: str
    examples: list[SamplePair]


class DatasetSummary(Warned, _OnRequest):
    """The result of `convert` and of `inspect`."""

    output_dir: str
    kind: str
    task: TaskName
    splits: dict[str, SplitSummary]
    classes: list[ClassSummary]
    skipped: list[SkippedFile]
    ignored: int
    ignored_kinds: dict[str, int]


class AuditIssue(TypedDict):
    """A picture to look at. From 0.5 on, `score` is the probability that `label` is wrong, and one is `suggested`."""

    image_id: str
    split: str
    kind: IssueKind
    label: str | None
    suggested: str | None
    score: float


class AuditResult(Warned):
    """The result of `audit`. `issues` has the most suspect first. `page` and `csv` are the files written."""

    output_dir: str
    page: str
    csv: str
    samples: int
    issues: list[AuditIssue]
