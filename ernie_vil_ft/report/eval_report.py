"""The page of `eval --report`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ernie_vil_ft.evaluation.verdict import verdict_headline
from ernie_vil_ft.formats.examples_file import Examples
from ernie_vil_ft.formats.results.scores import BaselineResult, EvaluationResult, Scores
from ernie_vil_ft.report.advice import steps_after_evaluation, weak_classes
from ernie_vil_ft.report.charts import coverage_chart
from ernie_vil_ft.report.pages import write_page
from ernie_vil_ft.report.score_tables import operating_points, score_tables
from ernie_vil_ft.tasks.registry import primary_task


def write_evaluation_report(path: Path, result: EvaluationResult, examples: Examples, model: str) -> None:
    """Write the page. Where the model was trained on some of the images, it shows the scores of the others."""
    scores = result.get("unseen") or result
    seen = result["seen_in_training"] or 0
    baselines = result.get("baselines", [])
    tables = score_tables(scores, _comparable_scores(baselines, scores))
    curve = examples["precision_curve"]
    write_page(
        path,
        "--report",
        "evaluation.html",
        model=model,
        result=result,
        scores=scores,
        metric=primary_task(scores).metric,
        seen=seen,
        tables=tables,
        baselines=baselines,
        verdict_headline=verdict_headline,
        weak=weak_classes(tables),
        steps=steps_after_evaluation(result["samples"] - seen, result.get("verdict"), tables, curve),
        names=examples["names"],
        examples=examples,
        coverage_chart=coverage_chart(curve),
        operating_points=operating_points(curve),
    )


def _comparable_scores(baselines: Sequence[BaselineResult], scores: Scores) -> Mapping[str, Any]:
    """The first baseline's scores on the same images as `scores`, or none: others must not stand beside them."""
    if not baselines:
        return {}
    first = baselines[0]
    own = first.get("unseen") or first["scores"]
    # The verdict is on the images that neither model has seen, so three equal counts mean the same images.
    if first["verdict"] and own["samples"] == scores["samples"] == first["verdict"]["samples"]:
        return own
    return {}
