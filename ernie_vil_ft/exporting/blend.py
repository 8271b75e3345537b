"""A weighted mean of the base and the tuned weights (WiSE-FT, Wortsman et al., 2022)."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from ernie_vil_ft.core.errors import Diagnostics, InputError, input_error
from ernie_vil_ft.core.messages import message
from ernie_vil_ft.core.observer import Observer
from ernie_vil_ft.core.prompts import ClassPrompts
from ernie_vil_ft.core.vectors import Vectors
from ernie_vil_ft.data.dataset import find_dataset, verify_fully
from ernie_vil_ft.data.split import Sample, Split
from ernie_vil_ft.data.upstream_arrow import with_known_classes
from ernie_vil_ft.encoders.base import Encoder
from ernie_vil_ft.evaluation.calibration import calibrate
from ernie_vil_ft.evaluation.scoring import score_split
from ernie_vil_ft.evaluation.seen import seen_by_either, trained_on
from ernie_vil_ft.exporting.base_model import check_base_weights
from ernie_vil_ft.files.drafts import require_writable_folder
from ernie_vil_ft.files.outputs import writing_folder
from ernie_vil_ft.formats.blend_record import blend_files, write_blend_record
from ernie_vil_ft.formats.model_folder import CONFIG
from ernie_vil_ft.formats.results.blend import BlendRecord, BlendResult, BlendRow, BlendScore
from ernie_vil_ft.formats.results.common import warned
from ernie_vil_ft.formats.trust_file import SeenImages, Trust, write_trust
from ernie_vil_ft.inference.encoding import embed_samples
from ernie_vil_ft.inference.model import LoadedModel
from ernie_vil_ft.inference.opening import open_on_paddle
from ernie_vil_ft.settings.defaults import DEFAULT_DATASET

if TYPE_CHECKING:
    from ernie_vil_ft.model.encoder import PaddleEncoder


@dataclass
class ScoredSplit:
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


@dataclass(frozen=True)
class BlendPlan:
    """Of several `ratios`, the best on `validation` is kept, and the lowest on a tie. `general` is only scored.

    `data` is the dataset to calibrate on, if the user named one.
    """

    tuned: LoadedModel
    base: LoadedModel
    was_base_named: bool
    ratios: Sequence[float]
    validation: ScoredSplit | None
    general: ScoredSplit | None
    data: Path | None


def write_blend(plan: BlendPlan, output: Path, diagnostics: Diagnostics) -> BlendResult:
    """Mix a copy of the tuned model with its base, and write the result to `output` as a model folder."""
    tuned = plan.tuned
    encoder = open_on_paddle(tuned.fetch_folder(), tuned.options.device or "cpu")
    tuned.warn_of(encoder, diagnostics, tuned.description.classes)

    from ernie_vil_ft.model.blending import Blender
    from ernie_vil_ft.model.storage import save_encoder

    base_folder = plan.base.fetch_folder()
    with base_folder.snapshot.unchanged():
        blender = Blender(encoder.network, base_folder, diagnostics)
    check_base_weights(tuned, plan.base, blender, plan.was_base_named, diagnostics)
    diagnostics.report_warnings(tuned.observer.warn)

    rows = []
    if plan.validation or plan.general:
        for ratio in plan.ratios:
            blender.mix(ratio)
            row = BlendRow(ratio=ratio)
            if plan.validation:
                row["validation"] = plan.validation.score(encoder, tuned.observer, blender.images_differ)
            if plan.general:
                row["general"] = plan.general.score(encoder, tuned.observer, blender.images_differ)
            rows.append(row)
    chosen = plan.ratios[0]
    if len(plan.ratios) > 1:
        chosen = max(rows, key=lambda row: row["validation"]["score"])["ratio"]
    blender.mix(chosen)

    seen = seen_by_either(tuned.description.seen, plan.base.description.seen)
    trust = replace(tuned.description.trust or Trust(seen), seen=seen)
    if chosen < 1 and blender.changed and (trust.answers or trust.profile):
        trust = _calibrate_again(plan, encoder, trust, blender.images_differ, diagnostics)
    diagnostics.report_warnings(tuned.observer.warn)

    record = BlendRecord(
        ratio=chosen, base=plan.base.description.lasting_name, tuned=tuned.description.lasting_name, scores=rows
    )
    with writing_folder(output, CONFIG, lambda: replaceable_files(output, [tuned.name, plan.base.name])) as draft:
        save_encoder(encoder, tuned.description.record, draft, for_taskflow=True)
        write_trust(draft, trust)
        write_blend_record(draft, record)
    return {"output_dir": str(output), **record, **warned(diagnostics.warnings)}


def replaceable_files(output: Path, sources: Sequence[str]) -> list[str]:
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


def _calibrate_again(
    plan: BlendPlan, mixed: PaddleEncoder, tuned: Trust, images_differ: bool, diagnostics: Diagnostics
) -> Trust:
    """Mixing outdates the calibration. Without the dataset of the run, only what still holds is kept."""
    seen = tuned.seen
    splits = _training_splits(plan.tuned, plan.data, seen)
    if splits is None:
        if images_differ:
            diagnostics.warning(
                "blend-loses-familiarity",
                "The blend is not calibrated, and cannot tell unknown photos or take --min-precision. To keep all "
                "that, pass the folder of the dataset that the model was trained on as --data.",
            )
            return Trust(seen)
        if tuned.answers is not None:
            diagnostics.warning(
                "blend-loses-calibration",
                "The blend is not calibrated, and cannot take --min-precision. To keep both, pass the folder of the "
                "dataset that the model was trained on as --data.",
            )
        return Trust(seen, profile=tuned.profile)

    def embed(samples: Sequence[Sample]) -> Vectors:
        title = message("blend-progress-calibrating", "Calibrating").text
        return embed_samples(mixed, samples, title, plan.tuned.observer, use_cache=not images_differ)

    train, valid = splits
    return calibrate(mixed, plan.tuned.description.classes, seen, train, valid, embed)


def _training_splits(tuned: LoadedModel, data: Path | None, seen: SeenImages) -> tuple[Split, Split | None] | None:
    """The training and the validation split of `data`, or else of the default dataset if the model trained on that."""
    try:
        dataset = find_dataset(data or Path(DEFAULT_DATASET), "--data")
        train = dataset.open("train")
    except InputError:  # A blend needs no dataset, and the caller warns of what is lost.
        return None
    if train.name != "train" or (data is None and not trained_on(seen, train).all()):
        return None
    verify_fully(train, tuned.observer)
    valid = None
    if "valid" in dataset.split_names and not dataset.named_split:
        valid = with_known_classes(dataset.open("valid"), tuned.description.classes)
        verify_fully(valid, tuned.observer)
    return with_known_classes(train, tuned.description.classes), valid
