"""Keeps a run from overwriting an earlier one unasked, and from resuming one that it does not continue."""

from __future__ import annotations

import os
from dataclasses import asdict
from pathlib import Path
from typing import Any

from ernie_vil_ft.core.errors import Findings, refusal
from ernie_vil_ft.core.files import require_writable_folder
from ernie_vil_ft.core.model_source import ModelSource
from ernie_vil_ft.core.run_folder import OPTIMIZER, PROGRESS, SCHEDULER, TRAINER_STATE, checkpoints_in, run_files
from ernie_vil_ft.core.run_record import RECORD_NAME, RunRecord
from ernie_vil_ft.core.text import some
from ernie_vil_ft.core.train_settings import TrainSettings, names_with

_ALSO_INHERITED = (
    "data_root",
    "train_data",
    "val_data",
    "recompute",
    "save_strategy",
    "save_steps",
    "save_total_limit",
)


def check_output(settings: TrainSettings, findings: Findings) -> Path | None:
    """Returns the checkpoint to go on from, if any."""
    output = Path(settings.output_dir)
    require_writable_folder(output, "--output_dir")
    earlier = run_files(output)
    checkpoint = Path(settings.resume_from_checkpoint) if settings.resume_from_checkpoint else None
    if settings.resume and not checkpoint:
        checkpoint = next(reversed(checkpoints_in(output)), None)
        if not checkpoint and earlier:
            raise refusal(
                f"--resume: {output} holds a model, but no checkpoint.", "use --overwrite_output_dir instead."
            )
        if not checkpoint:
            findings.warn(f"--resume: {output} has no checkpoint yet, so training starts from the beginning.")
    is_continued = checkpoint is not None and checkpoint.resolve().parent == output.resolve()
    if earlier and not is_continued and not settings.overwrite_output_dir:
        findings.refuse(
            f"--output_dir {output} holds an earlier run ({some((path.name for path in earlier), 3)}).",
            "pass another --output_dir, --overwrite_output_dir to replace it, or --resume to go on with it.",
        )
    if checkpoint:
        needed = (RECORD_NAME, PROGRESS, TRAINER_STATE, OPTIMIZER, SCHEDULER)
        if missing := [name for name in needed if not (checkpoint / name).is_file()]:
            raise refusal(
                f"{checkpoint} cannot be resumed: "
                + (f"it lacks {some(missing)}." if checkpoint.is_dir() else "it does not exist."),
                "pass a whole checkpoint as --resume_from_checkpoint, or start anew from its weights with --model.",
            )
    return checkpoint


def check_base_is_spared(settings: TrainSettings, model: ModelSource, findings: Findings) -> None:
    output = Path(settings.output_dir)
    if model.folder and model.folder.path.resolve() in [path.resolve() for path in (output, *checkpoints_in(output))]:
        findings.refuse(
            f"--output_dir {output} holds the base model {model.name}, which the run would overwrite.",
            "pass another --output_dir.",
        )


def inherited_settings(earlier: RunRecord) -> dict[str, Any]:
    """What a resumed run takes from its checkpoint unless told otherwise, so that a bare --resume is enough."""
    harmless = set(names_with("harmless")) - set(_ALSO_INHERITED)
    known = asdict(TrainSettings())
    return {name: value for name, value in earlier.settings.items() if name in known and name not in harmless}


def check_continues(
    checkpoint: Path, earlier: RunRecord, settings: TrainSettings, data: str, findings: Findings
) -> None:
    if earlier.data_fingerprint != data:
        findings.refuse(
            f"The data is not what {checkpoint} was trained on.",
            "pass the same data, or start a new run with --overwrite_output_dir.",
        )
        return  # The batches follow the data, so they would differ too.
    harmless = names_with("harmless")
    for name, value in asdict(settings).items():
        was = earlier.settings.get(name, value)
        if name not in harmless and _comparable(was) != _comparable(value):
            findings.refuse(f"--{name} is {value}, but {checkpoint} was trained with {was}.", "leave it out.")


def _comparable(value: object) -> object:
    """Without what JSON or the spelling of a path changes."""
    return os.path.normpath(value) if isinstance(value, str) else list(value) if isinstance(value, tuple) else value
