"""Runs a tower on ONNX Runtime."""

from __future__ import annotations

import importlib.util
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ernie_vil_ft.core.errors import input_error
from ernie_vil_ft.core.messages import some
from ernie_vil_ft.core.parallel import map_ahead
from ernie_vil_ft.core.vectors import Vectors
from ernie_vil_ft.encoders.exported import Tower
from ernie_vil_ft.formats.export_folder import EXPORT_AGAIN
from ernie_vil_ft.system.hardware import available_cores
from ernie_vil_ft.system.paddle_wheels import pip_command

# For each module, what installs it. ml_dtypes 0.6 needs NumPy 2.
_REQUIREMENTS = {"onnxruntime": "onnxruntime>=1.19", "onnx": "onnx>=1.16", "ml_dtypes": "ml_dtypes<0.6"}
_ERRORS_ONLY = 3


def require_onnx_runtime() -> None:
    """Raise InputError unless an ONNX graph can be run."""
    _require("onnxruntime")


def require_onnx_writer() -> None:
    """Raise InputError unless an ONNX graph can be written and run."""
    _require("onnxruntime", "onnx")


def has_quantizer() -> bool:
    """Whether a tower can be quantized to int8."""
    return all(map(importlib.util.find_spec, _REQUIREMENTS))


def require_quantizer() -> None:
    """Raise InputError unless a tower can be quantized to int8."""
    _require(*_REQUIREMENTS)


def onnx_session(graph: str | bytes, threads: int | None = None) -> Any:
    """A session on the CPU for a graph, given as its path or its content. By default it uses every core."""
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    # It would count the host's cores, and not the container's.
    options.intra_op_num_threads = threads or available_cores()
    options.log_severity_level = _ERRORS_ONLY
    return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])


def open_onnx_tower(path: Path, threads: int | None = None) -> Tower:
    """Load a graph. The tower may be called from several threads."""
    try:
        session = onnx_session(str(path), threads)
    except Exception as error:  # Its errors have no nearer common base.
        raise input_error(
            "onnx-cannot-load", "ONNX Runtime cannot load {path}: {error}", fix=EXPORT_AGAIN, path=path, error=error
        ) from error
    input_name = session.get_inputs()[0].name

    def run(inputs: NDArray[Any]) -> Vectors:
        return session.run(None, {input_name: inputs})[0]

    return run


def open_int8_tower(path: Path) -> Tower:
    """Load an int8 image tower. It runs each picture alone, and encoders/onnx/quantization.py says why.

    One picture is too little work to share well among the cores. So where there are enough, each core takes its own.
    """
    cores = available_cores()
    on_all_cores = open_onnx_tower(path)
    on_one_core = open_onnx_tower(path, threads=1)

    def run(pixel_values: NDArray[Any]) -> Vectors:
        batches_of_one = pixel_values[:, None]
        if len(pixel_values) < cores:
            return np.concatenate([on_all_cores(batch) for batch in batches_of_one])
        return np.concatenate(list(map_ahead(on_one_core, batches_of_one, cores)))

    return run


def _require(*modules: str) -> None:
    missing = [module for module in modules if importlib.util.find_spec(module) is None]
    if missing:
        raise input_error(
            "onnx-extra-missing",
            "Packages of the extra `onnx` are not installed: {packages}.",
            fix="{command}",
            packages=some(missing),
            command=pip_command("install", *(_REQUIREMENTS[module] for module in missing), "numpy<2"),
        )
