"""Writes checkpoints and the final model so that a half-written one never passes for whole."""

from __future__ import annotations

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields
from pathlib import Path

from safetensors import SafetensorError
from safetensors.numpy import load_file, save_file

from ernie_vil_ft.core.errors import refusal
from ernie_vil_ft.core.files import flush_to_disk, read_json_object, write_json
from ernie_vil_ft.core.model_folder import CONFIG
from ernie_vil_ft.core.run_folder import BEST_WEIGHTS, PROGRESS, checkpoints_in, run_files, step_of
from ernie_vil_ft.training.validation import Progress

_DRAFT, _DISCARDED = ".ernie-ft-draft", ".ernie-ft-discarded"


@contextmanager
def _draft(output: Path) -> Iterator[Path]:
    draft = output / _DRAFT
    shutil.rmtree(draft, ignore_errors=True)
    draft.mkdir()
    try:
        yield draft
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _flush_all(folder: Path) -> None:
    for path in folder.iterdir():
        flush_to_disk(path)


def discard(checkpoint: Path) -> None:
    """Renamed first, so that a kill leaves no part of it under a checkpoint's name."""
    bin_folder = checkpoint.parent / _DISCARDED
    shutil.rmtree(bin_folder, ignore_errors=True)
    checkpoint.rename(bin_folder)
    shutil.rmtree(bin_folder)


@contextmanager
def writing_checkpoint(output: Path, step: int, limit: int | None) -> Iterator[Path]:
    """The stock Trainer writes in place, and in a single process never removes old checkpoints."""
    with _draft(output) as draft:
        yield draft
        _flush_all(draft)
        # They are left from before a resume from an earlier step.
        for outdated in (one for one in checkpoints_in(output) if step_of(one) >= step):
            discard(outdated)
        draft.rename(output / f"checkpoint-{step}")
    for old in checkpoints_in(output)[:-limit] if limit else []:
        discard(old)


@contextmanager
def writing_final_model(output: Path) -> Iterator[Path]:
    with _draft(output) as draft:
        yield draft
        _flush_all(draft)
        # config.json goes first and comes last: no loader takes the folder for a model while it is a mixture.
        for earlier in run_files(output):
            if earlier.is_file():
                earlier.unlink()
        for path in sorted(draft.iterdir(), key=lambda path: path.name == CONFIG):
            path.replace(output / path.name)


def write_progress(progress: Progress, checkpoint: Path) -> None:
    known = {one.name: getattr(progress, one.name) for one in fields(progress) if one.name != "best_weights"}
    write_json(checkpoint / PROGRESS, known)
    if progress.best_weights:
        save_file(progress.best_weights, str(checkpoint / BEST_WEIGHTS))


def read_progress(checkpoint: Path) -> Progress:
    fix = "resume from an earlier checkpoint."
    try:
        progress = Progress(**read_json_object(checkpoint / PROGRESS, fix))
        if progress.best_step is not None:
            progress.best_weights = load_file(str(checkpoint / BEST_WEIGHTS))
    except (TypeError, OSError, SafetensorError) as error:
        raise refusal(f"{checkpoint} is damaged: {error}", fix) from error
    return progress
