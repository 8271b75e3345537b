"""Finds the probability at which a model's answers are as precise as --min-precision asks."""

from __future__ import annotations

from collections.abc import Sequence

from ernie_vil_ft.core.errors import Diagnostics
from ernie_vil_ft.core.prompts import ClassPrompts
from ernie_vil_ft.inference.handle import ModelHandle
from ernie_vil_ft.tasks.calibration import MIN_IMAGES_TO_CALIBRATE, PrecisionCurve, images_needed


def acceptance_threshold(
    model: ModelHandle, classes: Sequence[ClassPrompts], min_precision: float, diagnostics: Diagnostics
) -> float | None:
    """The lowest probability to accept. Where there is none, `diagnostics` gets a problem or a warning."""
    if not isinstance(min_precision, (int, float)) or not 0 < min_precision < 1:
        diagnostics.error(
            "min-precision-out-of-range",
            "--min-precision {value!r} is not a share between 0 and 1.",
            fix="pass one such as 0.95.",
            value=min_precision,
        )
        return None
    if model.trust is None or model.trust.answers is None:
        diagnostics.error(
            "model-without-calibration",
            "--min-precision needs the model's answers on validation images, and {model} has none stored.",
            detail="They are stored at the end of a run that validates on {minimum} or more labelled images. "
            "Checkpoints, and models that an earlier ernie-ft trained, lack them.",
            fix="leave it out, or use the output folder of a new run.",
            model=model.name,
            minimum=MIN_IMAGES_TO_CALIBRATE,
        )
        return None
    if set(classes) != set(model.classes):
        diagnostics.error(
            "min-precision-with-other-labels",
            "--min-precision was measured on the trained classes, and says nothing about other labels.",
            fix="leave out the labels, or --min-precision.",
        )
        return None

    answers = model.trust.answers
    curve = PrecisionCurve.of(answers.confidence, answers.is_right)
    threshold = curve.threshold_for(min_precision)
    if threshold is None:
        diagnostics.warning(
            "precision-not-promised",
            "A precision of {asked:g} cannot be promised, so no answer is accepted. The model's {images:,} validation "
            "images support at most {best:.2f}, and {asked:g} takes {needed:,} or more with no mistake among them. "
            "Ask for less, or train with a larger validation split.",
            asked=min_precision,
            images=len(answers.confidence),
            best=int(100 * curve.lower_bounds().max()) / 100,
            needed=images_needed(min_precision),
        )
    return threshold
