"""Checks that the output folder can take the run, and that no earlier one is overwritten unasked."""

from __future__ import annotations

import shutil
from collections.abc import Iterable
from pathlib import Path

from ernie_vil_ft.core.errors import Diagnostics, input_error
from ernie_vil_ft.core.messages import counted, message, some
from ernie_vil_ft.core.text import sized
from ernie_vil_ft.files.drafts import require_writable_folder
from ernie_vil_ft.formats.run_folder import checkpoints_in, earlier_run, foreign_entries, own_checkpoints, step_of
from ernie_vil_ft.formats.run_record import RunRecord
from ernie_vil_ft.hub.names import ModelSource
from ernie_vil_ft.preflight.plan import Plan
from ernie_vil_ft.preflight.resuming import last_intact_checkpoint, require_intact
from ernie_vil_ft.settings.train import TrainSettings


def check_output(settings: TrainSettings, diagnostics: Diagnostics) -> Path | None:
    """Check that the run may write to its output folder. Returns the checkpoint to go on from, if any."""
    output = Path(settings.output_dir)
    require_writable_folder(output, "--output_dir")
    checkpoint = _find_checkpoint(settings, diagnostics)
    foreign = _in_the_way(output, checkpoint)
    earlier = earlier_run(output)
    if foreign:
        diagnostics.error(
            "output-holds-foreign-files",
            "--output_dir {output} holds files that ernie-ft did not write, and that a run would replace: {names}.",
            fix="pass another --output_dir, or move them elsewhere.",
            settings=("output_dir",),
            output=output,
            names=some(path.name for path in foreign),
        )
    elif earlier and not resumes_in_place(checkpoint, output) and not settings.overwrite_output_dir:
        diagnostics.error(
            "output-holds-run",
            "--output_dir {output} holds an earlier run ({names}).",
            fix="pass another --output_dir, --overwrite_output_dir to replace it, or --resume to go on with it.",
            settings=("output_dir",),
            output=output,
            names=some(earlier, 3),
        )
    return checkpoint


def require_unchanged_output(plan: Plan) -> None:
    """Check the output folder again, under its lock: another run may have written there since the plan was made."""
    diagnostics = Diagnostics()
    checkpoint = check_output(plan.settings, diagnostics)
    diagnostics.raise_problems()
    is_unchanged = checkpoint == plan.checkpoint
    if is_unchanged and checkpoint and plan.model.folder:
        is_unchanged = RunRecord.read(checkpoint) == plan.model.folder.record
    if not is_unchanged:
        raise input_error(
            "output-changed",
            "Another run changed the checkpoints while this one was starting. Nothing in {output} was replaced.",
            fix="run the command again.",
            output=plan.output,
        )


def resumes_in_place(checkpoint: Path | None, output: Path) -> bool:
    """Whether a run goes on with the one in its own output folder."""
    return checkpoint is not None and checkpoint.resolve().parent == output.resolve()


def check_base_is_spared(settings: TrainSettings, model: ModelSource, diagnostics: Diagnostics) -> None:
    """Check that the base model is not among what the run replaces."""
    output = Path(settings.output_dir)
    replaced = [path.resolve() for path in (output, *checkpoints_in(output))]
    if model.folder and model.folder.path.resolve() in replaced:
        diagnostics.error(
            "output-holds-base",
            "--output_dir {output} holds the base model {model}, which the run would overwrite.",
            fix="pass another --output_dir.",
            settings=("output_dir",),
            output=output,
            model=model.name,
        )


def check_disk(plan: Plan, diagnostics: Diagnostics) -> None:
    """Check that the disk has room for the model and its checkpoints."""
    free = shutil.disk_usage(require_writable_folder(plan.output, "--output_dir")).free
    # Checkpoints that are there already are either removed or counted among this run's.
    for checkpoint in own_checkpoints(plan.output):
        free += sum(path.stat().st_size for path in checkpoint.iterdir())
    if plan.disk > free:
        diagnostics.error(
            "output-lacks-room",
            "--output_dir {output} has room for {free}, but the model and {checkpoints} (--save_total_limit {limit}) "
            "need up to {needed}.",
            fix="use --save_total_limit 1 or --save_strategy no, or a folder on another disk.",
            settings=("output_dir",),
            output=plan.output,
            free=sized(free),
            checkpoints=counted(plan.most_checkpoints, "checkpoint"),
            limit=plan.settings.save_total_limit or message("limit-unset", "unset"),
            needed=sized(plan.disk),
        )


def _in_the_way(output: Path, checkpoint: Path | None) -> list[Path]:
    foreign = foreign_entries(output)
    if checkpoint and resumes_in_place(checkpoint, output) and checkpoint.name in _names(checkpoints_in(output)):
        # Those up to the resumed one are never written again, so a user's file in one of them is safe.
        passed = _names(folder for folder in checkpoints_in(output) if step_of(folder) <= step_of(checkpoint))
        return [path for path in foreign if path.name not in passed]
    return foreign


def _names(paths: Iterable[Path]) -> set[str]:
    return {path.name for path in paths}


def _find_checkpoint(settings: TrainSettings, diagnostics: Diagnostics) -> Path | None:
    if settings.resume_from_checkpoint:
        named = Path(settings.resume_from_checkpoint)
        if checkpoints_in(named):
            return last_intact_checkpoint(named, diagnostics)
        require_intact(named)
        return named
    if not settings.resume:
        return None
    output = Path(settings.output_dir)
    if checkpoints_in(output):
        return last_intact_checkpoint(output, diagnostics)
    if earlier_run(output):
        raise input_error(
            "nothing-to-resume",
            "--resume: {output} holds a model, but no checkpoint.",
            fix="use --overwrite_output_dir instead.",
            settings=("resume",),
            output=output,
        )
    diagnostics.warning(
        "no-checkpoint-yet",
        "--resume: {output} has no checkpoint yet, so training starts from the beginning.",
        output=output,
    )
    return None
