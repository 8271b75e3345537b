"""report.html and the model card, from the files of a finished run alone, and the page of `eval --report`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from jinja2 import UndefinedError

from ernie_vil_ft.core.errors import InputError, input_error
from ernie_vil_ft.core.messages import message, phrase
from ernie_vil_ft.evaluation.verdict import verdict_text
from ernie_vil_ft.files.json_files import read_json_object
from ernie_vil_ft.formats.examples_file import Examples, read_examples, with_translations
from ernie_vil_ft.formats.image_settings import read_image_settings
from ernie_vil_ft.formats.model_folder import PREPROCESSOR
from ernie_vil_ft.formats.results.scores import BaselineResult, EvaluationResult, Scores
from ernie_vil_ft.formats.results.training import ReportResult
from ernie_vil_ft.formats.run_folder import MODEL_CARD, REPORT, RESULTS, TRAINER_STATE, checkpoints_in
from ernie_vil_ft.formats.run_record import RunRecord
from ernie_vil_ft.formats.trust_file import read_trust
from ernie_vil_ft.report.charts import Chart, Point, Spot, coverage_chart, step_chart
from ernie_vil_ft.report.pages import write_page
from ernie_vil_ft.report.score_tables import score_tables
from ernie_vil_ft.report.summary import summary_of_evaluation, summary_of_run
from ernie_vil_ft.tasks.registry import METRICS, TASKS

_COPY_AGAIN = message("copy-run-again", "copy the run's folder again.")


def write_report(folder: Path) -> ReportResult:
    """Write both into a run's output folder. Raises InputError if the run is unfinished or its files are damaged."""
    record = RunRecord.read(folder)
    if record is None or not (folder / RESULTS).is_file():
        raise _no_finished_run(folder)
    result = read_json_object(folder / RESULTS, _COPY_AGAIN)
    trainer_state = read_json_object(folder / TRAINER_STATE, _COPY_AGAIN)
    try:
        _write_pages(folder, record, result, trainer_state["log_history"])
    except InputError:
        raise
    except (KeyError, TypeError, ValueError, UndefinedError) as error:
        raise input_error(
            "results-damaged",
            "The results in {folder} are damaged ({kind}: {cause}).",
            fix=_COPY_AGAIN,
            folder=folder,
            kind=type(error).__name__,
            cause=error,
        ) from error
    return ReportResult(report=str(folder / REPORT), model_card=str(folder / MODEL_CARD), verdict=result["verdict"])


def _no_finished_run(folder: Path) -> InputError:
    if checkpoints_in(folder):
        fix = message("finish-the-run", "finish the run with ernie-ft train --resume.")
    else:
        fix = message("pass-run-folder", "pass the --output_dir of a run.")
    return input_error(
        "no-finished-run",
        "{folder} holds no finished run: it lacks results.json (looked in {absolute}).",
        fix=fix,
        folder=folder,
        absolute=folder.absolute(),
    )


def _write_pages(folder: Path, record: RunRecord, result: Mapping[str, Any], log: Sequence[Mapping[str, Any]]) -> None:
    shown = result
    split_name = phrase("Validation split")
    if result["test"]:
        shown = result["test"]
        split_name = phrase("Test split")
    tables = score_tables(shown["after"] or {}, shown["before"] or {})
    examples = read_examples(folder)
    shared = {
        "result": result,
        "record": record,
        # The last part only: the rest is a path on the trainer's machine.
        "base": Path(record.settings.model_name_or_path).name,
        "verdict_text": verdict_text(result["verdict"]),
        "split_name": split_name,
        "tables": tables,
        "warnings": with_translations(folder, result["warnings"]),
    }
    write_page(
        folder / REPORT,
        "FOLDER",
        REPORT,
        **shared,
        summary=summary_of_run(result, shown["after"], tables, record.classes, read_trust(folder)),
        names={entry.label: entry.name for entry in record.classes},
        examples=examples,
        coverage_chart=coverage_chart(examples["precision_curve"]),
        loss_chart=_loss_chart(result, log),
        score_chart=_score_chart(result),
    )
    images = read_image_settings(folder / PREPROCESSOR, _COPY_AGAIN)
    write_page(folder / MODEL_CARD, "FOLDER", MODEL_CARD, **shared, images=images)


def _loss_chart(result: Mapping[str, Any], log: Sequence[Mapping[str, Any]]) -> Chart | None:
    curves: dict[str, list[Point]] = {
        phrase("Training split"): _curve(log, "loss"),
        phrase("Validation split"): _curve(result["history"], "loss"),
    }
    return step_chart(curves)


def _score_chart(result: Mapping[str, Any]) -> Chart | None:
    """The steps start from a fit and may end in one, so neither the base nor the kept model need lie on a curve."""
    if not result["history"]:
        return None
    metrics = [metric for task in TASKS for metric in task.selection_metrics if metric in result["after"]]
    curves = {METRICS[metric].title: _curve(result["history"], metric) for metric in metrics}
    metric = result["verdict"]["metric"] if result["verdict"] else metrics[0]
    if metric not in metrics:  # The verdict is on a test split with other annotations.
        metric = metrics[0]
    before = result["before"][metric]
    after = result["after"][metric]
    kept = message("chart-kept", "Kept: {metric} {score:.1%}", metric=METRICS[metric].title, score=after)
    spots = [Spot("kept", (result["kept_step"], after), kept)]
    if result.get("kept") != "base":
        spots.append(Spot("base", (0, before), message("chart-base", "Base model: {score:.1%}", score=before)))
    return step_chart(curves, spots, are_shares=True)


def _curve(entries: Sequence[Mapping[str, Any]], key: str) -> list[Point]:
    return [(entry["step"], entry[key]) for entry in entries if key in entry]


def write_evaluation_report(path: Path, result: EvaluationResult, metric: str, examples: Examples, model: str) -> None:
    """Write the page, which leads with `metric`. Where the model was trained on some images, it shows the others."""
    baselines = result.get("baselines", [])
    tables = score_tables(result, _comparable_scores(baselines, result))
    write_page(
        path,
        "--report",
        "evaluation.html",
        model=model,
        result=result,
        seen=result["seen_in_training"] or 0,
        tables=tables,
        baselines=baselines,
        summary=summary_of_evaluation(result, metric, tables, examples),
        names=examples["names"],
        examples=examples,
        coverage_chart=coverage_chart(examples["precision_curve"]),
    )


def _comparable_scores(baselines: Sequence[BaselineResult], scores: Scores) -> Mapping[str, Any]:
    """The first baseline's scores on the same images as `scores`, or none: others must not stand beside them."""
    if not baselines:
        return {}
    first = baselines[0]
    own = first["scores"]
    # The verdict is on the images that neither model has seen, so three equal counts mean the same images.
    if first["verdict"] and own["samples"] == scores["samples"] == first["verdict"]["samples"]:
        return own
    return {}
