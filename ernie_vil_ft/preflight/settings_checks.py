"""Checks of settings against each other, the device and the model."""

from __future__ import annotations

import importlib.util
import os

from ernie_vil_ft.core.errors import Findings
from ernie_vil_ft.core.installation import choose_device, idle_gpu_warnings
from ernie_vil_ft.core.model_source import TINY_TEXT_POSITIONS, ModelSource
from ernie_vil_ft.core.train_settings import BATCH_FIELDS, DEFAULT_TEXT_LENGTH, TrainSettings
from ernie_vil_ft.data.split import Split

_REPORTER_MODULES = {"visualdl": "visualdl", "tensorboard": "tensorboardX", "wandb": "wandb"}


def check_flags(settings: TrainSettings, findings: Findings) -> None:
    for name in settings.label_names:
        if name not in (*BATCH_FIELDS, "index"):
            findings.refuse(
                f'--label_names "{name}" is not a field of a batch.',
                'leave it out, or use "index" as the upstream script does.',
                f"The fields are {', '.join(BATCH_FIELDS)}.",
            )
    for name in ("checkpoint_path", "model_type"):
        if getattr(settings, name):
            findings.warn(f"--{name} has no effect, as in the upstream script. The model comes from --model.")
    for target in settings.report_to:
        if target not in ("none", "all", *_REPORTER_MODULES):
            findings.refuse(f'--report_to "{target}" is unknown.', f"use none, all, {', '.join(_REPORTER_MODULES)}.")
        elif target in ("none", "all") and len(settings.report_to) > 1:
            findings.refuse(f'--report_to "{target}" is given with other values.', "give it alone, or leave it out.")
        elif target in _REPORTER_MODULES and importlib.util.find_spec(_REPORTER_MODULES[target]) is None:
            findings.refuse(
                f"--report_to {target} needs a package that is not installed.",
                f"pip install {_REPORTER_MODULES[target]}",
            )
    for steps, strategy in (("eval_steps", "evaluation_strategy"), ("save_steps", "save_strategy")):
        if getattr(settings, steps) and getattr(settings, strategy) not in (None, "steps"):
            findings.warn(f"--{steps} has no effect with --{strategy} {getattr(settings, strategy)}.")
    if settings.overwrite_output_dir and settings.resume:
        findings.refuse("--resume and --overwrite_output_dir exclude each other.", "give one of them.")
    if (processes := os.environ.get("PADDLE_TRAINERS_NUM", "1")) != "1":
        findings.refuse(
            f"The launcher started {processes} processes, but training uses one device.", "start one process."
        )


def resolve_device(settings: TrainSettings, findings: Findings) -> str:
    device = "cpu"
    if settings.no_cuda and str(settings.device).startswith("gpu"):
        findings.refuse(f"--no_cuda and --device {settings.device} exclude each other.", "give one of them.")
    with findings.collecting():
        device = choose_device("cpu" if settings.no_cuda else settings.device)
    if settings.device is None and not settings.no_cuda:
        for warning in idle_gpu_warnings():
            findings.warn(warning)
    halves = [flag for flag, is_set in (("--fp16", settings.fp16), ("--bf16", settings.bf16)) if is_set]
    if len(halves) > 1:
        findings.refuse("--fp16 and --bf16 exclude each other.", "give one of them.")
    elif halves and device == "cpu":
        findings.refuse(f"{halves[0]} needs a GPU, and the device is the CPU.", "leave it out.")
    return device


def resolve_text_length(settings: TrainSettings, model: ModelSource | None, findings: Findings) -> int:
    positions = model.folder.text_positions if model and model.folder else TINY_TEXT_POSITIONS
    if settings.max_seq_len and settings.max_seq_len > positions:
        findings.refuse(
            f"--max_seq_len {settings.max_seq_len} is more than the model's {positions} positions.",
            f"use {positions} or less.",
        )
    return settings.max_seq_len or min(DEFAULT_TEXT_LENGTH, positions)


def resolve_metric(settings: TrainSettings, valid: Split | None, findings: Findings) -> str | None:
    if valid is None:
        return None
    offered = ["accuracy", "macro_f1"] * valid.has_labels + ["mean_recall"] * valid.has_own_captions + ["loss"]
    metric = (settings.metric_for_best_model or offered[0]).removeprefix("eval_")
    if metric not in offered:
        findings.refuse(f'--metric_for_best_model "{metric}" is not scored on this data.', f"use {', '.join(offered)}.")
    elif settings.greater_is_better == (metric == "loss"):
        findings.refuse(
            f"--greater_is_better {str(settings.greater_is_better).lower()} would keep the worst {metric}.",
            "leave it out.",
        )
    return metric
