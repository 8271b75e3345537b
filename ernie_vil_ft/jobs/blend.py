"""The work of `blend`: a weighted mean of the base and the tuned weights (WiSE-FT, Wortsman et al., 2022)."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ernie_vil_ft.core.errors import Diagnostics, input_error
from ernie_vil_ft.core.messages import message
from ernie_vil_ft.core.observer import Observer
from ernie_vil_ft.core.prompts import ClassPrompts
from ernie_vil_ft.core.vectors import Vectors
from ernie_vil_ft.data.split import Split
from ernie_vil_ft.encoders.base import Encoder
from ernie_vil_ft.evaluation.scoring import score_split
from ernie_vil_ft.evaluation.splits import open_split, prepare_split
from ernie_vil_ft.exporting.blend import check_base_weights, open_base, trust_of_blend
from ernie_vil_ft.files.drafts import require_writable_folder
from ernie_vil_ft.files.outputs import writing_folder
from ernie_vil_ft.formats.blend_record import blend_files, write_blend_record
from ernie_vil_ft.formats.model_folder import CONFIG
from ernie_vil_ft.formats.results.blend import BlendRecord, BlendResult, BlendRow, BlendScore
from ernie_vil_ft.formats.results.common import warned
from ernie_vil_ft.formats.trust_file import write_trust
from ernie_vil_ft.inference.handle import ModelHandle
from ernie_vil_ft.inference.samples import embed_samples
from ernie_vil_ft.settings.defaults import DEFAULT_DATASET

DEFAULT_RATIOS = tuple(tenths / 10 for tenths in range(11))


@dataclass
class _ScoredSplit:
    """A split that every ratio is scored on. Its images are encoded once if the ratio cannot change their vectors."""

    split: Split
    classes: tuple[ClassPrompts, ...]
    images: Vectors | None = None

    def score(self, encoder: Encoder, observer: Observer, images_differ: bool) -> BlendScore:
        if self.images is None or images_differ:
            title = message("progress-evaluating", "Evaluating").text
            self.images = embed_samples(encoder, self.split.samples, title, observer, use_cache=not images_differ)
        evaluation = score_split(encoder, self.split, self.images, self.classes)
        metric = evaluation.task.metric
        return BlendScore(
            metric=metric, score=evaluation.outcomes[evaluation.task].scores[metric], samples=len(self.split)
        )


def run_blend(
    handle: ModelHandle,
    output: Path,
    *,
    base: str | None = None,
    ratios: Sequence[float] = (),
    data: Path | None = None,
    general: Path | None = None,
) -> BlendResult:
    """Mix a tuned model with its base, and write the result to `output` as a model folder.

    A ratio is the tuned model's share. Of several, the best on `data` is kept, and the lowest on a tie. `general` is
    only scored. `handle`'s own weights do not change.
    """
    handle.require_weights()
    diagnostics = Diagnostics()
    ratios = sorted(set(ratios or DEFAULT_RATIOS))
    _check_ratios(ratios, diagnostics)
    sources = [handle.name]
    with diagnostics.collecting():
        base_handle = open_base(handle, base)
        sources.append(base_handle.name)
    validation = _open_validation(handle, data, len(ratios) > 1, diagnostics)
    general_split = _open_scored_split(handle, general, "--general", diagnostics)
    with diagnostics.collecting():
        _own_files(output, sources)
    diagnostics.raise_problems()

    # Mixing changes the network, so it gets one of its own.
    tuned = ModelHandle(handle.name, handle.device, handle.observer)
    tuned.load(diagnostics, tuned.classes)
    from ernie_vil_ft.model.blending import Blender
    from ernie_vil_ft.model.storage import save_encoder

    encoder = tuned.encoder
    blender = Blender(encoder.network, base_handle.folder, diagnostics)
    check_base_weights(
        handle, base_handle, diagnostics, was_named=bool(base), changed=blender.changed, cosine=blender.cosine
    )
    diagnostics.report_warnings(handle.observer.warn)
    rows = []
    if validation or general_split:
        for ratio in ratios:
            blender.mix(ratio)
            row = BlendRow(ratio=ratio)
            if validation:
                row["validation"] = validation.score(encoder, handle.observer, blender.images_differ)
            if general_split:
                row["general"] = general_split.score(encoder, handle.observer, blender.images_differ)
            rows.append(row)

    chosen = ratios[0]
    if len(ratios) > 1:
        chosen = max(rows, key=lambda row: row["validation"]["score"])["ratio"]
    blender.mix(chosen)
    changed = blender.changed if chosen < 1 else []
    trust = trust_of_blend(tuned, base_handle, data, diagnostics, changed=changed)
    diagnostics.report_warnings(handle.observer.warn)
    record = BlendRecord(ratio=chosen, base=base_handle.lasting_name, tuned=handle.lasting_name, scores=rows)
    with writing_folder(output, CONFIG, lambda: _own_files(output, sources)) as draft:
        save_encoder(encoder, tuned.folder.record, draft, for_taskflow=True)
        write_trust(draft, trust)
        write_blend_record(draft, record)
    return {"output_dir": str(output), **record, **warned(diagnostics.warnings)}


def _check_ratios(ratios: Sequence[float], diagnostics: Diagnostics) -> None:
    for ratio in ratios:
        if not 0 <= ratio <= 1:
            diagnostics.error(
                "blend-bad-ratio",
                "--ratio {ratio:g} is not allowed.",
                fix="use 0 (the base model) to 1 (the tuned one).",
                ratio=ratio,
            )


def _open_validation(
    handle: ModelHandle, data: Path | None, chooses_ratio: bool, diagnostics: Diagnostics
) -> _ScoredSplit | None:
    if data is None and chooses_ratio:
        data = Path(DEFAULT_DATASET)
    validation = _open_scored_split(handle, data, "--data", diagnostics)
    if validation and chooses_ratio and validation.split.name == "test":
        diagnostics.error(
            "blend-on-test-split",
            "--data {data} is a test split, and must not choose the ratio.",
            fix="pass validation data.",
            data=data,
        )
    return validation


def _open_scored_split(
    handle: ModelHandle, data: Path | None, flag: str, diagnostics: Diagnostics
) -> _ScoredSplit | None:
    if data is not None:
        with diagnostics.collecting():
            split, classes = prepare_split(handle, open_split(data, None, diagnostics, flag), diagnostics)
            return _ScoredSplit(split, classes)
    return None


def _own_files(output: Path, sources: Sequence[str]) -> list[str]:
    """The names of the files that an earlier blend wrote to `output`."""
    require_writable_folder(output, "-o")
    names = blend_files(output)
    is_source = any(os.path.realpath(source) == os.path.realpath(output) for source in sources)
    if is_source or (not names and (output / CONFIG).exists()):
        raise input_error(
            "blend-over-model",
            "-o {output} holds a model, which the blend would overwrite.",
            fix="pass another folder.",
            output=output,
        )
    return names
