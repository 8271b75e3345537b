"""Checks of settings against each other, and the tying of other problems to the setting that led to them."""

from __future__ import annotations

import importlib.util
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from ernie_vil_ft.core.errors import Diagnostics, InputError
from ernie_vil_ft.core.messages import counted, some
from ernie_vil_ft.core.names import TOWERS
from ernie_vil_ft.preflight.idle_flags import check_idle_flags
from ernie_vil_ft.settings.train import BATCH_FIELDS, TrainSettings
from ernie_vil_ft.system.paddle_wheels import pip_command

_REPORTER_MODULES = {"visualdl": "visualdl", "tensorboard": "tensorboardX", "wandb": "wandb"}
_EXCLUSIVE_PAIRS = (("resume", "overwrite_output_dir"), ("fp16", "bf16"), ("warmup_steps", "warmup_ratio"))


def check_flags(settings: TrainSettings, diagnostics: Diagnostics) -> None:
    """Record the settings that contradict each other, or that would have no effect."""
    _check_upstream_flags(settings, diagnostics)
    _check_length(settings, diagnostics)
    _check_data_weights(settings, diagnostics)
    _check_reporters(settings, diagnostics)
    _check_exclusive_pairs(settings, diagnostics)
    _check_something_trains(settings, diagnostics)
    check_idle_flags(settings, diagnostics)
    check_intervals(settings, diagnostics)


def check_lowest_rate(settings: TrainSettings, learning_rate: float, diagnostics: Diagnostics) -> None:
    """Check that the schedule ends below the peak `learning_rate`."""
    name = "min_learning_rate"
    if settings.lr_scheduler_type == "polynomial":
        name = "lr_end"
    if getattr(settings, name) >= learning_rate:
        diagnostics.error(
            "schedule-ends-above-peak",
            "{flag} is not below --learning_rate {learning_rate:g}.",
            fix="lower the first, or raise the second.",
            settings=[name, "learning_rate"],
            flag=settings.as_flag(name),
            learning_rate=learning_rate,
        )


def check_intervals(settings: TrainSettings, diagnostics: Diagnostics) -> None:
    """Check that each checkpoint falls on an evaluation, where the best one is to be kept."""
    if not (settings.save_steps and settings.eval_steps and settings.load_best_model_at_end):
        return
    if settings.save_steps % settings.eval_steps:
        multiple = max(1, round(settings.save_steps / settings.eval_steps))
        diagnostics.error(
            "checkpoints-miss-evaluations",
            "--save_steps {save_steps} is not a multiple of --eval_steps {eval_steps}, "
            "so checkpoints would have no score and the best could not be kept.",
            fix="use --save_steps {nearest}, or --load_best_model_at_end false.",
            settings=["save_steps", "eval_steps"],
            save_steps=settings.save_steps,
            eval_steps=settings.eval_steps,
            nearest=multiple * settings.eval_steps,
        )


def _check_upstream_flags(settings: TrainSettings, diagnostics: Diagnostics) -> None:
    for label_name in settings.label_names:
        if label_name not in (*BATCH_FIELDS, "index"):
            diagnostics.error(
                "unknown-label-name",
                '--label_names "{label_name}" is not a field of a batch.',
                fix='leave it out, or use "index" as the upstream script does.',
                detail="The fields are {fields}.",
                settings=["label_names"],
                label_name=label_name,
                fields=some(BATCH_FIELDS),
            )
    for name in ("checkpoint_path", "model_type"):
        if settings.is_set(name):
            diagnostics.warning(
                "unread-upstream-flag",
                "--{name} has no effect, as in the upstream script. The model comes from --model.",
                name=name,
            )


def _check_length(settings: TrainSettings, diagnostics: Diagnostics) -> None:
    if settings.max_steps == 0:
        diagnostics.error(
            "max-steps-is-zero",
            "--max_steps 0 gives no step.",
            fix="use 1 or more, or leave it out.",
            settings=["max_steps"],
        )
    elif settings.max_steps > 0 and settings.num_train_epochs:
        diagnostics.warning(
            "max-steps-replaces-epochs",
            "--max_steps {steps} replaces --num_train_epochs {epochs:g}.",
            steps=settings.max_steps,
            epochs=settings.num_train_epochs,
        )


def _check_data_weights(settings: TrainSettings, diagnostics: Diagnostics) -> None:
    if settings.data_weights and len(settings.data_weights) != len(settings.train_data):
        diagnostics.error(
            "weights-do-not-match-datasets",
            "{flag} has {weights}, but --train_data names {datasets}.",
            fix="give one weight for each dataset.",
            settings=["data_weights", "train_data"],
            flag=settings.as_flag("data_weights"),
            weights=counted(len(settings.data_weights), "weight"),
            datasets=counted(len(settings.train_data), "dataset"),
        )


def _check_reporters(settings: TrainSettings, diagnostics: Diagnostics) -> None:
    for target in settings.report_to:
        if target in ("none", "all"):
            if len(settings.report_to) > 1:
                diagnostics.error(
                    "reporter-not-alone",
                    '--report_to "{target}" is given with other values.',
                    fix="give it alone, or leave it out.",
                    settings=["report_to"],
                    target=target,
                )
        elif target not in _REPORTER_MODULES:
            diagnostics.error(
                "unknown-reporter",
                '--report_to "{target}" is unknown.',
                fix="use one of {known}.",
                settings=["report_to"],
                target=target,
                known=some(["none", "all", *_REPORTER_MODULES]),
            )
        elif importlib.util.find_spec(_REPORTER_MODULES[target]) is None:
            diagnostics.error(
                "reporter-not-installed",
                "--report_to {target} needs a package that is not installed.",
                fix="{command}",
                settings=["report_to"],
                target=target,
                command=pip_command("install", _REPORTER_MODULES[target]),
            )


def _check_exclusive_pairs(settings: TrainSettings, diagnostics: Diagnostics) -> None:
    for first, second in _EXCLUSIVE_PAIRS:
        if getattr(settings, first) and getattr(settings, second):
            diagnostics.error(
                "settings-exclude-each-other",
                "{first} and {second} exclude each other.",
                fix="give one of them.",
                settings=[first, second],
                first=settings.as_flag(first),
                second=settings.as_flag(second),
            )


def _check_something_trains(settings: TrainSettings, diagnostics: Diagnostics) -> None:
    tuned_towers = [tower for tower in TOWERS if settings.tunes(tower)]
    if settings.tune == "lora":
        # Adapters sit only on blocks. Other methods also tune a tower's head.
        tuned_towers = [tower for tower in tuned_towers if settings.last_blocks(tower) != 0]
    if tuned_towers:
        return
    given = [name for name in ("freeze", "image_blocks", "text_blocks") if settings.is_set(name)]
    diagnostics.error(
        "nothing-to-train",
        "--tune {tune} with {flags} leaves nothing to train.",
        fix="freeze less.",
        settings=["tune", *given],
        tune=settings.tune,
        flags=some(map(settings.as_flag, given), separator=" "),
    )


@contextmanager
def blaming(name: str, diagnostics: Diagnostics) -> Iterator[None]:
    """As `Diagnostics.collecting`, and a problem that names no setting is put down to the setting `name`.

    A recipe can then point at the line that sets it.
    """
    try:
        yield
    except InputError as error:
        for problem in error.problems:
            diagnostics.problems.append(replace(problem, settings=problem.settings or (name,)))
