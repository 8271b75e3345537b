"""A checkpoint's progress.json: what a run knows beyond its weights and optimizer.

Each part has one writer: the validator, the baseline comparison and the trainer. The file has no version. A key that
an older file lacks takes its field's default.
"""

from __future__ import annotations

from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, TypeVar

from numpy.typing import NDArray

from ernie_vil_ft.core.errors import InputError, input_error
from ernie_vil_ft.core.messages import message
from ernie_vil_ft.files.json_files import read_json_object, write_json
from ernie_vil_ft.formats.results.scores import Scores
from ernie_vil_ft.formats.results.training import HistoryEntry
from ernie_vil_ft.formats.run_folder import PROGRESS

Metrics = dict[str, float]
_USE_EARLIER_CHECKPOINT = message(
    "use-earlier-checkpoint", "remove it, and --resume takes the one before; or start anew with --overwrite_output_dir."
)
# Where a key of progress.json differs from its field's name.
_KEYS = {"best_metric": "best_merit", "base_per_sample_scores": "base_credit"}


@dataclass
class ValidationState:
    """The validation scores so far, and the best weights. Step 0 is the base model."""

    before: Scores | None = None
    last: Scores | None = None
    best: Scores | None = None
    best_step: int | None = None
    # The higher the better: a loss is negated.
    best_metric: float | None = None
    # Then a best step of 0 means the base model after the warm start.
    fit_beat_base: bool = False
    history: list[HistoryEntry] = field(default_factory=list)
    base_metrics: Metrics = field(default_factory=dict)
    # Stored beside the file.
    best_weights: dict[str, NDArray[Any]] = field(default_factory=dict, repr=False)


@dataclass
class BaselineState:
    """The base model's scores, for the verdict."""

    test_before: Scores | None = None
    base_per_sample_scores: dict[str, list[float]] = field(default_factory=dict)
    # Whether those leave out the images that were trained on. A file without this key kept them in.
    leaves_out_seen: bool = False
    # And their copies too, likewise.
    leaves_out_copies: bool = False


@dataclass
class LoopState:
    """What the training loop carries from step to step, beyond the stock TrainerState."""

    unlogged_losses: list[float] = field(default_factory=list)
    # Set once running out of memory has halved it.
    micro_batch: int | None = None
    # By the fp16 loss scaler.
    skipped_steps: int = 0


@dataclass(frozen=True)
class RunState:
    """All three parts."""

    validation: ValidationState = field(default_factory=ValidationState)
    baseline: BaselineState = field(default_factory=BaselineState)
    loop: LoopState = field(default_factory=LoopState)


Part = TypeVar("Part", ValidationState, BaselineState, LoopState)


def write_progress(checkpoint: Path, state: RunState) -> None:
    """Write all but the best weights."""
    content = {}
    for part in (state.validation, state.baseline, state.loop):
        for name, key in _keys_of(type(part)).items():
            content[key] = getattr(part, name)
    write_json(checkpoint / PROGRESS, content)


def read_progress(checkpoint: Path) -> RunState:
    """Read all but the best weights."""
    content = read_json_object(checkpoint / PROGRESS, _USE_EARLIER_CHECKPOINT)
    validation = _take_part(ValidationState, content)
    state = RunState(validation, _take_part(BaselineState, content), _take_part(LoopState, content))
    if content:
        raise damaged_checkpoint(checkpoint / PROGRESS, KeyError(*content))
    return state


def damaged_checkpoint(path: Path, cause: Exception) -> InputError:
    """The error for a checkpoint, or a file of one, that cannot be read."""
    return input_error(
        "checkpoint-damaged", "{path} is damaged: {cause}", fix=_USE_EARLIER_CHECKPOINT, path=path, cause=cause
    )


def _keys_of(kind: Any) -> dict[str, str]:
    """The key in progress.json of each field that is stored there."""
    names = [member.name for member in fields(kind) if member.name != "best_weights"]
    return {name: _KEYS.get(name, name) for name in names}


def _take_part(kind: type[Part], content: dict[str, Any]) -> Part:
    """Build a part from its keys, and remove them from `content`."""
    return kind(**{name: content.pop(key) for name, key in _keys_of(kind).items() if key in content})
