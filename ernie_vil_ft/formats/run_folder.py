"""What a training run leaves in its output folder, and which of the files there are ours.

A file is ours because the ledger lists it, and a checkpoint because it holds our record. A name proves nothing: other
tools write config.json and checkpoint-500 too.
"""

from __future__ import annotations

import os
import re
from dataclasses import asdict, dataclass
from pathlib import Path

from ernie_vil_ft.core.errors import input_error
from ernie_vil_ft.core.messages import Message, message
from ernie_vil_ft.core.text import shell_command
from ernie_vil_ft.files.drafts import replacing_file
from ernie_vil_ft.files.json_files import read_versioned_json, write_json
from ernie_vil_ft.files.publish import READY
from ernie_vil_ft.files.walk import is_clutter
from ernie_vil_ft.formats.head_file import HEAD
from ernie_vil_ft.formats.model_folder import MODEL_FILES
from ernie_vil_ft.formats.run_record import RECORD_NAME
from ernie_vil_ft.formats.trust_file import TRUST

LEDGER = "ernie_ft_files.json"
TRAINER_STATE = "trainer_state.json"
RESULTS = "results.json"
RECIPE = "recipe.resolved.yaml"
METRICS = "metrics.jsonl"
REPORT = "report.html"
EXAMPLES = "report_examples.json"
MODEL_CARD = "model_card.md"
# In a model that was made of another.
BLEND = "blend.json"
UPDATE = "update.json"
PUBLISHED = "published.json"
# In checkpoints only.
OPTIMIZER = "optimizer.safetensors"
PROGRESS = "progress.json"
BEST_WEIGHTS = "best.safetensors"
UNMERGED_WEIGHTS = "lora.safetensors"
_CHECKPOINT = re.compile(r"checkpoint-(\d+)")
_RUN_FILES = (*MODEL_FILES, TRAINER_STATE, RESULTS, RECIPE, METRICS, REPORT, EXAMPLES, MODEL_CARD, TRUST, HEAD)
_CHECKPOINT_FILES = (*MODEL_FILES, TRAINER_STATE, RECIPE, OPTIMIZER, PROGRESS, BEST_WEIGHTS, UNMERGED_WEIGHTS, TRUST)
_LEDGER_FORMAT = "ernie-ft-run-files"
_LEDGER_VERSION = 1


@dataclass(frozen=True)
class Ledger:
    """The files that runs wrote into an output folder, and whether the last of those runs finished."""

    files: tuple[str, ...]
    finished: bool

    def write(self, folder: Path) -> None:
        """Write the ledger, whole or not at all."""
        with replacing_file(folder / LEDGER) as draft:
            write_json(draft, {"format": _LEDGER_FORMAT, "format_version": _LEDGER_VERSION, **asdict(self)})

    @classmethod
    def read(cls, folder: Path) -> Ledger | None:
        """Read a folder's ledger, if it has one."""
        path = folder / LEDGER
        if not path.is_file():
            return None
        fix = message("remove-run-ledger", "remove that file. The model does not need it.")
        content = read_versioned_json(path, _LEDGER_FORMAT, _LEDGER_VERSION, fix)
        files = content.get("files")
        # The files that it lists get deleted, so none may lie outside the folder.
        if not isinstance(files, list) or any(name != Path(str(name)).name for name in files):
            raise input_error("run-ledger-damaged", "{path} does not list files of its folder.", fix=fix, path=path)
        return cls(tuple(files), finished=bool(content.get("finished")))


def checkpoints_in(output: Path) -> list[Path]:
    """The checkpoint folders, oldest first."""
    found = [path for path in output.glob("checkpoint-*") if _CHECKPOINT.fullmatch(path.name) and path.is_dir()]
    return sorted(found, key=step_of)


def step_of(checkpoint: Path) -> int:
    """The step in a checkpoint's name."""
    return int(checkpoint.name.rpartition("-")[2])


def own_checkpoints(output: Path) -> list[Path]:
    """The checkpoints that we may remove, oldest first: those with our record, and with no file of anyone else's."""
    return [checkpoint for checkpoint in checkpoints_in(output) if _is_all_ours(checkpoint)]


def own_files(output: Path) -> list[str]:
    """The names of the files in `output` that a run recorded writing."""
    recorded: set[str] = set()
    # A publication that was killed may have moved up some files, and not yet the ledger that lists them.
    for folder in (output, output / READY):
        ledger = Ledger.read(folder)
        if ledger:
            recorded.update(ledger.files)
    if not recorded:
        recorded.update(_files_without_ledger(output))
    return sorted(name for name in recorded if (output / name).is_file())


def foreign_entries(output: Path) -> list[Path]:
    """What a run in `output` would overwrite or remove, and we did not write."""
    ours = {*own_files(output), *(checkpoint.name for checkpoint in own_checkpoints(output))}
    wanted = [output / name for name in _RUN_FILES if os.path.lexists(output / name)]
    wanted += sorted(path for path in output.glob("checkpoint-*") if _CHECKPOINT.fullmatch(path.name))
    return [path for path in wanted if path.name not in ours]


def earlier_run(output: Path) -> list[str]:
    """The names of an earlier run's model files and checkpoints. Its log alone is not worth keeping."""
    files = [name for name in own_files(output) if name not in (LEDGER, METRICS)]
    return files + [checkpoint.name for checkpoint in own_checkpoints(output)]


def unfinished_run_warning(folder: Path) -> Message | None:
    """The warning for a model that a later run in the same folder has yet to replace."""
    ledger = Ledger.read(folder)
    if ledger is None or ledger.finished:
        return None
    return message(
        "model-of-earlier-run",
        "{folder} holds the model of an earlier run. The run that was to replace it has not finished. "
        "To finish it: {command}",
        folder=folder,
        command=resume_command(folder),
    )


def resume_command(output: Path) -> str:
    """The command that goes on with a run. The rest of its settings are in the checkpoint."""
    return shell_command("ernie-ft", "train", "--resume", "--output_dir", output)


def _is_all_ours(checkpoint: Path) -> bool:
    if checkpoint.is_symlink() or not (checkpoint / RECORD_NAME).is_file():
        return False
    return all(path.name in _CHECKPOINT_FILES or is_clutter(path.name) for path in checkpoint.iterdir())


def _files_without_ledger(output: Path) -> list[str]:
    """A blend has no ledger, and a model of version 1 may lack one. Its record shows what was written beside it."""
    names: list[str] = []
    if (output / RECORD_NAME).is_file():
        names += [*MODEL_FILES, TRUST, HEAD, BLEND, UPDATE, PUBLISHED]
        if (output / RESULTS).is_file() and (output / RECIPE).is_file():
            names += _RUN_FILES
    if any((checkpoint / RECORD_NAME).is_file() for checkpoint in checkpoints_in(output)):
        names.append(METRICS)
    return names
