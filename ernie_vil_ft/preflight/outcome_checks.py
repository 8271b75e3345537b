"""Warns of a run that will work, but whose model may not be what the user expects."""

from __future__ import annotations

from pathlib import Path

from ernie_vil_ft.core.errors import InputError
from ernie_vil_ft.core.messages import Message, counted, message, some
from ernie_vil_ft.core.text import shell_command
from ernie_vil_ft.data.dataset import find_dataset
from ernie_vil_ft.formats.run_record import RunRecord
from ernie_vil_ft.preflight.plan import Plan

# Below this, one image is worth more than a point, and a score of 0.9 is uncertain by more than six.
_MIN_VALIDATION_IMAGES = 100


def outcome_warnings(plan: Plan) -> list[Message]:
    """The warnings for a plan that has passed its checks."""
    if plan.settings.test_only:
        return []
    return [warning for warning in (_small_validation(plan), _lost_classes(plan)) if warning]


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


def _lost_classes(plan: Plan) -> Message | None:
    record = plan.model.folder.record if plan.model.folder else None
    if record is None or plan.checkpoint:
        return None
    kept = {known.label for known in plan.train.classes}
    lost = [known.label for known in record.classes if known.label not in kept]
    if not lost:
        return None
    earlier_data = _datasets_with(set(lost), record)
    if earlier_data:
        advice = message("keep-classes", "To keep them, train on the earlier data too:")
    else:
        earlier_data = ["./earlier-data"]
        advice = message(
            "keep-classes-after-converting",
            "To keep them, convert the earlier photos with -o ./earlier-data, and train on both:",
        )
    return message(
        "classes-lost",
        "{model} knows {count} that this data lacks: {labels}. The new model will not have them, and will give their "
        "photos another label. {advice} {command}",
        model=plan.model.name,
        count=counted(len(lost), "class"),
        labels=some(lost, 20),
        advice=advice,
        command=_command_with(earlier_data, plan),
    )


def _datasets_with(labels: set[str], record: RunRecord) -> list[str]:
    """The datasets that a model was trained on, as far as they are still there. Empty unless they have the labels."""
    paths = record.settings.train_data or (record.settings.data_root,)
    found = []
    missing = set(labels)
    for path in filter(None, paths):
        try:
            classes = find_dataset(Path(path), "--train_data").open("train").classes
        except InputError:
            continue  # Moved or deleted since. The advice then is to convert it again.
        offered = missing & {known.label for known in classes}
        if offered:
            found.append(path)
            missing -= offered
    return [] if missing else found


def _command_with(earlier_data: list[str], plan: Plan) -> str:
    new_data = plan.settings.train_data or [plan.settings.data_root]
    words = ["--model", plan.model.name, "--train_data", *earlier_data, *new_data, "--output_dir", f"{plan.output}-all"]
    return shell_command("ernie-ft", "train", *words)
