"""What `train` and `eval` print."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ernie_vil_ft.core.messages import Message, counted, localized, message, some
from ernie_vil_ft.evaluation.verdict import split_title, verdict_text
from ernie_vil_ft.formats.results.scores import BaselineResult, EvaluationResult, Scores
from ernie_vil_ft.formats.results.training import TrainResult
from ernie_vil_ft.formats.run_folder import REPORT
from ernie_vil_ft.report.advice import longer_advice
from ernie_vil_ft.report.console.tables import skipped_lines, table
from ernie_vil_ft.report.score_tables import ClassRow, MetricRow, class_rows, confused_pairs, metric_rows
from ernie_vil_ft.tasks.tags import TAGS

_MAX_CONFUSIONS = 5
_MAX_SKIPPED_SHOWN = 20
_IMAGES = message("column-images", "images")


def training_summary(result: TrainResult) -> str:
    """The scores, the verdict and what was saved; or, where nothing was trained, what there is."""
    if result["steps"] or result["kept"] == "fit" or result["verdict"]:
        return "\n".join(
            ["", *_score_lines(result), localized(verdict_text(result["verdict"])), *_output_lines(result)]
        )
    if result["before"]:
        return scores_summary(result["before"])
    return str(message("dry-run-passed", "The checks passed. Nothing was trained."))


def _score_lines(result: TrainResult) -> list[str]:
    held_out = result["test"] or result
    if not held_out["before"] or not held_out["after"]:
        return []
    before = message("heading-before-training", "before")
    after = message("heading-after-training", "after")
    return [compared(held_out["before"], held_out["after"], before.text, after.text), ""]


def _output_lines(result: TrainResult) -> list[str]:
    took = message(
        "training-took",
        "{steps} in {seconds:.0f} s.",
        steps=counted(result["steps"], "step"),
        seconds=result["seconds"],
    )
    if not result["steps"]:
        took = message("fitting-took", "Fitted in {seconds:.0f} s.", seconds=result["seconds"])
    report = message("training-report-path", "Report: {path}", path=Path(result["output_dir"], REPORT))
    lines = [f"{took} {_kept(result)}", str(report)]
    if longer := result["plan"]["longer"]:
        lines.append(f"{longer_advice(longer)} --time_limit {longer['time_limit']}")
    return lines


def _kept(result: TrainResult) -> Message:
    output = result["output_dir"]
    if result["kept"] == "tuned":
        step = result["kept_step"]
        return message("holds-tuned-weights", "{output} holds the weights of step {step:,}.", output=output, step=step)
    if result["kept"] == "fit" and not result["steps"]:
        return message("holds-fitted-head", "{output} holds the base weights with your classes.", output=output)
    if result["kept"] == "fit":
        return message(
            "holds-warm-start",
            "{output} holds the base weights with the fitted pooler: no step did better.",
            output=output,
        )
    return message("holds-base-weights", "{output} holds the base weights.", output=output)


def evaluation_summary(result: EvaluationResult) -> str:
    """The scores, beside those of any baselines, and each verdict. Where some images were seen, those of the rest."""
    baselines = result.get("baselines", [])
    # Scores of different images must not stand side by side. The verdicts are always on the same ones.
    comparable = [baseline for baseline in baselines if baseline["scores"]["samples"] == result["samples"]]
    if not comparable:
        parts = [scores_summary(result)]
    elif len(baselines) == 1:
        titles = (message("column-baseline", "baseline").text, message("column-model", "model").text)
        parts = [compared(baselines[0]["scores"], result, *titles)]
    else:
        parts = [_side_by_side(result, comparable)]

    if result.get("unseen"):
        note = message(
            "scores-of-unseen",
            "These scores are of the {unseen:,} images that the model was not trained on, out of {total:,}.",
            unseen=result["samples"],
            total=result["samples"] + (result["seen_in_training"] or 0),
        )
        parts.append(note.text)
    elif result["seen_in_training"]:
        parts.append(message("scores-of-seen", "These are training images: the scores say nothing of new photos.").text)
    if result.get("skipped"):
        parts.append("\n".join(skipped_lines(result["skipped"][:_MAX_SKIPPED_SHOWN])))
    parts += [_verdict_line(baseline, is_named=len(baselines) > 1) for baseline in baselines]
    return "\n\n".join(map(localized, parts))


def scores_summary(scores: Scores) -> str:
    """One model's scores, and its commonest mistakes."""
    rows: list[Sequence[object]] = [(split_title(scores["split"]), _IMAGES, message("column-score", "score"))]
    for row in _rows_of(scores, {}):
        rows.append((row.title, row.samples or "", _figure(row.after)))
    mistakes = []
    for pair in confused_pairs(scores.get("confusion", {}))[:_MAX_CONFUSIONS]:
        mistake = message(
            "confused-pair", "{label} as {taken} ({count})", label=pair.label, taken=pair.predicted, count=pair.images
        )
        mistakes.append(mistake)
    if not mistakes:
        return table(rows)
    return f"{table(rows)}\n{message('commonest-mistakes', 'Most often taken: {pairs}.', pairs=some(mistakes))}"


def compared(first: Scores, second: Scores, first_title: str, second_title: str) -> str:
    """Two models' scores, with the change from the first to the second."""
    header = (split_title(second["split"]), _IMAGES, first_title, second_title, message("column-change", "change"))
    rows: list[Sequence[object]] = [header]
    for row in _rows_of(second, first):
        change = "" if row.before is None else f"{row.after - row.before:+.3f}"
        rows.append((row.title, row.samples or "", _figure(row.before), _figure(row.after), change))
    return table(rows)


def _side_by_side(scores: Scores, baselines: Sequence[BaselineResult]) -> str:
    names = [baseline["model"] for baseline in baselines]
    rows: list[Sequence[object]] = [(split_title(scores["split"]), _IMAGES, message("column-model", "model"), *names)]
    comparisons = [_rows_of(scores, baseline["scores"]) for baseline in baselines]
    for number, row in enumerate(comparisons[0]):
        others = [_figure(comparison[number].before) for comparison in comparisons]
        rows.append((row.title, row.samples or "", _figure(row.after), *others))
    return table(rows)


def _verdict_line(baseline: BaselineResult, is_named: bool) -> str:
    verdict = baseline["verdict"]
    if verdict is None:
        return message(
            "no-verdict-all-seen",
            "There is no verdict against {baseline}: one of the two models was trained on these images.",
            baseline=baseline["model"],
        ).text
    if not is_named:
        return verdict["text"]
    return message(
        "verdict-against", "Against {baseline}: {verdict}", baseline=baseline["model"], verdict=verdict["text"]
    ).text


def _figure(value: float | None) -> str:
    return "" if value is None else f"{value:.3f}"


def _rows_of(scores: Scores, baseline: Mapping[str, Any]) -> list[ClassRow | MetricRow]:
    rows = class_rows(scores, baseline)
    if TAGS.metric in scores:
        rows = [replace(row, title=f"{row.title} (AP)") for row in rows]
    return [*rows, *metric_rows(scores, baseline)]
