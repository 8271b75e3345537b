"""The runtimes of exports: what each needs, how its towers are written, and how they are run.

Paddle and the onnx package are imported only when a row needs them, so that an ONNX export runs without either.
"""

from __future__ import annotations

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Callable

from ernie_vil_ft.core.errors import input_error
from ernie_vil_ft.core.names import Runtime, TowerName
from ernie_vil_ft.encoders.base import Encoder
from ernie_vil_ft.encoders.exported import ExportedEncoder, Tower
from ernie_vil_ft.encoders.onnx.runtime import (
    open_int8_tower,
    open_onnx_tower,
    require_onnx_runtime,
    require_onnx_writer,
)
from ernie_vil_ft.formats.export_folder import ExportFolder
from ernie_vil_ft.formats.model_folder import ModelFolder
from ernie_vil_ft.system.installation import require_paddle

if TYPE_CHECKING:
    from ernie_vil_ft.model.encoder import PaddleEncoder

# The file name of each tower's graph.
Graphs = dict[TowerName, str]


@dataclass(frozen=True)
class RuntimeSupport:
    """The first two take the export's folder, and raise InputError if it cannot be written or run on this machine."""

    require_writable: Callable[[Path], None]
    require_runnable: Callable[[Path], None]
    write_towers: Callable[[ModelFolder, PaddleEncoder, Sequence[TowerName], Path], Graphs]
    open_tower: Callable[[Path], Tower]


def open_export(export: ExportFolder) -> Encoder:
    """An encoder that runs the export. Raises InputError if this machine cannot."""
    runtime = RUNTIMES[export.runtime]
    runtime.require_runnable(export.path)
    open_image_tower = runtime.open_tower
    if export.precision == "int8":
        open_image_tower = open_int8_tower
    return ExportedEncoder(export, {"image": open_image_tower, "text": runtime.open_tower})


def _write_onnx_towers(_: ModelFolder, encoder: PaddleEncoder, towers: Sequence[TowerName], folder: Path) -> Graphs:
    from ernie_vil_ft.encoders.onnx.graphs import image_graph, text_graph
    from ernie_vil_ft.model.export_source import image_weights, text_weights

    network = encoder.network
    graphs: Graphs = {}
    for tower in towers:
        if tower == "image":
            graph = image_graph(image_weights(network), encoder.images.crop)
        else:
            graph = text_graph(text_weights(network), encoder.padding_token, network.config.text_config.task_id)
        graphs[tower] = f"{tower}_tower.onnx"
        (folder / graphs[tower]).write_bytes(graph.SerializeToString())
    return graphs


def _write_paddle_towers(model: ModelFolder, _: PaddleEncoder, towers: Sequence[TowerName], folder: Path) -> Graphs:
    from ernie_vil_ft.model.static_towers import write_paddle_towers

    return write_paddle_towers(model, towers, folder)


def _open_paddle_tower(path: Path) -> Tower:
    from ernie_vil_ft.model.static_towers import open_paddle_tower

    return open_paddle_tower(path)


def _require_paddle_writable(folder: Path) -> None:
    require_paddle()
    # Saving makes the path absolute.
    if _is_closed_to_paddle(folder.absolute()):
        raise input_error(
            "paddle-export-path",
            "On Windows, Paddle cannot write to {folder}, since that path has characters outside ASCII.",
            fix="use --format onnx, or a folder such as -o C:\\models\\export.",
            folder=folder.absolute(),
        )


def _require_paddle_runnable(folder: Path) -> None:
    require_paddle()
    if _is_closed_to_paddle(folder):
        raise input_error(
            "paddle-load-path",
            "On Windows, Paddle Inference cannot open {folder}, since that path has characters outside ASCII.",
            fix="copy the export to a folder such as C:\\models\\export, or export again with --format onnx.",
            folder=folder,
        )


def _is_closed_to_paddle(path: Path) -> bool:
    """Paddle's C++ code hands Windows a path in UTF-8, which Windows reads in the system's code page."""
    return sys.platform == "win32" and not str(path).isascii()


RUNTIMES: dict[Runtime, RuntimeSupport] = {
    "onnx": RuntimeSupport(
        require_writable=lambda folder: require_onnx_writer(),
        require_runnable=lambda folder: require_onnx_runtime(),
        write_towers=_write_onnx_towers,
        open_tower=open_onnx_tower,
    ),
    "paddle": RuntimeSupport(
        require_writable=_require_paddle_writable,
        require_runnable=_require_paddle_runnable,
        write_towers=_write_paddle_towers,
        open_tower=_open_paddle_tower,
    ),
}
