"""Checks for a run that will work, but whose model may not be what the user expects."""

from __future__ import annotations

from ernie_vil_ft.core.errors import Diagnostics
from ernie_vil_ft.core.messages import Message, counted, message, some
from ernie_vil_ft.core.text import shell_command
from ernie_vil_ft.preflight.plan import Plan

# Below this, one image is worth more than a point, and a score of 0.9 is uncertain by more than six.
_MIN_VALIDATION_IMAGES = 100


def outcome_warnings(plan: Plan) -> list[Message]:
    """The warnings for a plan that has passed its checks."""
    if plan.settings.test_only or not plan.steps:
        return []
    return [warning for warning in [_small_validation(plan)] if warning]


def _small_validation(plan: Plan) -> Message | None:
    if not plan.valid or not plan.settings.load_best_model_at_end or len(plan.valid) >= _MIN_VALIDATION_IMAGES:
        return None
    return message(
        "validation-too-small",
        "The validation split has {images}, too few to tell checkpoints apart: one image moves the score by "
        "{points:.1f} points, so which epoch is kept is partly luck. "
        "With {enough} or more, the choice is more reliable.",
        images=counted(len(plan.valid), "image"),
        points=100 / len(plan.valid),
        enough=_MIN_VALIDATION_IMAGES,
    )


def check_keeps_classes(plan: Plan, diagnostics: Diagnostics) -> None:
    """Record a problem if the new model would lack classes that the base model was trained on."""
    kept = {known.label for known in plan.train.classes}
    lost = [known.label for known in plan.base_classes if known.label not in kept]
    if not lost or plan.settings.drop_missing_classes:
        return
    if plan.train.has_tags:
        diagnostics.error(
            "tags-would-be-lost",
            "{model} knows labels that this data lacks, and the new model would never give them: {labels}.",
            fix="convert all the photos, old and new, or forget those labels with --drop_missing_classes.",
            settings=["model_name_or_path"],
            model=plan.model.name,
            labels=some(lost, 20),
        )
        return
    diagnostics.error(
        "classes-would-be-lost",
        "{model} knows {count} that this data lacks: {labels}. The new model would give their photos another label.",
        fix="to add these photos to what it knows: {command}\n"
        "Or name the earlier dataset in --train_data too, or forget those classes with --drop_missing_classes.",
        settings=["model_name_or_path"],
        model=plan.model.name,
        count=counted(len(lost), "class"),
        labels=some(lost, 20),
        command=shell_command("ernie-ft", "update", plan.train.origin, "--model", plan.model.name),
    )
