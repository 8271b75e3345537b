"""The first screen of a report, for the person who decides."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from ernie_vil_ft.core.messages import Message, message
from ernie_vil_ft.core.prompts import ClassPrompts
from ernie_vil_ft.evaluation.verdict import WEAK_ACCURACY
from ernie_vil_ft.formats.examples_file import Examples
from ernie_vil_ft.formats.results.scores import AutomaticShare, EvaluationResult, Scores, Verdict
from ernie_vil_ft.formats.trust_file import Trust
from ernie_vil_ft.report.advice import (
    EXPORT,
    FEW_IMAGES,
    GOOD_ACCURACY,
    NextStep,
    WeakClass,
    steps_after_evaluation,
    steps_after_training,
    weak_classes,
)
from ernie_vil_ft.report.score_tables import ScoreTables, observed_shares
from ernie_vil_ft.tasks.calibration import automatic_shares
from ernie_vil_ft.tasks.captions import CAPTIONS
from ernie_vil_ft.tasks.classes import CLASSES
from ernie_vil_ft.tasks.registry import task_of_metric
from ernie_vil_ft.tasks.task import of_100


@dataclass(frozen=True)
class Readiness:
    """Whether the model can be used. `level` gives the answer its colour."""

    level: Literal["yes", "partly", "no"]
    answer: Message


@dataclass(frozen=True)
class Summary:
    """`unchecked` are the labels that had no photo to be scored on. `automatic` puts one of `shares` into words."""

    readiness: Readiness
    steps: list[NextStep]
    export: NextStep | None = None
    expectation: Message | None = None
    has_classes: bool = False
    weak: Sequence[WeakClass] = ()
    unchecked: Sequence[str] = ()
    shares: list[AutomaticShare] = field(default_factory=list)
    automatic: Message | None = None


_NOT_MEASURED = Readiness("partly", message("ready-unknown", "Not known: it was tried on no new photos."))


def readiness_of(
    share_right: float, samples: int, has_gaps: bool, is_worse: bool, is_search: bool = False
) -> Readiness:
    """`has_gaps` is whether some class or tag is weak, or was not checked."""
    if is_worse:
        return Readiness("no", message("ready-worse", "No: the model that it is compared with does better."))
    if share_right < WEAK_ACCURACY and is_search:
        return Readiness("partly", message("ready-to-browse", "For browsing: many searches miss the exact photo."))
    if share_right < WEAK_ACCURACY:
        return Readiness("no", message("ready-not-alone", "Not on its own: a person must check its answers."))
    if has_gaps:
        return Readiness("partly", message("ready-in-part", "In part: it is not ready for every label."))
    if samples < FEW_IMAGES:
        return Readiness("partly", message("ready-too-early", "Too early to say: it was tried on few photos."))
    if share_right < GOOD_ACCURACY:
        return Readiness("partly", message("ready-with-mistakes", "Yes, where some mistakes are acceptable."))
    return Readiness("yes", message("ready", "Yes, on photos like these."))


def summary_of_run(
    result: Mapping[str, Any], scores: Scores, tables: ScoreTables, classes: Sequence[ClassPrompts], trust: Trust | None
) -> Summary:
    """`scores` are those of the verdict's split. What is automatic is what --min-precision will accept."""
    verdict = result["verdict"]
    shares = automatic_shares(trust.answers) if trust and trust.answers else []
    share = _share_to_lead_with(shares)
    steps = steps_after_training(verdict, tables, share, result["plan"].get("longer"))
    if verdict is None:
        return Summary(_NOT_MEASURED, steps)

    summary = _summary(scores, verdict["metric"], verdict, tables, [known.label for known in classes], steps)
    if verdict["metric"] != CLASSES.metric:
        return summary
    automatic = message(
        "automatic-none", "No answer can be promised to be right. That takes fewer mistakes, or more varied photos."
    )
    if share:
        automatic = message(
            "automatic-promised",
            "About {answered} of 100 photos can be answered with no person, and at least {precision}% of those answers "
            "will be right.",
            answered=of_100(share["coverage"]),
            precision=of_100(share["precision"]),
        )
    return replace(summary, shares=shares, automatic=automatic)


def summary_of_evaluation(result: EvaluationResult, metric: str, tables: ScoreTables, examples: Examples) -> Summary:
    """What is automatic is what was seen on these photos, which may be unlike those that the model's promise is for."""
    verdict = result.get("verdict")
    if result["seen_in_training"] and not result.get("unseen"):
        return Summary(_NOT_MEASURED, steps_after_evaluation(0, verdict, tables))

    steps = steps_after_evaluation(result["samples"], verdict, tables)
    summary = _summary(result, metric, verdict, tables, examples["names"], steps)
    if metric != CLASSES.metric:
        return summary
    shares = observed_shares(examples["precision_curve"])
    automatic = message("automatic-none-seen", "On these photos, even its surest answers were often wrong.")
    if share := _share_to_lead_with(shares):
        automatic = message(
            "automatic-seen",
            "On these photos, the surest {answered} of 100 answers were at least {precision}% right.",
            answered=of_100(share["coverage"]),
            precision=of_100(share["precision"]),
        )
    return replace(summary, shares=shares, automatic=automatic)


def _summary(
    scores: Scores,
    metric: str,
    verdict: Verdict | None,
    tables: ScoreTables,
    labels: Iterable[str],
    steps: list[NextStep],
) -> Summary:
    expectation = task_of_metric(metric).expectation(scores)
    weak = weak_classes(tables)
    scored = {row.title for row in tables.classes}
    unchecked = [label for label in labels if label not in scored] if scored else []
    is_worse = verdict is not None and verdict["outcome"] == "worse"
    has_gaps = bool(weak or unchecked)
    return Summary(
        readiness=readiness_of(expectation.share, scores["samples"], has_gaps, is_worse, metric == CAPTIONS.metric),
        steps=steps,
        export=None if is_worse else EXPORT,
        expectation=expectation.sentence,
        has_classes=bool(scored),
        weak=weak,
        unchecked=unchecked,
    )


def _share_to_lead_with(shares: Sequence[AutomaticShare]) -> AutomaticShare | None:
    """The one at GOOD_ACCURACY, or else at the highest precision below that."""
    usable = [share for share in shares if share["coverage"] and share["precision"] <= GOOD_ACCURACY]
    return max(usable, key=lambda share: share["precision"], default=None)
