"""Opens a model as an encoder: a folder on Paddle, an export on its runtime, and int8 where that is asked for."""

from __future__ import annotations

import sys
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, get_args

from ernie_vil_ft.core.errors import Diagnostics, input_error
from ernie_vil_ft.core.messages import Message
from ernie_vil_ft.core.names import Fit, Precision
from ernie_vil_ft.core.observer import Observer
from ernie_vil_ft.encoders.base import Encoder
from ernie_vil_ft.encoders.exported import ExportedEncoder
from ernie_vil_ft.encoders.numpy_tower import open_numpy_tower
from ernie_vil_ft.encoders.onnx.runtime import open_int8_tower, open_onnx_tower, require_onnx_runtime, require_quantizer
from ernie_vil_ft.formats.export_folder import ExportFolder
from ernie_vil_ft.formats.head_file import TagHead
from ernie_vil_ft.formats.model_folder import ModelFolder
from ernie_vil_ft.inference.description import ModelDescription
from ernie_vil_ft.inference.int8 import CheckedInt8Encoder
from ernie_vil_ft.system.devices import choose_device, device_warnings
from ernie_vil_ft.system.installation import require_paddle
from ernie_vil_ft.system.self_test import require_self_test
from ernie_vil_ft.tasks.tags import tagger_with

if TYPE_CHECKING:
    from ernie_vil_ft.model.encoder import PaddleEncoder


@dataclass(frozen=True)
class EncoderOptions:
    """How to run a model. `batch` is the number of inputs at once, and `fit` replaces that of a model folder."""

    device: str | None = None
    precision: Precision | None = None
    batch: int | None = None
    fit: Fit | None = None
    # Whether all that is wanted of it is the head's answer for a few photos.
    is_for_a_glance: bool = False
    # Of the device, once it is chosen.
    warnings: tuple[Message, ...] = ()

    @property
    def allows_cpu(self) -> bool:
        """Whether no other device is asked for."""
        return self.device in (None, "auto", "cpu")

    def resolved_for(self, model: ModelDescription) -> EncoderOptions:
        """These options with their device and precision filled in. Raises InputError if they cannot apply."""
        diagnostics = Diagnostics()
        with diagnostics.collecting():
            device = _device_for(model.export, self)
        with diagnostics.collecting():
            _check_precision(model.name, model.export, self.precision)
        diagnostics.raise_problems()
        if model.export:
            return replace(self, device=device, precision=model.export.precision)
        if self.precision == "int8":
            return replace(self, device=device)
        return replace(self, device=device, precision="float32", warnings=tuple(device_warnings(self.device, device)))

    def require_working_device(self) -> None:
        """Raise InputError if the chosen device is a GPU that Paddle fails on. That takes seconds, the first time."""
        if not self.allows_cpu:
            require_self_test(str(self.device), 1)


def open_encoder(files: ModelFolder | ExportFolder, options: EncoderOptions, observer: Observer) -> Encoder:
    """Load the model. Raises InputError if this machine cannot run it, or if its files have changed."""
    if isinstance(files, ExportFolder):
        exported = _open_export(files)
        exported.batch = options.batch
        return exported
    if options.fit:
        files = replace(files, images=replace(files.images, fit=options.fit))
    if options.is_for_a_glance and files.head and options.allows_cpu and options.precision != "int8":
        image_tower = open_numpy_tower(files)
        if image_tower:
            _give_head(image_tower, files)
            return image_tower
    encoder = open_on_paddle(files, options.device or "cpu")
    encoder.batch = options.batch
    if options.precision == "int8":
        return CheckedInt8Encoder(encoder, observer)
    return encoder


def open_on_paddle(folder: ModelFolder, device: str, text_length: int | None = None) -> PaddleEncoder:
    """As `open_encoder`, for a caller that trains, mixes or exports the weights, and so needs a copy of its own."""
    require_paddle()
    from ernie_vil_ft.model.runtime import computing_on
    from ernie_vil_ft.model.storage import load_encoder

    diagnostics = Diagnostics()
    with folder.snapshot.unchanged(), computing_on(device):
        encoder = load_encoder(folder, diagnostics, text_length)
    encoder.warnings = diagnostics.warnings
    _give_head(encoder, folder)
    return encoder


def _give_head(encoder: Encoder, folder: ModelFolder) -> None:
    if folder.record and isinstance(folder.head, TagHead):
        encoder.tagger = tagger_with(folder.head, folder.record.classes)
    elif folder.record and folder.head:
        encoder.class_vectors = dict(zip(folder.record.classes, folder.head.vectors))


def is_closed_to_paddle(path: Path) -> bool:
    """Paddle's C++ code hands Windows a path in UTF-8, which Windows reads in the system's code page."""
    return sys.platform == "win32" and not str(path).isascii()


def _open_export(export: ExportFolder) -> Encoder:
    with export.snapshot.unchanged():
        if export.runtime == "onnx":
            require_onnx_runtime()
            open_image_tower = open_int8_tower if export.precision == "int8" else open_onnx_tower
            return ExportedEncoder(export, {"image": open_image_tower, "text": open_onnx_tower})
        _require_paddle_runnable(export.path)
        from ernie_vil_ft.model.static_towers import open_paddle_tower

        return ExportedEncoder(export, {"image": open_paddle_tower, "text": open_paddle_tower})


def _require_paddle_runnable(folder: Path) -> None:
    require_paddle()
    if is_closed_to_paddle(folder):
        raise input_error(
            "paddle-load-path",
            "On Windows, Paddle Inference cannot open {folder}, since that path has characters outside ASCII.",
            fix="copy the export to a folder such as C:\\models\\export, or export again with --format onnx.",
            folder=folder,
        )


def _device_for(export: ExportFolder | None, options: EncoderOptions) -> str:
    if export and not options.allows_cpu:
        raise input_error(
            "export-runs-on-cpu",
            "--device {device} cannot apply: an export is run on the CPU.",
            fix="leave it out.",
            device=options.device,
        )
    if options.precision == "int8" and not options.allows_cpu:
        raise input_error(
            "int8-runs-on-cpu",
            "--precision int8 runs on the CPU, and --device is {device}.",
            fix="leave one of them out.",
            device=options.device,
        )
    if export or options.precision == "int8":
        return "cpu"
    return choose_device(options.device)


def _check_precision(name: str, export: ExportFolder | None, precision: Precision | None) -> None:
    """Raise InputError unless the model called `name` can run at `precision`."""
    if precision is None:
        return
    if precision not in get_args(Precision):
        raise input_error(
            "not-a-precision",
            "--precision {precision!r} is not a precision.",
            fix="use float32 or int8.",
            precision=precision,
        )
    if export and export.precision != precision:
        raise input_error(
            "export-of-another-precision",
            "--precision {asked} cannot apply: {model} was exported in {exported}.",
            fix="leave it out, or pass the model folder that it was exported from.",
            asked=precision,
            model=name,
            exported=export.precision,
        )
    if precision == "int8" and not export:
        require_quantizer()
