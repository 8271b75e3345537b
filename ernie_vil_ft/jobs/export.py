"""The job of `export`."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import get_args

from ernie_vil_ft.core.errors import Diagnostics, input_error
from ernie_vil_ft.core.messages import some
from ernie_vil_ft.core.names import TOWERS, ExportFormat, ExportTowers, Precision
from ernie_vil_ft.data.split import Split
from ernie_vil_ft.encoders.onnx.runtime import require_quantizer
from ernie_vil_ft.evaluation.splits import open_split, prepare_split
from ernie_vil_ft.exporting.export import ExportPlan, require_writable_for, write_export
from ernie_vil_ft.exporting.publishing import replaceable_files, write_published_model
from ernie_vil_ft.formats.results.export import ExportResult
from ernie_vil_ft.inference.model import LoadedModel
from ernie_vil_ft.settings.defaults import DEFAULT_DATASET


def run_export(
    model: LoadedModel,
    output: Path,
    runtime: ExportFormat | None = None,
    *,
    precision: Precision = "float32",
    towers: ExportTowers = "both",
    data: Path | None = None,
) -> ExportResult:
    """Write the model to `output` for `runtime`: Paddle Inference if left out, or ONNX Runtime for int8.

    An int8 export is checked on the validation split of `data`.
    """
    diagnostics = Diagnostics()
    with diagnostics.collecting():
        model.description.require_weights()
    with diagnostics.collecting():
        replaceable_files(output)
    if runtime is None:
        runtime = "onnx" if precision == "int8" else "paddle"
    _check_choice("--format", runtime, get_args(ExportFormat), diagnostics)
    _check_choice("--precision", precision, get_args(Precision), diagnostics)
    _check_choice("--towers", towers, get_args(ExportTowers), diagnostics)
    int8_data = None
    if precision == "int8":
        if runtime in ("paddle", "model"):
            diagnostics.error("int8-needs-onnx", "--precision int8 needs ONNX Runtime.", fix="use --format onnx.")
        with diagnostics.collecting():
            require_quantizer()
        with diagnostics.collecting():
            int8_data = prepare_split(model, _open_int8_split(data, diagnostics), diagnostics)
    else:
        if data is not None:
            diagnostics.error(
                "export-data-unused",
                "--data is only for checking an int8 export.",
                fix="leave it out, or add --precision int8.",
            )
        if runtime == "model" and towers != "both":
            diagnostics.error("model-needs-both-towers", "--format model has both towers.", fix="leave out --towers.")
        if runtime in ("paddle", "onnx"):
            with diagnostics.collecting():
                require_writable_for(runtime, output)
    diagnostics.raise_problems()

    if runtime == "model":
        return write_published_model(model, output, diagnostics)
    if towers == "image" and not model.description.classes:
        diagnostics.warning(
            "export-cannot-predict",
            "{model} was not trained on classes, so with --towers image the export can only encode images.",
            model=model.name,
        )
    plan = ExportPlan(runtime, precision, TOWERS if towers == "both" else ("image",), int8_data)
    return write_export(model, plan, output, diagnostics)


def _check_choice(flag: str, value: object, choices: Sequence[str], diagnostics: Diagnostics) -> None:
    if value not in choices:
        diagnostics.error(
            "export-bad-choice",
            '{flag} "{value}" is not known.',
            fix="use one of {choices}.",
            flag=flag,
            value=value,
            choices=some(choices),
        )


def _open_int8_split(data: Path | None, diagnostics: Diagnostics) -> Split:
    if data is None and not Path(DEFAULT_DATASET).exists():
        raise input_error(
            "int8-needs-data",
            "An int8 export is checked on your own images, and there is no {default}.",
            fix="pass the dataset that the model was trained on as --data.",
            default=DEFAULT_DATASET,
        )
    return open_split(data or Path(DEFAULT_DATASET), None, diagnostics)
