"""The length of a run, its warm-up, and when it evaluates, saves and logs: defaults that suit the data."""

from __future__ import annotations

import math
from dataclasses import dataclass, fields, replace

from ernie_vil_ft.core.errors import Diagnostics
from ernie_vil_ft.core.messages import counted
from ernie_vil_ft.data.split import Split
from ernie_vil_ft.settings.train import TrainSettings

_WARMUP_SHARE = 0.1
# The Trainer's own default, which scripts often pass whatever the length of the run.
_SAVE_STEPS = 500
_MOST_LOGGING_STEPS = 10
_NOT_ABOUT_STEPS = {
    "config", "encoding", "model_name_or_path", "data_root", "train_data", "val_data", "output_dir",
    "overwrite_output_dir", "resume", "dry_run", "device", "no_cuda", "tune", "align", "precision", "max_seq_len",
    "per_device_eval_batch_size", "dataloader_num_workers", "seed", "disable_tqdm", "drop_missing_classes",
    "time_limit", "image_size",
}  # fmt: skip


@dataclass(frozen=True)
class _Length:
    """Aim for `steps`, within a range of epochs."""

    steps: int
    fewest_epochs: int
    most_epochs: int


_TEXT_LENGTH = _Length(steps=40, fewest_epochs=3, most_epochs=10)
_FULL_LENGTH = _Length(steps=150, fewest_epochs=3, most_epochs=10)
_TINY_LENGTH = _Length(steps=150, fewest_epochs=5, most_epochs=40)


def resolve_steps(settings: TrainSettings, train: Split | None, diagnostics: Diagnostics) -> TrainSettings:
    """Set `max_steps` to 0 where a fit in closed form is all there is to do, and no setting asks for steps.

    With a frozen image tower, steps on the text tower do no better for classes, and cannot be cross-validated.
    """
    if train is None:
        return settings
    has_enough = train.has_classes_only and len(train) >= 2 * len(train.classes)
    can_fit = has_enough and not settings.tunes("image") and settings.tunes("text") and settings.align is not False
    if settings.max_steps == 0 and not can_fit:
        diagnostics.error(
            "max-steps-is-zero",
            "--max_steps 0 gives no step.",
            detail="A run with no steps needs classes of two or more images on average, and --tune text.",
            fix="use 1 or more, or leave it out.",
            settings=["max_steps"],
        )
    if can_fit and not asks_for_steps(settings):
        return replace(settings, max_steps=0)
    return settings


def asks_for_steps(settings: TrainSettings) -> bool:
    """Whether a setting is given that only a run with steps has a use for."""
    return any(settings.is_set(setting.name) for setting in fields(settings) if setting.name not in _NOT_ABOUT_STEPS)


def resolve_schedule(
    settings: TrainSettings, steps_per_epoch: int, is_tiny: bool, diagnostics: Diagnostics
) -> tuple[TrainSettings, int]:
    """Fill in all that is counted in steps. Returns the settings, and the number of steps of the run."""
    if settings.max_steps >= 0:
        epochs = None
        steps = settings.max_steps
    else:
        epochs = settings.num_train_epochs or _default_epochs(settings, steps_per_epoch, is_tiny)
        steps = int(steps_per_epoch * epochs)
    if steps == 0 and epochs:
        diagnostics.error(
            "epochs-give-no-step",
            "--num_train_epochs {epochs:g} at {steps} an epoch rounds down to no step.",
            fix="use 1 or more.",
            settings=["num_train_epochs"],
            epochs=epochs,
            steps=counted(steps_per_epoch, "step"),
        )

    resolved = _with_evaluation(settings, steps, steps_per_epoch)
    resolved = _with_saving(resolved)
    _warn_of_unreached(settings, steps, resolved.eval_steps or steps_per_epoch, diagnostics)
    resolved = replace(
        resolved,
        num_train_epochs=epochs,
        warmup_steps=_warmup_steps(settings, steps, diagnostics),
        warmup_ratio=None,
        logging_steps=_logging_steps(settings, steps, steps_per_epoch),
    )
    return resolved, steps


def _default_epochs(settings: TrainSettings, steps_per_epoch: int, is_tiny: bool) -> int:
    if is_tiny:
        length = _TINY_LENGTH
    elif settings.tunes("image"):
        length = _FULL_LENGTH
    else:
        length = _TEXT_LENGTH
    epochs = math.ceil(length.steps / steps_per_epoch)
    return min(max(epochs, length.fewest_epochs), length.most_epochs)


