"""The work of `export`: write the towers, run what was written, and publish it only if it agrees with the source."""

from __future__ import annotations

import io
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import get_args

import numpy as np

from ernie_vil_ft.core.errors import Diagnostics, InputError, input_error
from ernie_vil_ft.core.messages import some
from ernie_vil_ft.core.names import TOWERS, ExportTowers, Precision, Runtime, TowerName
from ernie_vil_ft.core.prompts import ClassPrompts
from ernie_vil_ft.data.split import Split
from ernie_vil_ft.encoders.onnx.runtime import require_quantizer
from ernie_vil_ft.evaluation.seen import seen_by
from ernie_vil_ft.evaluation.splits import open_split, prepare_split
from ernie_vil_ft.exporting.check import check_image_tower, check_text_tower
from ernie_vil_ft.exporting.handover.writer import write_handover
from ernie_vil_ft.exporting.int8 import write_int8_tower
from ernie_vil_ft.exporting.wordpiece import tokenizer_json
from ernie_vil_ft.files.drafts import require_writable_folder
from ernie_vil_ft.files.outputs import writing_folder
from ernie_vil_ft.formats.export_folder import (
    CLASS_VECTORS,
    EXPORT_NAME,
    TOKENIZER,
    ExportFolder,
    is_export,
    list_files,
)
from ernie_vil_ft.formats.model_folder import CONFIG
from ernie_vil_ft.formats.results.common import warned
from ernie_vil_ft.formats.results.export import ExportResult, Int8Check, TowerDifferences
from ernie_vil_ft.formats.trust_file import Trust, read_trust, write_trust
from ernie_vil_ft.inference.handle import ModelHandle
from ernie_vil_ft.inference.runtimes import RUNTIMES, Graphs, open_export
from ernie_vil_ft.settings.defaults import DEFAULT_DATASET

_INT8_GRAPH = "image_tower.onnx"


@dataclass(frozen=True)
class _Plan:
    """What to write. An int8 export has the split and the classes that it is checked on."""

    runtime: Runtime
    precision: Precision
    towers: tuple[TowerName, ...]
    int8_data: tuple[Split, tuple[ClassPrompts, ...]] | None


def run_export(
    handle: ModelHandle,
    output: Path,
    runtime: Runtime | None = None,
    *,
    precision: Precision = "float32",
    towers: ExportTowers = "both",
    data: Path | None = None,
) -> ExportResult:
    """Write the model to `output` for `runtime`: Paddle Inference if left out, or ONNX Runtime for int8.

    An int8 export is checked on the validation split of `data`. The model is only read, and stays usable meanwhile.
    """
    diagnostics = Diagnostics()
    with diagnostics.collecting():
        handle.require_weights()
    with diagnostics.collecting():
        _own_files(output)
    plan = _plan(handle, output, runtime, precision, towers, data, diagnostics)

    if handle.device != "cpu":
        # A GPU rounds too coarsely to be the reference.
        handle = ModelHandle(handle.name, "cpu", handle.observer)
    handle.load(diagnostics, handle.classes)
    with writing_folder(output, EXPORT_NAME, lambda: _own_files(output)) as draft:
        int8_check = Int8Check()
        int8_difference = None
        graphs: Graphs = {}
        if plan.int8_data:
            split, classes = plan.int8_data
            path = draft / _INT8_GRAPH
            int8_check, int8_difference = write_int8_tower(handle.encoder, split, classes, path, handle.observer)
            graphs["image"] = _INT8_GRAPH
        float_towers = [tower for tower in plan.towers if tower not in graphs]
        graphs.update(RUNTIMES[plan.runtime].write_towers(handle.folder, handle.encoder, float_towers, draft))
        export = _complete(handle, plan, graphs, draft)
        if plan.runtime == "onnx":
            export = write_handover(export, output, _own_files(output), diagnostics)
        export.write()
        differences = _check(handle, draft, int8_difference)
    diagnostics.report_warnings(handle.observer.warn)
    return {
        "output_dir": str(output),
        "format": plan.runtime,
        "precision": plan.precision,
        "towers": list(plan.towers),
        "files": [*export.files, *export.handover, EXPORT_NAME],
        "max_difference": differences,
        **int8_check,
        **warned(diagnostics.warnings),
    }


