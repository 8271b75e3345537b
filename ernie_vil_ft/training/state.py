"""What a checkpoint holds beyond its model: the progress, the best weights, any adapters, and the optimizer."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

import numpy as np
import paddle
from safetensors import SafetensorError

from ernie_vil_ft.formats.progress_file import RunState, damaged_checkpoint, read_progress, write_progress
from ernie_vil_ft.formats.run_folder import BEST_WEIGHTS, UNMERGED_WEIGHTS
from ernie_vil_ft.formats.tensor_files import read_metadata, read_weights, save_weights
from ernie_vil_ft.model.dual_encoder import DualEncoder

_ACCUMULATORS = ("moment1", "moment2", "beta1_pow_acc", "beta2_pow_acc")
_SCHEDULE = "LR_Scheduler"


def write_run_state(state: RunState, network: DualEncoder, step: int, checkpoint: Path) -> None:
    """Write progress.json, and the weights that the checkpoint's own model does not hold."""
    write_progress(checkpoint, state)
    if state.validation.best_step not in (None, step):
        save_weights(state.validation.best_weights, checkpoint / BEST_WEIGHTS)
    # Subtracting the adapters from the merged weights would not give the same bits back.
    unmerged = network.unmerged_weights()
    if unmerged:
        save_weights(unmerged, checkpoint / UNMERGED_WEIGHTS)


def restore_run_state(network: DualEncoder, step: int, checkpoint: Path) -> RunState:
    """Read the state, and put the adapters back. `network` was loaded from the checkpoint and prepared for tuning."""
    state = read_progress(checkpoint)
    validation = state.validation
    try:
        if network.adapted_layers():
            network.set_weights(read_weights(checkpoint / UNMERGED_WEIGHTS))
        if validation.best_step == step:
            validation.best_weights = network.changeable_weights()
        elif validation.best_step is not None:
            validation.best_weights = read_weights(checkpoint / BEST_WEIGHTS)
    except (OSError, SafetensorError, ValueError) as error:
        raise damaged_checkpoint(checkpoint, error) from error
    return state


def write_optimizer(path: Path, network: DualEncoder, optimizer: Any, scaler: Any) -> None:
    """Write AdamW's moments as tensors, and the schedule and any scaler as metadata. The stock files are pickles."""
    state = optimizer.state_dict()
    names = _stored_names(network)
    tensors = {names[key]: np.array(value) for key, value in state.items() if key in names}
    metadata = {"schedule": _as_json(state[_SCHEDULE]), "scaler": _as_json(scaler.state_dict() if scaler else None)}
    save_weights(tensors, path, metadata)


def restore_optimizer(path: Path, network: DualEncoder, optimizer: Any, scaler: Any) -> None:
    """Load what `write_optimizer` wrote."""
    keys = {name: key for key, name in _stored_names(network).items()}
    try:
        state = {keys[name]: paddle.to_tensor(tensor) for name, tensor in read_weights(path).items()}
        metadata = {name: json.loads(read_metadata(path)[name]) for name in ("schedule", "scaler")}
    except (SafetensorError, OSError, KeyError, ValueError) as error:
        raise damaged_checkpoint(path, error) from error
    optimizer.set_state_dict({**state, _SCHEDULE: metadata["schedule"]})
    if scaler:
        scaler_state = metadata["scaler"]
        scaler.load_state_dict({**scaler_state, "scale": np.array(scaler_state["scale"], np.float32)})


def _stored_names(network: DualEncoder) -> dict[str, str]:
    """Paddle keys the state by names that it generates, which follow the order in which layers were built."""
    names = {}
    for name, parameter in network.parameters().items():
        for accumulator in _ACCUMULATORS:
            names[f"{parameter.name}_{accumulator}_0"] = f"{name}/{accumulator}"
    return names


def _as_json(state: object) -> str:
    return json.dumps(state, default=lambda array: array.tolist())
