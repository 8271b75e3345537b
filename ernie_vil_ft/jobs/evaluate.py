"""The job of `eval`: one model on a split, or on a source that was never converted, alone or beside baselines."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from ernie_vil_ft.conversion.class_names import as_read
from ernie_vil_ft.conversion.pipeline import convert_for_evaluation
from ernie_vil_ft.core.errors import Diagnostics, InputError, input_error
from ernie_vil_ft.core.messages import some
from ernie_vil_ft.core.names import Precision
from ernie_vil_ft.core.observer import Observer
from ernie_vil_ft.core.prompts import ClassPrompts, name_from_label
from ernie_vil_ft.data.dataset import find_dataset
from ernie_vil_ft.data.split import Split
from ernie_vil_ft.evaluation.baselines import Benchmark, evaluate_model
from ernie_vil_ft.evaluation.examples import examples_of
from ernie_vil_ft.evaluation.splits import find_distractors, open_split, prepare_split
from ernie_vil_ft.files.outputs import require_output_file, scratch_folder
from ernie_vil_ft.formats.results.common import SkippedFile
from ernie_vil_ft.formats.results.scores import EvaluationResult
from ernie_vil_ft.formats.upstream_json import write_scores
from ernie_vil_ft.inference.model import LoadedModel, load_model
from ernie_vil_ft.report.reports import write_evaluation_report
from ernie_vil_ft.settings.convert import READING_SETTINGS
from ernie_vil_ft.tables.in_memory import PathOrTables, TablesInMemory, path_shown
from ernie_vil_ft.tasks.captions import CAPTIONS

# What the readers of datasets say of something that `convert` may be able to read.
_NOT_CONVERTED = {"no-dataset", "photos-not-converted", "not-a-dataset-file", "gallery-without-images"}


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
        write_evaluation_report(options.report, result, examples_of(shown, classes), model.name)
    return result


@dataclass(frozen=True)
class ConvertedSource:
    """All of a source as one test split, and the files that could not be used."""

    split: Split
    skipped: list[SkippedFile]


def open_dataset_split(
    data: PathOrTables, split: str | None, reading: Mapping[str, Any], diagnostics: Diagnostics
) -> Split | None:
    """The split of a dataset, or None if `data` is a source. `reading` holds the flags that are for a source."""
    unknown = [name for name in reading if name not in READING_SETTINGS]
    if unknown:
        raise input_error(
            "not-a-keyword-of-evaluate",
            "evaluate has no keyword {names}.",
            fix="check the spelling. For reading a source it takes {known}.",
            names=some(unknown),
            known=", ".join(READING_SETTINGS),
        )
    if isinstance(data, TablesInMemory):
        _require_no_split(split, data.path)
        return None
    try:
        opened = open_split(data, split, diagnostics, encoding=reading.get("encoding"))
    except InputError as error:
        is_empty = data.is_dir() and not any(data.iterdir())
        if is_empty or error.problems[0].code not in _NOT_CONVERTED:
            raise
        _require_no_split(split, data)
        return None

    idle = ["--" + name.replace("_", "-") for name in reading if not (name == "encoding" and opened.is_upstream)]
    if idle:
        raise input_error(
            "reading-flags-on-a-dataset",
            "{flags} cannot apply: {data} is converted already.",
            fix="leave that out.",
            flags=some(idle),
            data=data,
        )
    return opened


def _require_no_split(split: str | None, source: Path) -> None:
    if split:
        raise input_error(
            "split-of-a-source",
            "--split cannot apply: {data} is not a converted dataset, so all of it is evaluated.",
            fix="leave it out. For one part, pass that part's folder or table as --data.",
            data=source,
        ) from None


def convert_source(
    source: PathOrTables, reading: Mapping[str, Any], model: LoadedModel, scratch: Path, diagnostics: Diagnostics
) -> ConvertedSource:
    """Convert all of `source` into the empty folder `scratch`, as `model` takes its pictures."""
    given = {
        "frames": model.description.frames,
        "template": model.description.templates,
        "fit": model.fetch().images.fit,
        **reading,
    }
    program = ("ernie-ft", "eval", "--model", model.name, "--data")
    manifest = convert_for_evaluation(source, scratch, given, program, model.observer)
    diagnostics.add_warnings(manifest.warnings)
    split = replace(find_dataset(scratch, "--data").open("test"), origin=path_shown(source))
    return ConvertedSource(
        _with_trained_classes(split, model.description.classes), manifest.summary(scratch)["skipped"]
    )


def _with_trained_classes(split: Split, trained: Sequence[ClassPrompts]) -> Split:
    """A folder that has a trained class's label, or its name, in any spelling, is that class."""
    known = {image_class.name: image_class for image_class in trained}
    known.update({image_class.label: image_class for image_class in trained})
    alike = {as_read(name_from_label(name)): image_class for name, image_class in known.items()}
    for image_class in split.classes:
        spelling = as_read(name_from_label(image_class.label))
        if spelling in alike:
            known.setdefault(image_class.label, alike[spelling])
    as_converted = {image_class.label: image_class for image_class in split.classes}
    samples = []
    for sample in split.samples:
        if sample.label is not None and sample.label in known:
            captions = sample.captions
            if set(captions) <= set(as_converted[sample.label].prompts):
                captions = known[sample.label].prompts
            sample = sample._replace(label=known[sample.label].label, captions=captions)
        samples.append(sample)
    classes = dict.fromkeys(known.get(image_class.label, image_class) for image_class in split.classes)
    return replace(split, samples=samples, classes=tuple(classes))
