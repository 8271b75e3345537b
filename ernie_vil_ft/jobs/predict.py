"""The job of `predict`: the best classes for each picture."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import cast

import numpy as np

from ernie_vil_ft.core.errors import Diagnostics
from ernie_vil_ft.core.messages import message
from ernie_vil_ft.core.prompts import ClassPrompts, name_from_label
from ernie_vil_ft.core.vectors import Vectors
from ernie_vil_ft.files.drafts import require_writable_folder
from ernie_vil_ft.files.outputs import require_output_file
from ernie_vil_ft.formats.predictions_table import write_predictions
from ernie_vil_ft.formats.results.common import warned
from ernie_vil_ft.formats.results.predictions import ClassProbability, Prediction, PredictResult
from ernie_vil_ft.inference.acceptance import acceptance_threshold
from ernie_vil_ft.inference.handle import ModelHandle
from ernie_vil_ft.inference.pictures import Picture, PictureSource, check_top, expand_folders, picture_sources
from ernie_vil_ft.inference.reader import MediaReader, nothing_read, with_names
from ernie_vil_ft.inference.sorting import class_folders, sort_into
from ernie_vil_ft.jobs.encode import list_texts
from ernie_vil_ft.tasks.calibration import probabilities
from ernie_vil_ft.tasks.unknown import familiarity


@dataclass(frozen=True)
class PredictOptions:
    """The flags of `predict`. `labels` is a list, or one text with commas. `label` adds to it, commas and all."""

    labels: str | Sequence[str] | None = None
    label: Sequence[str] = ()
    top: int = 5
    min_precision: float | None = None
    csv: Path | None = None
    sort_into: Path | None = None


def run_predict(model: ModelHandle, pictures: Picture | Iterable[Picture], options: PredictOptions) -> PredictResult:
    """Rank the classes for each picture. What cannot be read is listed as skipped."""
    diagnostics = Diagnostics()
    sources = expand_folders(picture_sources(pictures, diagnostics), diagnostics)
    classes = _candidates(model, _labels_asked(options, diagnostics), diagnostics)
    check_top(options.top, diagnostics)
    _check_outputs(sources, options, diagnostics)
    threshold = None
    if options.min_precision is not None:
        threshold = acceptance_threshold(model, classes, options.min_precision, diagnostics)
    folders = class_folders(classes, diagnostics) if options.sort_into else {}
    diagnostics.raise_problems()

    result = _predict(model, sources, classes, options.top, diagnostics)
    if options.min_precision is not None:
        result["threshold"] = threshold
        for prediction in result["predictions"]:
            is_sure = threshold is not None and prediction["top"][0]["score"] >= threshold
            prediction["accepted"] = is_sure and not prediction["unknown"]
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


def _predict(
    model: ModelHandle,
    sources: Sequence[PictureSource],
    classes: tuple[ClassPrompts, ...],
    top: int,
    diagnostics: Diagnostics,
) -> PredictResult:
    profile = model.trust.profile if model.trust else None
    if profile is None and model.was_tuned:
        diagnostics.warning(
            "model-without-profile",
            "{model} has no summary of its training photos, so it cannot tell which photos are unknown. "
            "The output folder of a new run has one.",
            model=model.name,
        )
    encoder = model.load(diagnostics, classes)
    class_vectors = encoder.logit_scale * model.class_vectors(classes)
    named = with_names(sources)
    reader = MediaReader.of(model, named, diagnostics)

    predictions = []
    for indices, vectors in reader.embed(named, message("progress-predicting", "Predicting").text):
        chunk = []
        for index, scores in zip(indices, probabilities(vectors @ class_vectors.T)):
            path, _ = named[index]
            chunk.append(Prediction(path=path, top=_best_classes(scores, classes, top), unknown=None, familiarity=None))
        if profile is not None:
            for prediction, score in zip(chunk, familiarity(profile, vectors).tolist()):
                prediction["unknown"] = score < 0
                prediction["familiarity"] = score
        predictions += chunk
    if not predictions:
        raise nothing_read(reader.skipped)
    return cast(PredictResult, {"predictions": predictions, "skipped": reader.skipped, **warned(diagnostics.warnings)})


def _best_classes(scores: Vectors, classes: Sequence[ClassPrompts], top: int) -> list[ClassProbability]:
    best = []
    for index in np.argsort(-scores, kind="stable")[:top]:
        best.append(ClassProbability(label=classes[index].label, name=classes[index].name, score=float(scores[index])))
    return best


def _labels_asked(options: PredictOptions, diagnostics: Diagnostics) -> list[str] | None:
    """The distinct labels, or None for the trained ones."""
    if options.labels is None and not options.label:
        return None
    labels = options.labels if options.labels is not None else []
    if isinstance(labels, str):
        labels = labels.replace("，", ",").split(",")
    stripped = [label.strip() for label in [*list_texts(labels, diagnostics), *options.label]]
    return [label for label in dict.fromkeys(stripped) if label]


def _candidates(model: ModelHandle, labels: list[str] | None, diagnostics: Diagnostics) -> tuple[ClassPrompts, ...]:
    """The classes to choose among. A trained class keeps its own prompts."""
    if labels is None:
        if not model.classes:
            diagnostics.error(
                "model-without-classes",
                "{model} was not trained on classes.",
                fix="name some: --labels 苹果,香蕉",
                model=model.name,
            )
        return model.classes

    if len(labels) < 2:
        diagnostics.error(
            "too-few-labels",
            'The labels "{labels}" leave nothing to choose between.',
            fix="name two or more: --labels 苹果,香蕉 or --label 苹果 --label 香蕉",
            labels=",".join(labels),
        )
    trained = {image_class.label: image_class for image_class in model.classes}
    classes = []
    for label in labels:
        if label in trained:
            classes.append(trained[label])
        else:
            classes.append(ClassPrompts.from_templates(label, name_from_label(label), model.templates))
    return tuple(classes)
