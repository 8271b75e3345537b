"""Checks of settings against each other: those that contradict, and those that would have no effect."""

from __future__ import annotations

import importlib.util
from collections.abc import Iterator
from dataclasses import dataclass

from ernie_vil_ft.core.errors import Diagnostics
from ernie_vil_ft.core.messages import Message, counted, message, some
from ernie_vil_ft.core.names import TOWERS
from ernie_vil_ft.settings.merge import INTERVALS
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
    if settings.max_steps > 0 and settings.num_train_epochs:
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


@dataclass(frozen=True)
class _Idle:
    """The settings `names` have no effect because of the setting `cause`. The flag `instead` would do their job."""

    names: tuple[str, ...]
    cause: str
    reason: Message
    instead: str


def check_idle_flags(settings: TrainSettings, diagnostics: Diagnostics) -> None:
    """Record a problem for each setting that is given and would have no effect."""
    found = [
        *_idle_tuning(settings),
        *_idle_speedups(settings),
        *_idle_optimization(settings),
        *_idle_monitoring(settings),
    ]
    if not settings.config:
        reason = message("no-recipe-to-decode", "the only text file that train reads is a recipe")
        found.append(_Idle(("encoding",), "config", reason, instead="--config"))
    for idle in found:
        for name in filter(settings.is_set, idle.names):
            diagnostics.error(
                "setting-has-no-effect",
                "{flag} cannot apply: {reason}.",
                fix="use {instead}, or leave out --{name}.",
                settings=[name, idle.cause],
                flag=settings.as_flag(name),
                reason=idle.reason,
                instead=idle.instead,
                name=name,
            )


def _because_of(settings: TrainSettings, cause: str, names: tuple[str, ...], instead: str) -> _Idle:
    """Settings whose reason is simply the value of `cause`."""
    reason = message("setting-is", "--{name} is {value}", name=cause, value=getattr(settings, cause))
    return _Idle(names, cause, reason, instead)


def _idle_tuning(settings: TrainSettings) -> Iterator[_Idle]:
    if settings.tune != "lora":
        yield _because_of(settings, "tune", ("lora_rank", "lora_alpha", "lora_dropout"), instead="--tune lora")
    if not settings.tunes("image"):
        if settings.freeze == "image":
            cause = "freeze"
            instead = "--freeze none"
        else:
            cause = "tune"
            instead = "--tune full"
        flag = settings.as_flag(cause)
        reason = message("image-tower-is-frozen", "with {flag}, the image tower is frozen", flag=flag)
        yield _Idle(("image_blocks",), cause, reason, instead)
        if settings.augment != "none":
            reason = message(
                "images-are-encoded-once",
                "with {flag}, the image tower is frozen and each image is encoded once",
                flag=flag,
            )
            yield _Idle(("augment",), cause, reason, instead)
    if not settings.tunes("text"):
        reason = message("text-tower-is-frozen", "--freeze text freezes the whole text tower")
        yield _Idle(("text_blocks",), "freeze", reason, instead="--freeze none")
        if settings.align:
            yield _Idle(("align",), "freeze", reason, instead="--freeze none --text_blocks 0")


def _idle_speedups(settings: TrainSettings) -> Iterator[_Idle]:
    if settings.device != "cpu":
        yield _because_of(settings, "device", ("precision", "patch_dropout"), instead="--device cpu")
        return
    if settings.test_only:
        reason = message("evaluation-is-float32", "--test_only always evaluates in float32")
        yield _Idle(("precision",), "test_only", reason, instead="ernie-ft eval")
    elif settings.tunes("image"):
        reason = message("image-tower-is-tuned", "the image tower is tuned, which takes float32")
        yield _Idle(("precision",), "tune", reason, instead="--tune text")
    if not settings.image_blocks:
        reason = message("no-last-blocks", "patches are left out only in the last blocks of the image tower")
        yield _Idle(("patch_dropout",), "image_blocks", reason, instead="--image_blocks N")


def _idle_optimization(settings: TrainSettings) -> Iterator[_Idle]:
    schedule = settings.lr_scheduler_type
    if schedule != "polynomial":
        yield _because_of(settings, "lr_scheduler_type", ("lr_end",), instead="--min_learning_rate")
        yield _because_of(settings, "lr_scheduler_type", ("power",), instead="--lr_scheduler_type polynomial")
    if schedule != "cosine":
        yield _because_of(settings, "lr_scheduler_type", ("num_cycles",), instead="--lr_scheduler_type cosine")
    if schedule not in ("cosine", "linear"):
        yield _because_of(settings, "lr_scheduler_type", ("min_learning_rate",), instead="--lr_scheduler_type cosine")
    if not settings.fp16:
        reason = message("only-fp16-scales-loss", "only fp16 scales the loss")
        yield _Idle(("scale_loss",), "fp16", reason, instead="--fp16")
    if not settings.fp16 and not settings.bf16:
        reason = message("precision-is-not-mixed", "precision is not mixed")
        yield _Idle(("amp_custom_black_list", "amp_custom_white_list"), "fp16", reason, instead="--fp16")


def _idle_monitoring(settings: TrainSettings) -> Iterator[_Idle]:
    if settings.report_to == ("none",):
        reason = message("setting-is", "--{name} is {value}", name="report_to", value="none")
        yield _Idle(("logging_dir", "run_name"), "report_to", reason, instead="--report_to visualdl")
    if not settings.early_stopping_patience:
        reason = message("early-stopping-is-off", "early stopping is off")
        yield _Idle(("early_stopping_threshold",), "early_stopping_patience", reason, "--early_stopping_patience")
    if settings.evaluation_strategy == "no":
        names = ("early_stopping_patience", "do_eval")
        yield _because_of(settings, "evaluation_strategy", names, instead="--evaluation_strategy epoch")
    if settings.evaluation_strategy in ("no", "epoch"):
        yield _because_of(settings, "evaluation_strategy", ("minimum_eval_times",), "--evaluation_strategy steps")
    for steps, strategy in INTERVALS.items():
        if getattr(settings, strategy) not in (None, "steps"):
            yield _because_of(settings, strategy, (steps,), instead=f"--{strategy} steps")
