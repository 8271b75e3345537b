"""The job of `eval`: one model on a split, alone or beside baselines."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, cast

import numpy as np

from ernie_vil_ft.core.errors import Diagnostics
from ernie_vil_ft.core.messages import some
from ernie_vil_ft.core.names import Precision
from ernie_vil_ft.core.observer import Observer
from ernie_vil_ft.data.split import Split
from ernie_vil_ft.evaluation.baselines import Benchmark, ModelScores
from ernie_vil_ft.evaluation.examples import examples_of
from ernie_vil_ft.evaluation.scoring import verdict_on
from ernie_vil_ft.evaluation.seen import content_ids
from ernie_vil_ft.evaluation.splits import find_distractors, prepare_split
from ernie_vil_ft.files.outputs import require_output_file, scratch_folder
from ernie_vil_ft.formats.results.common import warned
from ernie_vil_ft.formats.results.scores import BaselineResult, EvaluationResult, Scores
from ernie_vil_ft.inference.handle import ModelHandle
from ernie_vil_ft.inference.upstream_json import write_scores
from ernie_vil_ft.jobs.evaluation_data import convert_source, open_dataset_split
from ernie_vil_ft.report.eval_report import write_evaluation_report


@dataclass(frozen=True)
class EvaluateOptions:
    """The flags of `eval`. `reading` holds those of `convert` that say how to read a source."""

    data: Path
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


def run_evaluate(model: ModelHandle | str, options: EvaluateOptions, observer: Observer) -> EvaluationResult:
    """Evaluate a model, given opened or by name, and compare it with each baseline."""
    diagnostics = Diagnostics()
    with diagnostics.collecting():
        if isinstance(model, str):
            model = ModelHandle(model, options.device, observer, batch=options.batch_size, precision=options.precision)
    baselines = []
    for name in options.baselines:
        with diagnostics.collecting():
            baselines.append(ModelHandle(name, options.device, observer, "--baseline", batch=options.batch_size))
    _check_outputs(options, diagnostics)
    with diagnostics.collecting():
        split = open_dataset_split(options.data, options.split, options.reading, diagnostics)
    diagnostics.raise_problems()
    assert isinstance(model, ModelHandle)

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
                require_output_file(path, flag, [options.data])


def _evaluate_source(
    model: ModelHandle, baselines: list[ModelHandle], scratch: Path, options: EvaluateOptions, diagnostics: Diagnostics
) -> EvaluationResult:
    source = convert_source(options.data, options.reading, model, scratch, diagnostics)
    result = _evaluate(model, baselines, source.split, options, diagnostics)
    result["skipped"] = source.skipped
    return result


def _evaluate(
    model: ModelHandle, baselines: list[ModelHandle], split: Split, options: EvaluateOptions, diagnostics: Diagnostics
) -> EvaluationResult:
    split, classes = prepare_split(model, split, diagnostics)
    benchmark = Benchmark(
        split=split,
        gallery=find_distractors(options.gallery, split, diagnostics),
        with_recall=bool(options.score_json or options.score_json_tr),
    )
    diagnostics.raise_problems()
    chose_checkpoint = _was_validated_on(model, split, diagnostics)
    scores = ModelScores.of(model, benchmark, classes, diagnostics)

    evaluation = scores.on_all()
    result = cast(EvaluationResult, dict(evaluation.scores))
    result["seen_in_training"] = scores.seen_count
    if scores.seen_count:
        result["unseen"] = _unseen_scores(scores)
    if scores.distractors is not None:
        result["gallery"] = len(scores.distractors)

    comparisons = []
    while baselines:  # Each is let go once it is scored, since their weights are large.
        comparisons.append(_compare(scores, baselines.pop(0), chose_checkpoint, diagnostics))
    if comparisons:
        result["baseline"] = comparisons[0]["scores"]
        result["verdict"] = comparisons[0]["verdict"]
        result["baselines"] = comparisons
    diagnostics.report_warnings(model.observer.warn)
    result = {**result, **warned(diagnostics.warnings)}

    if options.report:
        if result.get("unseen"):
            split, evaluation = scores.on_unseen() or (split, evaluation)
        write_evaluation_report(options.report, result, examples_of(split, classes, evaluation), model.name)
    return result


def _compare(
    scores: ModelScores, baseline: ModelHandle, chose_checkpoint: bool, diagnostics: Diagnostics
) -> BaselineResult:
    # The same candidates, each in the words that the baseline was trained on, if it was.
    trained = {image_class.label: image_class for image_class in baseline.classes}
    classes = [trained.get(image_class.label, image_class) for image_class in scores.classes]
    untrained = [image_class.label for image_class in classes if image_class.label not in trained]
    if trained and untrained:
        diagnostics.warning(
            "baseline-lacks-classes",
            "The baseline {baseline} was not trained on {labels}, and has them among its candidates all the same. "
            "That can lower its scores below those that it gets alone.",
            baseline=baseline.name,
            labels=some(untrained),
        )
    other = ModelScores.of(baseline, scores.benchmark, classes, diagnostics)
    result = BaselineResult(
        model=baseline.name, scores=other.on_all().scores, seen_in_training=other.seen_count, verdict=None
    )
    if scores.seen_count or other.seen_count:
        result["unseen"] = _unseen_scores(other, scores)

    own_part = scores.on_unseen(other)
    other_part = other.on_unseen(scores)
    if own_part and other_part:
        _, evaluation = own_part
        _, other_evaluation = other_part
        result["verdict"] = verdict_on(other_evaluation.per_sample_scores, evaluation, None, chose_checkpoint)
    return result


def _unseen_scores(scores: ModelScores, *others: ModelScores) -> Scores | None:
    unseen = scores.on_unseen(*others)
    if unseen is None:
        return None
    _, evaluation = unseen
    return evaluation.scores


def _was_validated_on(model: ModelHandle, split: Split, diagnostics: Diagnostics) -> bool:
    """Whether this split chose the model's checkpoint. If only some of its images did, that is a warning."""
    record = model.record
    if record and record.valid_fingerprint == split.fingerprint() and split.name != "test":
        return record.settings.load_best_model_at_end
    ids = content_ids(split.samples)
    only_validated_on = np.isin(ids, model.seen.validation) & ~np.isin(ids, model.seen.training)
    if split.name == "valid" and only_validated_on.all():
        return True
    if only_validated_on.any():
        diagnostics.warning(
            "images-seen-in-validation",
            "{count:,} of these {total:,} images were validation images of {model}. They helped to choose its "
            "checkpoint and its temperature, so its scores are a little high.",
            count=int(only_validated_on.sum()),
            total=len(split),
            model=model.name,
        )
    return False
