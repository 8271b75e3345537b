"""The job of `predict`: the best classes for each picture."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ernie_vil_ft.core.errors import Diagnostics
from ernie_vil_ft.core.prompts import split_labels
from ernie_vil_ft.files.drafts import require_writable_folder
from ernie_vil_ft.files.outputs import require_output_file
from ernie_vil_ft.formats.result_tables import write_predictions
from ernie_vil_ft.formats.results.predictions import PredictResult
from ernie_vil_ft.inference.model import LoadedModel
from ernie_vil_ft.inference.pictures import Picture, PictureSource, check_top, expand_folders, picture_sources
from ernie_vil_ft.inference.predicting import acceptance_threshold, classes_to_choose_among, predict
from ernie_vil_ft.inference.sorting import class_folders, sort_into
from ernie_vil_ft.jobs.encode import list_texts
from ernie_vil_ft.media.kinds import is_video_name

# For more, Paddle is worth the seconds that it takes to start.
_FEW_PHOTOS = 8


@dataclass(frozen=True)
class PredictOptions:
    """The flags of `predict`. `labels` is a list, or one text with commas. `label` adds to it, commas and all."""

    labels: str | Sequence[str] | None = None
    label: Sequence[str] = ()
    top: int = 5
    min_precision: float | None = None
    csv: Path | None = None
    sort_into: Path | None = None
    # Whether the model has no other use after this.
    is_only_use: bool = False


def run_predict(model: LoadedModel, pictures: Picture | Iterable[Picture], options: PredictOptions) -> PredictResult:
    """Rank the classes for each picture. What cannot be read is listed as skipped."""
    diagnostics = Diagnostics()
    sources = expand_folders(picture_sources(pictures, diagnostics), diagnostics)
    classes = classes_to_choose_among(model, _labels_asked(options, diagnostics), diagnostics)
    check_top(options.top, diagnostics)
    _check_outputs(sources, options, diagnostics)
    threshold = None
    if options.min_precision is not None:
        threshold = acceptance_threshold(model, classes, options.min_precision, diagnostics)
    if options.sort_into and model.description.are_its_tags(classes):
        diagnostics.error(
            "sorting-with-tags",
            "--sort-into puts a photo into one folder, and {model} gives it any number of tags.",
            fix="write the tags with --csv instead.",
            model=model.name,
        )
    folders = class_folders(classes, diagnostics) if options.sort_into else {}
    diagnostics.raise_problems()

    has_clips = any(isinstance(source, Path) and is_video_name(source.name) for source in sources)
    if options.is_only_use and classes == model.description.classes and len(sources) <= _FEW_PHOTOS and not has_clips:
        model.options = replace(model.options, is_for_a_glance=True)
    result = predict(model, sources, classes, options.top, threshold, diagnostics)
    if options.csv:
        write_predictions(options.csv, result)
    if options.sort_into:
        result["sorted"] = sort_into(options.sort_into, result["predictions"], folders, model.observer)
    return result


def _check_outputs(sources: Sequence[PictureSource], options: PredictOptions, diagnostics: Diagnostics) -> None:
    files = [source for source in sources if isinstance(source, Path)]
    if options.csv:
        with diagnostics.collecting():
            require_output_file(options.csv, "--csv", files)
    if options.sort_into:
        with diagnostics.collecting():
            require_writable_folder(options.sort_into, "--sort-into")
        if len(files) < len(sources):
            diagnostics.error(
                "sorting-needs-files",
                "sort_into copies files, and some of the pictures are in memory.",
                fix="pass their paths.",
            )


def _labels_asked(options: PredictOptions, diagnostics: Diagnostics) -> list[str] | None:
    """The distinct labels, or None for the trained ones."""
    if options.labels is None and not options.label:
        return None
    labels = options.labels if options.labels is not None else []
    if isinstance(labels, str):
        labels = split_labels(labels)
    stripped = [label.strip() for label in [*list_texts(labels, diagnostics), *options.label]]
    return [label for label in dict.fromkeys(stripped) if label]
