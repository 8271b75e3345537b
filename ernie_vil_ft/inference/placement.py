"""Checks --device and --precision against the model that they are for."""

from __future__ import annotations

from typing import get_args

from ernie_vil_ft.core.errors import input_error
from ernie_vil_ft.core.names import Precision
from ernie_vil_ft.encoders.onnx.runtime import require_quantizer
from ernie_vil_ft.formats.export_folder import ExportFolder
from ernie_vil_ft.system.devices import choose_device


def device_for(export: ExportFolder | None, device: str | None, precision: Precision | None) -> str:
    """The device to run on. `export` is None for a model folder."""
    allows_cpu = device in (None, "auto", "cpu")
    if export and not allows_cpu:
        raise input_error(
            "export-runs-on-cpu",
            "--device {device} cannot apply: an export is run on the CPU.",
            fix="leave it out.",
            device=device,
        )
    if precision == "int8" and not allows_cpu:
        raise input_error(
            "int8-runs-on-cpu",
            "--precision int8 runs on the CPU, and --device is {device}.",
            fix="leave one of them out.",
            device=device,
        )
    if export or precision == "int8":
        return "cpu"
    return choose_device(device)


def check_precision(name: str, export: ExportFolder | None, precision: Precision | None) -> None:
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
