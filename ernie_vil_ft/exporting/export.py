"""Writes an export: the towers, and all that running them takes. It is published only if it agrees with its source."""

from __future__ import annotations

import io
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ernie_vil_ft.core.errors import Diagnostics, JobFailed, input_error
from ernie_vil_ft.core.messages import Text, message, phrase
from ernie_vil_ft.core.names import Precision, Runtime, TowerName
from ernie_vil_ft.core.prompts import ClassPrompts
from ernie_vil_ft.core.vectors import Vectors
from ernie_vil_ft.data.split import Split
from ernie_vil_ft.encoders.base import Encoder
from ernie_vil_ft.encoders.onnx.runtime import require_onnx_writer
from ernie_vil_ft.exporting.handover.writer import write_handover
from ernie_vil_ft.exporting.int8 import write_int8_tower
from ernie_vil_ft.exporting.publishing import public_trust, replaceable_files
from ernie_vil_ft.exporting.wordpiece import tokenizer_json
from ernie_vil_ft.files.outputs import writing_folder
from ernie_vil_ft.files.snapshot import Snapshot
from ernie_vil_ft.formats.export_folder import (
    CLASS_VECTORS,
    EXPORT_NAME,
    TOKENIZER,
    ExportFolder,
    list_files,
)
from ernie_vil_ft.formats.head_file import TagHead, write_head
from ernie_vil_ft.formats.model_folder import ModelFolder
from ernie_vil_ft.formats.results.common import warned
from ernie_vil_ft.formats.results.export import ExportResult, Int8Check, TowerDifferences
from ernie_vil_ft.formats.trust_file import write_trust
from ernie_vil_ft.inference.model import LoadedModel
from ernie_vil_ft.inference.opening import EncoderOptions, is_closed_to_paddle, open_encoder, open_on_paddle
from ernie_vil_ft.media.preprocess import Pixels, normalize
from ernie_vil_ft.system.installation import require_paddle
from ernie_vil_ft.tasks.calibration import PrecisionCurve
from ernie_vil_ft.tasks.tags import tagger_of

if TYPE_CHECKING:
    from ernie_vil_ft.model.encoder import PaddleEncoder

# The file name of each tower's graph.
Graphs = dict[TowerName, str]

_INT8_GRAPH = "image_tower.onnx"

TOLERANCE = 1e-4
_TEXTS = ("猫", "一张红色苹果的照片，很新鲜。", "Café ＡＢＣ 3.5kg ¥12 😀x²", "长" * 600)
_MAX_PROMPTS_ENCODED = 16


@dataclass(frozen=True)
class ExportPlan:
    """What to write. An int8 export has the split and the classes that it is checked on."""

    runtime: Runtime
    precision: Precision
    towers: tuple[TowerName, ...]
    int8_data: tuple[Split, tuple[ClassPrompts, ...]] | None


def write_export(model: LoadedModel, plan: ExportPlan, output: Path, diagnostics: Diagnostics) -> ExportResult:
    """Carry out the plan. `model` is only read, and stays usable meanwhile."""
    folder = model.fetch_folder()
    # A GPU rounds too coarsely to be the reference.
    source = open_on_paddle(folder, "cpu")
    model.warn_of(source, diagnostics, model.description.classes)

    with writing_folder(output, EXPORT_NAME, lambda: replaceable_files(output)) as draft:
        int8_check = Int8Check()
        int8_difference = None
        graphs: Graphs = {}
        if plan.int8_data:
            split, classes = plan.int8_data
            int8_check, int8_difference = write_int8_tower(source, split, classes, draft / _INT8_GRAPH, model.observer)
            graphs["image"] = _INT8_GRAPH
        float_towers = [tower for tower in plan.towers if tower not in graphs]
        if plan.runtime == "onnx":
            graphs.update(_write_onnx_towers(source, float_towers, draft))
        else:
            graphs.update(_write_paddle_towers(folder, float_towers, draft))
        export = _complete(model, source, plan, graphs, draft)
        export = write_handover(export, output, replaceable_files(output), diagnostics)
        export.write()
        differences = _check(model, source, draft, int8_difference)

    diagnostics.report_warnings(model.observer.warn)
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


def require_writable_for(runtime: Runtime, folder: Path) -> None:
    """Raise InputError if this machine cannot write an export for `runtime` into `folder`."""
    if runtime == "onnx":
        require_onnx_writer()
        return
    require_paddle()
    # Saving makes the path absolute.
    if is_closed_to_paddle(folder.absolute()):
        raise input_error(
            "paddle-export-path",
            "On Windows, Paddle cannot write to {folder}, since that path has characters outside ASCII.",
            fix="use --format onnx, or a folder such as -o C:\\models\\export.",
            folder=folder.absolute(),
        )


def _write_onnx_towers(encoder: PaddleEncoder, towers: Sequence[TowerName], folder: Path) -> Graphs:
    from ernie_vil_ft.encoders.onnx.graphs import image_graph, text_graph
    from ernie_vil_ft.model.export_source import image_weights, text_weights

    network = encoder.network
    graphs: Graphs = {}
    for tower in towers:
        if tower == "image":
            graph = image_graph(image_weights(network), encoder.images.crop)
        else:
            graph = text_graph(text_weights(network))
        graphs[tower] = f"{tower}_tower.onnx"
        (folder / graphs[tower]).write_bytes(graph.SerializeToString())
    return graphs