def _with_evaluation(settings: TrainSettings, steps: int, steps_per_epoch: int) -> TrainSettings:
    eval_steps = settings.eval_steps
    evaluations = steps // (eval_steps or steps_per_epoch)
    if settings.minimum_eval_times and evaluations < settings.minimum_eval_times:
        eval_steps = max(1, steps // settings.minimum_eval_times)

    strategy = settings.evaluation_strategy
    if strategy is None:
        strategy = "steps" if eval_steps else "epoch"
    if strategy == "steps":
        eval_steps = eval_steps or settings.logging_steps or settings.save_steps or steps_per_epoch
    else:
        eval_steps = None
    return replace(settings, evaluation_strategy=strategy, eval_steps=eval_steps, minimum_eval_times=None)


def _with_saving(settings: TrainSettings) -> TrainSettings:
    """`settings` must have its evaluation filled in, since checkpoints fall on evaluations."""
    if settings.save_strategy:
        strategy = settings.save_strategy
    elif settings.save_steps or not settings.tunes("image"):
        # An epoch of the text tower takes seconds, less than writing a checkpoint does.
        strategy = "steps"
    else:
        strategy = "epoch"

    save_steps = None
    if strategy == "steps":
        eval_steps = settings.eval_steps or 1
        save_steps = settings.save_steps or math.ceil(_SAVE_STEPS / eval_steps) * eval_steps

    limit = settings.save_total_limit
    if limit is None and not settings.save_strategy and not settings.save_steps:
        limit = 1
    return replace(settings, save_strategy=strategy, save_steps=save_steps, save_total_limit=limit)


def _logging_steps(settings: TrainSettings, steps: int, steps_per_epoch: int) -> int | None:
    if settings.logging_strategy != "steps":
        return None
    return settings.logging_steps or max(1, min(_MOST_LOGGING_STEPS, steps_per_epoch, steps))


def _warn_of_unreached(asked: TrainSettings, steps: int, eval_steps: int, diagnostics: Diagnostics) -> None:
    """Warn of intervals that the user gave, and that the run is too short to reach."""
    if asked.eval_steps and asked.eval_steps > steps > 0:
        diagnostics.warning(
            "eval-steps-unreached",
            "--eval_steps {eval_steps} is more than the {steps}: only the last is evaluated.",
            eval_steps=asked.eval_steps,
            steps=counted(steps, "step"),
        )
    if asked.save_steps and asked.save_steps > steps > 0 and asked.save_steps != _SAVE_STEPS:
        diagnostics.warning(
            "save-steps-unreached",
            "--save_steps {save_steps} is more than the {steps}: no checkpoint is due.",
            save_steps=asked.save_steps,
            steps=counted(steps, "step"),
        )
    evaluations = math.ceil(steps / eval_steps)
    if asked.early_stopping_patience and asked.early_stopping_patience + 1 >= evaluations:
        diagnostics.warning(
            "patience-unreached",
            "--early_stopping_patience {patience} cannot shorten a run of {evaluations}.",
            patience=asked.early_stopping_patience,
            evaluations=counted(evaluations, "evaluation"),
        )


def _warmup_steps(settings: TrainSettings, steps: int, diagnostics: Diagnostics) -> int:
    if settings.lr_scheduler_type == "constant":
        if settings.warmup_steps or settings.warmup_ratio:
            diagnostics.error(
                "constant-schedule-with-warmup",
                "--lr_scheduler_type constant has no warm-up, but one is set.",
                fix="use constant_with_warmup.",
                settings=["lr_scheduler_type", "warmup_steps", "warmup_ratio"],
            )
        return 0

    default = int(_WARMUP_SHARE * steps)
    if settings.warmup_steps is None and settings.warmup_ratio is None:
        warmup = default
    else:
        warmup = settings.warmup_steps or int((settings.warmup_ratio or 0) * steps)
    if steps == 1 and warmup:
        diagnostics.error(
            "only-step-is-warmup",
            "The run has 1 step and {warmup} of warm-up, which starts at a learning rate of 0: nothing would change.",
            fix="use --warmup_steps 0, or train for longer.",
            settings=["warmup_steps", "warmup_ratio"],
            warmup=warmup,
        )
    elif steps and warmup > steps / 2:
        diagnostics.warning(
            "warmup-too-long",
            "Warm-up takes {warmup} of the {steps}, so the learning rate is low for most of the run. "
            "Leave it out, or use --warmup_steps {default}.",
            warmup=min(warmup, steps),
            steps=counted(steps, "step"),
            default=default,
        )
    return warmup
