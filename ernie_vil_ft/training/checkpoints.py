"""Writes checkpoints and the final model so that a half-written one never passes for whole."""

from __future__ import annotations

import errno
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Callable

from safetensors import SafetensorError

from ernie_vil_ft.core.messages import message
from ernie_vil_ft.files.outputs import full_disk_reported
from ernie_vil_ft.files.publish import discard_subfolder, publishing, publishing_subfolder
from ernie_vil_ft.formats.model_folder import CONFIG
from ernie_vil_ft.formats.run_folder import (
    LEDGER,
    METRICS,
    MODEL_CARD,
    REPORT,
    Ledger,
    checkpoints_in,
    own_checkpoints,
    own_files,
    resume_command,
    step_of,
)


@dataclass
class Checkpoints:
    """The checkpoints in an output folder. The stock Trainer writes in place, and alone it never removes old ones.

    `metric_by_step` gives the validation metric of each step that has one, the higher the better.
    """

    output: Path
    limit: int | None = None
    metric_by_step: Callable[[], dict[int, float]] = dict
    _unconfirmed: Path | None = None

    @contextmanager
    def writing(self, step: int) -> Iterator[Path]:
        """Yield an empty folder, which becomes the step's checkpoint if the block ends well."""
        target = self.output / f"checkpoint-{step}"
        with publishing_subfolder(target) as draft:
            yield draft
            self.discard_from(step)
        self._unconfirmed = target

    def discard_from(self, step: int) -> None:
        """Remove the checkpoints of this step and later ones, the newest first."""
        for checkpoint in reversed(own_checkpoints(self.output)):
            if step_of(checkpoint) >= step:
                discard_subfolder(checkpoint)

    def confirm_newest(self) -> None:
        """Call once the newest has given a finite loss. Only then do old ones go: finite weights may still overflow."""
        if self._unconfirmed:
            self._unconfirmed = None
            self.remove_old()

    def remove_old(self) -> None:
        """Keep `limit` checkpoints: the newest, the best, and then the later ones."""
        checkpoints = own_checkpoints(self.output)
        if not self.limit or not checkpoints:
            return
        kept = {checkpoints[-1]}
        metrics = self.metric_by_step()
        evaluated = [checkpoint for checkpoint in reversed(checkpoints) if step_of(checkpoint) in metrics]
        if evaluated:
            kept.add(max(evaluated, key=lambda checkpoint: metrics[step_of(checkpoint)]))
        others = [checkpoint for checkpoint in reversed(checkpoints) if checkpoint not in kept]
        room = max(0, self.limit - len(kept))
        for checkpoint in others[room:]:
            discard_subfolder(checkpoint)

    def roll_back(self) -> Path | None:
        """Remove the newest checkpoint if it has given no finite loss. Returns the last good one."""
        if self._unconfirmed:
            discard_subfolder(self._unconfirmed)
            self._unconfirmed = None
        return max(checkpoints_in(self.output), key=step_of, default=None)


def begin_run(output: Path) -> None:
    """Record that a run is under way in `output`. An earlier model stays until the new one replaces it."""
    files = {*own_files(output), LEDGER, METRICS}
    Ledger(tuple(sorted(files)), finished=False).write(output)


@contextmanager
def writing_final_model(output: Path) -> Iterator[Path]:
    """Yield an empty folder, whose files replace those of an earlier model in `output` if the block ends well."""
    earlier = [name for name in own_files(output) if name != METRICS]
    with publishing(output, CONFIG, earlier, "--output_dir") as draft:
        yield draft
        # The report and the model card are made from the published files, right afterwards.
        files = {*(path.name for path in draft.iterdir()), LEDGER, METRICS, REPORT, MODEL_CARD}
        Ledger(tuple(sorted(files)), finished=True).write(draft)


@contextmanager
def naming_a_full_disk(output: Path) -> Iterator[None]:
    """Turn a full disk into an InputError that says how to go on."""
    fix = message(
        "make-room-and-resume",
        "free some space. Checkpoints so far are kept. To go on from the last, if there is one: {command}",
        command=resume_command(output),
    )
    with full_disk_reported(output, fix):
        try:
            yield
        except SafetensorError as error:  # How safetensors reports a failed write.
            raise OSError(errno.ENOSPC, str(error)) from error