def _write_paddle_towers(model: ModelFolder, towers: Sequence[TowerName], folder: Path) -> Graphs:
    from ernie_vil_ft.model.static_towers import write_paddle_towers

    with model.snapshot.unchanged():
        return write_paddle_towers(model, towers, folder)


def _complete(
    model: LoadedModel, encoder: PaddleEncoder, plan: ExportPlan, graphs: Graphs, folder: Path
) -> ExportFolder:
    """Write all that running the towers takes beside their graphs, and describe it."""
    from ernie_vil_ft.model.storage import save_processor

    description = model.description
    save_processor(encoder, folder)
    tokenizer = encoder.tokenizer
    portable = tokenizer_json(tokenizer.get_vocab(), tokenizer.all_special_tokens, tokenizer.do_lower_case)
    (folder / TOKENIZER).write_text(portable, encoding="utf-8")
    if description.classes:
        # Straight into a file, NumPy would report a full disk without its error number.
        buffer = io.BytesIO()
        np.save(buffer, encoder.embed_classes(description.classes))
        (folder / CLASS_VECTORS).write_bytes(buffer.getvalue())
    if description.has_tags:
        write_head(folder, TagHead(**vars(tagger_of(encoder, description.classes).head)))
    if description.was_tuned:
        write_trust(folder, public_trust(description))
    answers = description.trust.answers if description.trust else None
    promises = PrecisionCurve.of(answers.confidence, answers.is_right, answers.groups).promises() if answers else []
    return ExportFolder(
        path=folder,
        snapshot=Snapshot.of(folder, []),
        runtime=plan.runtime,
        precision=plan.precision,
        towers=graphs,
        files=list_files(folder),
        handover={},
        model_fingerprint=model.fingerprint(),
        embed_dim=encoder.embed_dim,
        logit_scale=encoder.logit_scale,
        images=encoder.images,
        frames=description.frames,
        text_length=encoder.text_length,
        padding_token=encoder.padding_token,
        unknown_token=encoder.unknown_token,
        classes=description.classes,
        templates=description.templates,
        from_tiny=description.from_tiny,
        promises=tuple(promises),
        unchecked=description.unchecked,
        updated_from=description.updated_from,
    )


def _check(model: LoadedModel, source: PaddleEncoder, folder: Path, int8_difference: float | None) -> TowerDifferences:
    """Open the export as its users will, and compare its float32 towers with the source."""
    export = ExportFolder.read(folder)
    exported = open_encoder(export, EncoderOptions(), model.observer)
    if int8_difference is None:
        differences = TowerDifferences(image=check_image_tower(exported, source))
    else:
        differences = TowerDifferences(image=int8_difference)
    if "text" in export.towers:
        differences["text"] = check_text_tower(exported, source, export.classes)
    return differences


def check_image_tower(exported: Encoder, source: PaddleEncoder) -> float:
    """The largest difference between their vectors. Raises JobFailed if it is over the tolerance."""
    from ernie_vil_ft.model.export_source import exact_image_vectors

    crops = _blotches(source.images.crop)
    expected = exact_image_vectors(source.network, normalize(crops, source.images))
    items = [[crop] for crop in crops]
    found = [exported.embed_media(batch) for batch in (items[:1], items[1:])]
    return _require_close(phrase("image tower"), np.concatenate(found), expected)


def check_text_tower(exported: Encoder, source: Encoder, classes: Sequence[ClassPrompts]) -> float:
    """As `check_image_tower`. The tokens must be equal too, also for each prompt of `classes`."""
    prompts: list[str] = []
    for candidate in classes:
        prompts += candidate.prompts
    for text in (*_TEXTS, *prompts):
        if exported.tokens(text) != source.tokens(text):
            raise JobFailed(
                message(
                    "export-tokens-differ",
                    'The exported tokenizer reads "{text}" differently, so nothing was written.',
                    text=text[:40],
                )
            )
    batches = (_TEXTS[:1], _TEXTS[1:], prompts[:_MAX_PROMPTS_ENCODED])
    found = [exported.embed_texts(batch) for batch in batches]
    expected = [source.embed_texts(batch) for batch in batches]
    return _require_close(phrase("text tower"), np.concatenate(found), np.concatenate(expected))


def _blotches(side: int) -> Pixels:
    """Four pictures, each of 8 x 8 squares of random colours."""
    squares = np.random.default_rng(0).integers(0, 256, (4, 8, 8, 3), dtype=np.uint8)
    square_of_pixel = np.arange(side) * 8 // side
    return squares[:, square_of_pixel][:, :, square_of_pixel]


def _require_close(tower: Text, found: Vectors, expected: Vectors) -> float:
    difference = float(np.abs(found - expected).max())
    if not difference <= TOLERANCE:  # So that NaN fails.
        raise JobFailed(
            message(
                "export-tower-differs",
                "The exported {tower} differs from the source by {difference:.2e}, which is over "
                "{tolerance:.0e}, so nothing was written.",
                tower=tower,
                difference=difference,
                tolerance=TOLERANCE,
            )
        )
    return difference
