"""The job of `eval`: one model on a split, or on a source that was never converted, alone or beside baselines."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ernie_vil_ft.core.errors import Diagnostics
from ernie_vil_ft.core.names import Precision
from ernie_vil_ft.core.observer import Observer
from ernie_vil_ft.data.split import Split
from ernie_vil_ft.evaluation.baselines import Benchmark, evaluate_model
from ernie_vil_ft.evaluation.examples import examples_of
from ernie_vil_ft.evaluation.splits import find_distractors, prepare_split
from ernie_vil_ft.files.outputs import require_output_file, scratch_folder
from ernie_vil_ft.formats.results.scores import EvaluationResult
from ernie_vil_ft.formats.upstream_json import write_scores
from ernie_vil_ft.inference.model import LoadedModel, load_model
from ernie_vil_ft.jobs.labelled_data import convert_source, open_dataset_split
from ernie_vil_ft.report.reports import write_evaluation_report
from ernie_vil_ft.tables.in_memory import PathOrTables, path_shown
from ernie_vil_ft.tasks.captions import CAPTIONS


@dataclass(frozen=True)
class EvaluateOptions:
    """The flags of `eval`. `reading` holds those of `convert` that say how to read a source."""

    data: PathOrTables
    split: str | None = None
    baselines: Sequence[str] = ()
    gallery: Sequence[Path] = ()
    device: str | None = None
    precision: Precision | None = None
    batch_size: int | None = None
    score_json: Path | None = None
    score_json_tr: Path | None = None
    report: Path | None = None
    reading: Mapping[str, Any] = field(default_factory=dict)


def run_evaluate(model: LoadedModel | str, options: EvaluateOptions, observer: Observer) -> EvaluationResult:
    """Evaluate a model, given opened or by name, and compare it with each baseline."""
    diagnostics = Diagnostics()
    with diagnostics.collecting():
        if isinstance(model, str):
            model = load_model(
                model, observer, device=options.device, batch=options.batch_size, precision=options.precision
            )
    baselines = []
    for name in options.baselines:
        with diagnostics.collecting():
            baselines.append(load_model(name, observer, "--baseline", device=options.device, batch=options.batch_size))
    _check_outputs(options, diagnostics)
    with diagnostics.collecting():
        split = open_dataset_split(options.data, options.split, options.reading, diagnostics)
    diagnostics.raise_problems()
    assert isinstance(model, LoadedModel)

    if split is not None:
        result = _evaluate(model, baselines, split, options, diagnostics)
    else:
        with scratch_folder() as scratch:
            result = _evaluate_source(model, baselines, scratch, options, diagnostics)
    if options.score_json:
        write_scores(options.score_json, "--score-json", result["text_to_image"])
    if options.score_json_tr:
        write_scores(options.score_json_tr, "--score-json-tr", result["image_to_text"])
    return result


def _check_outputs(options: EvaluateOptions, diagnostics: Diagnostics) -> None:
    outputs = {"--score-json": options.score_json, "--score-json-tr": options.score_json_tr, "--report": options.report}
    for flag, path in outputs.items():
        if path:
            with diagnostics.collecting():
                require_output_file(path, flag, [path_shown(options.data)])


def _evaluate_source(
    model: LoadedModel, baselines: list[LoadedModel], scratch: Path, options: EvaluateOptions, diagnostics: Diagnostics
) -> EvaluationResult:
    source = convert_source(options.data, options.reading, model, scratch, diagnostics)
    result = _evaluate(model, baselines, source.split, options, diagnostics)
    result["skipped"] = source.skipped
    return result


def _evaluate(
    model: LoadedModel, baselines: list[LoadedModel], split: Split, options: EvaluateOptions, diagnostics: Diagnostics
) -> EvaluationResult:
    split, classes = prepare_split(model, split, diagnostics)
    benchmark = Benchmark(
        split=split,
        classes=classes,
        gallery=find_distractors(options.gallery, split, diagnostics),
        also=[CAPTIONS] if options.score_json or options.score_json_tr else [],
    )
    diagnostics.raise_problems()
    result, shown = evaluate_model(model, baselines, benchmark, diagnostics)
    if options.report:
        write_evaluation_report(options.report, result, shown.task.metric, examples_of(shown, classes), model.name)
    return result