def _plan(
    handle: ModelHandle,
    output: Path,
    runtime: Runtime | None,
    precision: Precision,
    towers: ExportTowers,
    data: Path | None,
    diagnostics: Diagnostics,
) -> _Plan:
    """Check the options. Raises InputError with their problems, and those that `diagnostics` has already."""
    if runtime is None:
        runtime = "onnx" if precision == "int8" else "paddle"
    _check_choice("--format", runtime, get_args(Runtime), diagnostics)
    _check_choice("--precision", precision, get_args(Precision), diagnostics)
    _check_choice("--towers", towers, get_args(ExportTowers), diagnostics)
    int8_data = None
    if precision == "int8":
        if runtime == "paddle":
            diagnostics.error("int8-needs-onnx", "--precision int8 needs ONNX Runtime.", fix="use --format onnx.")
        with diagnostics.collecting():
            require_quantizer()
        with diagnostics.collecting():
            int8_data = prepare_split(handle, _open_int8_split(data, diagnostics), diagnostics)
    else:
        if data is not None:
            diagnostics.error(
                "export-data-unused",
                "--data is only for checking an int8 export.",
                fix="leave it out, or add --precision int8.",
            )
        if runtime in get_args(Runtime):
            with diagnostics.collecting():
                RUNTIMES[runtime].require_writable(output)
    diagnostics.raise_problems()

    if towers == "both":
        return _Plan(runtime, precision, TOWERS, int8_data)
    if not handle.classes:
        diagnostics.warning(
            "export-cannot-predict",
            "{model} was not trained on classes, so with --towers image the export can only encode images.",
            model=handle.name,
        )
    return _Plan(runtime, precision, ("image",), int8_data)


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


def _own_files(output: Path) -> list[str]:
    """The names of the files that an earlier export wrote to `output`, and that this one may replace."""
    require_writable_folder(output, "-o")
    if (output / CONFIG).exists():
        raise input_error(
            "export-over-model",
            "-o {output} holds a model (config.json), which an export would hide.",
            fix="pass another folder.",
            output=output,
        )
    if not is_export(output):
        return []
    try:
        earlier = ExportFolder.read(output)
    except InputError as error:
        raise input_error(
            "export-over-unknown",
            "-o {output} holds an export.json that does not say which files may be replaced.",
            detail="{cause}",
            fix="pass another folder.",
            output=output,
            cause=error.problems[0].what,
        ) from error
    return [EXPORT_NAME, *earlier.files, *earlier.unedited_handover()]


def _complete(handle: ModelHandle, plan: _Plan, graphs: Graphs, folder: Path) -> ExportFolder:
    """Write all that running the towers takes beside their graphs, and describe it."""
    from ernie_vil_ft.model.storage import save_processor

    encoder = handle.encoder
    save_processor(encoder, folder)
    tokenizer = encoder.tokenizer
    portable = tokenizer_json(tokenizer.get_vocab(), tokenizer.all_special_tokens, tokenizer.do_lower_case)
    (folder / TOKENIZER).write_text(portable, encoding="utf-8")
    if handle.classes:
        # Straight into a file, NumPy would report a full disk without its error number.
        buffer = io.BytesIO()
        np.save(buffer, encoder.embed_classes(handle.classes))
        (folder / CLASS_VECTORS).write_bytes(buffer.getvalue())
    trust = read_trust(handle.folder.path)
    if trust is None and handle.record:
        trust = Trust(seen_by(handle.folder))  # It says that the list of training images is missing.
    if trust:
        write_trust(folder, trust)
    return ExportFolder(
        path=folder,
        runtime=plan.runtime,
        precision=plan.precision,
        towers=graphs,
        files=list_files(folder),
        handover={},
        model_fingerprint=handle.fingerprint,
        embed_dim=encoder.embed_dim,
        logit_scale=encoder.logit_scale,
        images=encoder.images,
        frames=handle.frames,
        text_length=encoder.text_length,
        padding_token=encoder.padding_token,
        unknown_token=encoder.unknown_token,
        classes=handle.classes,
        templates=handle.templates,
        from_tiny=handle.from_tiny,
    )


def _check(handle: ModelHandle, folder: Path, int8_difference: float | None) -> TowerDifferences:
    """Open the export as its users will, and compare its float32 towers with the source."""
    export = ExportFolder.read(folder)
    exported = open_export(export)
    if int8_difference is None:
        differences = TowerDifferences(image=check_image_tower(exported, handle.encoder))
    else:
        differences = TowerDifferences(image=int8_difference)
    if "text" in export.towers:
        differences["text"] = check_text_tower(exported, handle.encoder, handle.classes)
    return differences
