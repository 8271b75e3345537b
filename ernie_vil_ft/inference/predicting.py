"""Predicts: which classes to choose among, the classifier for them, and its answer for each picture."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import cast

from ernie_vil_ft.core.errors import Diagnostics
from ernie_vil_ft.core.messages import message
from ernie_vil_ft.core.prompts import ClassPrompts, as_trained, name_from_label
from ernie_vil_ft.formats.results.common import warned
from ernie_vil_ft.formats.results.predictions import Prediction, PredictResult
from ernie_vil_ft.inference.model import LoadedModel
from ernie_vil_ft.inference.pictures import PictureSource
from ernie_vil_ft.inference.reader import MediaReader, nothing_read, with_names
from ernie_vil_ft.tasks.calibration import MIN_IMAGES_TO_CALIBRATE, PrecisionCurve, groups_needed


def predict(
    model: LoadedModel,
    sources: Sequence[PictureSource],
    classes: Sequence[ClassPrompts],
    top: int,
    min_probability: float | None,
    diagnostics: Diagnostics,
) -> PredictResult:
    """Rank `classes` for each picture. What cannot be read is listed as skipped."""
    _warn_if_nothing_is_unknown(model, diagnostics)
    classifier = model.classifier(classes, min_probability, diagnostics)
    named = with_names(sources)
    reader = MediaReader(model, diagnostics)
    predictions = []
    for indices, vectors in reader.embed(named, message("progress-predicting", "Predicting").text):
        for index, answer in zip(indices, classifier.predict(vectors, top)):
            path, _ = named[index]
            predictions.append(cast(Prediction, {"path": path, **answer}))
    if not predictions:
        raise nothing_read(reader.skipped)
    result = cast(
        PredictResult, {"predictions": predictions, "skipped": reader.skipped, **warned(diagnostics.warnings)}
    )
    if min_probability is not None:
        result["threshold"] = min_probability if math.isfinite(min_probability) else None
    return result


def _warn_if_nothing_is_unknown(model: LoadedModel, diagnostics: Diagnostics) -> None:
    profile = model.description.trust.profile if model.description.trust else None
    if profile is None and model.description.was_tuned:
        diagnostics.warning(
            "model-without-profile",
            "{model} has no summary of its training photos, so it cannot tell which photos are unknown. "
            "The output folder of a new run has one.",
            model=model.name,
        )


def classes_to_choose_among(
    model: LoadedModel, labels: list[str] | None, diagnostics: Diagnostics
) -> tuple[ClassPrompts, ...]:
    """The classes of `labels`, or the trained ones for None."""
    if labels is None:
        if not model.description.classes:
            diagnostics.error(
                "model-without-classes",
                "{model} was not trained on classes.",
                fix="name some: --labels 苹果,香蕉",
                model=model.name,
            )
        return model.description.classes

    asked = [
        ClassPrompts.from_templates(label, name_from_label(label), model.description.templates) for label in labels
    ]
    classes = as_trained(asked, model.description.classes)
    if len(labels) < 2 and not model.description.are_its_tags(classes):
        diagnostics.error(
            "too-few-labels",
            'The labels "{labels}" leave nothing to choose between.',
            fix="name two or more: --labels 苹果,香蕉 or --label 苹果 --label 香蕉",
            labels=",".join(labels),
        )
    return classes


def acceptance_threshold(
    model: LoadedModel, classes: Sequence[ClassPrompts], min_precision: float, diagnostics: Diagnostics
) -> float:
    """The lowest probability to accept. Where none will do it is infinite, and `diagnostics` says why."""
    if not isinstance(min_precision, (int, float)) or not 0 < min_precision < 1:
        diagnostics.error(
            "min-precision-out-of-range",
            "--min-precision {value!r} is not a share between 0 and 1.",
            fix="pass one such as 0.95.",
            value=min_precision,
        )
        return math.inf
    if model.description.has_tags:
        diagnostics.error(
            "min-precision-with-tags",
            "--min-precision is for one class a photo, and {model} gives tags, each from a threshold of its own.",
            fix="leave it out. For surer tags, keep those with a high score, which is a calibrated probability.",
            model=model.name,
        )
        return math.inf
    if model.description.trust is None or model.description.trust.answers is None:
        diagnostics.error(
            "model-without-calibration",
            "--min-precision needs the model's answers on validation images, and {model} has none stored.",
            detail="They are stored at the end of a run that holds out {minimum} or more labelled images. "
            "A checkpoint lacks them.",
            fix="leave it out, or use the output folder of a new run.",
            model=model.name,
            minimum=MIN_IMAGES_TO_CALIBRATE,
        )
        return math.inf
    if set(classes) != set(model.description.classes):
        diagnostics.error(
            "min-precision-with-other-labels",
            "--min-precision was measured on the trained classes, and says nothing about other labels.",
            fix="leave out the labels, or --min-precision.",
        )
        return math.inf

    answers = model.description.trust.answers
    curve = PrecisionCurve.of(answers.confidence, answers.is_right, answers.groups)
    threshold = curve.threshold_for(min_precision)
    if threshold is None:
        diagnostics.warning(
            "precision-not-promised",
            "A precision of {asked:g} cannot be promised, so no answer is accepted. The model's {groups:,} groups of "
            "held-out images support at most {best:.2f}, and {asked:g} takes {needed:,} or more with no mistake among "
            "them. Ask for less, or train with more photos from other times and places.",
            asked=min_precision,
            groups=int(curve.groups[-1]),
            best=int(100 * curve.lower_bounds().max()) / 100,
            needed=groups_needed(min_precision),
        )
        return math.inf
    return threshold
