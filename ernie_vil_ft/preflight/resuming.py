"""Finds an intact checkpoint, and keeps a run from resuming one that it does not continue."""

from __future__ import annotations

import os
from dataclasses import asdict
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open

from ernie_vil_ft.core.errors import Diagnostics, InputError, input_error
from ernie_vil_ft.core.messages import counted, message, some
from ernie_vil_ft.files.json_files import read_json_object
from ernie_vil_ft.formats.model_folder import open_model_folder
from ernie_vil_ft.formats.run_folder import (
    BEST_WEIGHTS,
    OPTIMIZER,
    PROGRESS,
    TRAINER_STATE,
    UNMERGED_WEIGHTS,
    checkpoints_in,
)
from ernie_vil_ft.formats.run_record import RECORD_NAME, RunRecord
from ernie_vil_ft.preflight.plan import Plan
from ernie_vil_ft.settings.train import TrainSettings, names_with
from ernie_vil_ft.system.ranks import Ranks

_NEEDED = (RECORD_NAME, PROGRESS, TRAINER_STATE, OPTIMIZER)
_NOT_INHERITED = ("output_dir", "device", "no_cuda", "dataloader_num_workers", "disable_tqdm", "minimum_eval_times")
_PASS_ANOTHER = message(
    "pass-intact-checkpoint",
    "pass a complete checkpoint as --resume_from_checkpoint, or start anew from its weights with --model.",
)


def require_intact(checkpoint: Path) -> None:
    """Raise an InputError unless the checkpoint can be resumed. Ours appear complete, but a copy can be cut short."""
    if not checkpoint.is_dir():
        raise input_error(
            "checkpoint-missing",
            "{checkpoint} cannot be resumed: it does not exist.",
            fix=_PASS_ANOTHER,
            settings=("resume_from_checkpoint",),
            checkpoint=checkpoint,
        )
    missing = [name for name in _NEEDED if not (checkpoint / name).is_file()]
    if missing:
        raise input_error(
            "checkpoint-incomplete",
            "{checkpoint} cannot be resumed: it lacks {names}.",
            fix=_PASS_ANOTHER,
            checkpoint=checkpoint,
            names=some(missing),
        )
    open_model_folder(checkpoint)
    for path in _tensor_files(checkpoint):
        try:
            with safe_open(str(path), framework="np"):
                pass
        except (SafetensorError, OSError) as error:
            raise input_error(
                "checkpoint-file-damaged",
                "{path} is missing, cut short or damaged.",
                fix=_PASS_ANOTHER,
                detail="{cause}",
                path=path,
                cause=error,
            ) from error


def last_intact_checkpoint(output: Path, diagnostics: Diagnostics) -> Path:
    """The newest checkpoint that can be resumed, with a warning for each newer one that cannot."""
    damage = Diagnostics()
    for checkpoint in reversed(checkpoints_in(output)):
        with damage.collecting():
            require_intact(checkpoint)
            for fault in damage.problems:
                diagnostics.warning(
                    "checkpoint-passed-over",
                    "{fault} So --resume goes back to {checkpoint}.",
                    fault=fault.what,
                    checkpoint=checkpoint.name,
                )
            return checkpoint
    raise InputError(damage.problems)


def inherited_settings(earlier: RunRecord) -> dict[str, Any]:
    """What a resumed run takes from its checkpoint unless told otherwise, so that a bare --resume is enough."""
    names = set(asdict(TrainSettings())) - {*_NOT_INHERITED, *names_with("action")}
    if Ranks.from_launcher().world_size > 1:
        names.remove("nproc")
    return {name: value for name, value in asdict(earlier.settings).items() if name in names and value is not None}


def check_continues(plan: Plan, earlier: RunRecord, diagnostics: Diagnostics) -> None:
    """Check that the plan has the data, the processes and the settings that its checkpoint was trained with."""
    if earlier.data_fingerprint != plan.data_fingerprint:
        diagnostics.error(
            "resume-data-changed",
            "The data is not what {checkpoint} was trained on: {origins} has changed.",
            fix="pass the same data, or start a new run with --overwrite_output_dir.",
            checkpoint=plan.checkpoint,
            origins=some(_origins(plan)),
        )
        return  # The batches follow the data, so they would differ too.
    if earlier.processes != plan.ranks.world_size:
        diagnostics.error(
            "resume-processes-changed",
            "--nproc gives {world_size} in all, but {checkpoint} was trained by {processes}.",
            fix="start {processes}, or start anew from its weights with --model.",
            settings=("nproc",),
            world_size=plan.ranks.world_size,
            checkpoint=plan.checkpoint,
            processes=counted(earlier.processes, "process"),
        )
    if (earlier.settings.device == "cpu") != (plan.settings.device == "cpu"):
        diagnostics.warning(
            "resume-device-changed",
            "{checkpoint} was trained on another kind of device, so the result will not be bit-equal.",
            checkpoint=plan.checkpoint,
        )
    _check_same_settings(plan, earlier, diagnostics)


def _check_same_settings(plan: Plan, earlier: RunRecord, diagnostics: Diagnostics) -> None:
    may_change = names_with("may_change_on_resume")
    for name, value in asdict(plan.settings).items():
        earlier_value = getattr(earlier.settings, name)
        if name not in may_change and _comparable(earlier_value) != _comparable(value):
            diagnostics.error(
                "resume-setting-changed",
                "--{name} is {value}, but {checkpoint} was trained with {earlier_value}.",
                fix="leave it out.",
                settings=(name,),
                name=name,
                value=value,
                checkpoint=plan.checkpoint,
                earlier_value=earlier_value,
            )


def _tensor_files(checkpoint: Path) -> list[Path]:
    """The safetensors files, beyond the model's, that resuming reads."""
    step = read_json_object(checkpoint / TRAINER_STATE, _PASS_ANOTHER).get("global_step")
    best_step = read_json_object(checkpoint / PROGRESS, _PASS_ANOTHER).get("best_step")
    record = RunRecord.read(checkpoint)
    names = [OPTIMIZER]
    if best_step not in (None, step):
        names.append(BEST_WEIGHTS)
    if record and record.settings.tune == "lora":
        names.append(UNMERGED_WEIGHTS)
    return [checkpoint / name for name in names]


def _origins(plan: Plan) -> list[Path]:
    origins = []
    for split in plan.splits:
        origins += [part.origin for part in split.parts or [split]]
    return list(dict.fromkeys(origins))


def _comparable(value: object) -> object:
    """Without what the spelling of a path changes."""
    if isinstance(value, str):
        return os.path.abspath(value)
    return value
