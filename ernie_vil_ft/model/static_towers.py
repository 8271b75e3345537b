"""Writes the towers as static graphs for Paddle Inference, and runs them."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import paddle
from numpy.typing import NDArray

from ernie_vil_ft.core.errors import JobFailed, input_error
from ernie_vil_ft.core.messages import message
from ernie_vil_ft.core.names import TowerName
from ernie_vil_ft.core.vectors import Vectors
from ernie_vil_ft.encoders.exported import Tower
from ernie_vil_ft.formats.export_folder import EXPORT_AGAIN
from ernie_vil_ft.formats.model_folder import ModelFolder
from ernie_vil_ft.formats.model_shape import towers_of
from ernie_vil_ft.model.runtime import PADDLE_LOCK
from ernie_vil_ft.system.child import run_child

_IS_PADDLE_2 = paddle.__version__.startswith("2.")
# The user's number or ours. Failing both, Paddle wrote its own as it loaded.
_THREADS = int(os.environ["OMP_NUM_THREADS"])
_MEBIBYTE = 1 << 20
# For the graph beside a tower's weights.
_GRAPH_BYTES = 4 * _MEBIBYTE


def write_paddle_towers(model: ModelFolder, towers: Sequence[TowerName], folder: Path) -> dict[TowerName, str]:
    """Write each tower into `folder`, and return the names of the graphs.

    Tracing has a process of its own. It spoils the network, prints from C++, and can crash when it is interrupted.
    """
    shapes = towers_of(model.config)
    _require_room(folder, sum(4 * shapes[tower].parameters + _GRAPH_BYTES for tower in towers))
    paths = [str(model.path.absolute()), str(folder.absolute())]
    status, output = run_child("ernie_vil_ft.model.tracing", str(os.getpid()), *paths, *towers)
    if status:
        raise JobFailed(
            message(
                "paddle-tracing-failed",
                "Paddle did not write the towers (exit status {status}). It said:\n{output}",
                status=status,
                output=output,
            )
        )
    suffix = ".pdmodel" if any(folder.glob("*.pdmodel")) else ".json"
    return {tower: f"{tower}_tower{suffix}" for tower in towers}


def _require_room(folder: Path, size: int) -> None:
    """Raise the system's own error if `size` bytes do not fit. Paddle would cut its files short, or fail obscurely."""
    with tempfile.TemporaryFile(dir=folder) as file:
        for _ in range(size // _MEBIBYTE):
            file.write(bytes(_MEBIBYTE))


def open_paddle_tower(path: Path) -> Tower:
    """Load a graph. The tower may be called from several threads."""
    if path.suffix == ".json" and _IS_PADDLE_2:
        raise input_error(
            "export-needs-paddle-3",
            "{path} was exported by Paddle 3, and Paddle {version} cannot run it.",
            fix="export it again with this Paddle, or with --format onnx.",
            path=path,
            version=paddle.__version__,
        )
    try:
        config = paddle.inference.Config(str(path), str(path.with_suffix(".pdiparams")))
        config.disable_gpu()
        config.disable_glog_info()
        config.set_cpu_math_library_num_threads(_THREADS)
        with _using_paddle_inference():
            predictor = paddle.inference.create_predictor(config)
    except (ValueError, RuntimeError, OSError) as error:
        raise input_error(
            "paddle-cannot-load",
            "Paddle Inference cannot load {path}: {error}",
            fix=EXPORT_AGAIN,
            path=path,
            error=error,
        ) from error

    def run(inputs: NDArray[Any]) -> Vectors:
        with _using_paddle_inference():
            predictor.get_input_handle(predictor.get_input_names()[0]).copy_from_cpu(np.ascontiguousarray(inputs))
            predictor.run()
            return predictor.get_output_handle(predictor.get_output_names()[0]).copy_to_cpu()

    return run


@contextmanager
def _using_paddle_inference() -> Iterator[None]:
    """Hold Paddle's lock. Paddle Inference sets the threads of the whole process, and leaves it one after a run."""
    with PADDLE_LOCK:
        try:
            yield
        finally:
            paddle.base.core.set_num_threads(_THREADS)
