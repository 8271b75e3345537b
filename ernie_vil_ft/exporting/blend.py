"""A weighted mean of the base and the tuned weights (WiSE-FT, Wortsman et al., 2022)."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import yaml
from numpy.typing import NDArray

from ernie_vil_ft.core.errors import Diagnostics, InputError, input_error
from ernie_vil_ft.core.messages import Text, message, phrase, some
from ernie_vil_ft.core.observer import Observer
from ernie_vil_ft.core.prompts import ClassPrompts
from ernie_vil_ft.core.vectors import Vectors
from ernie_vil_ft.data.dataset import find_dataset, verify_fully
from ernie_vil_ft.data.look_alike import with_groups
from ernie_vil_ft.data.split import Split
from ernie_vil_ft.data.upstream_arrow import with_known_classes
from ernie_vil_ft.encoders.base import Encoder
from ernie_vil_ft.evaluation.calibration import (
    Encoded,
    Evidence,
    calibrate_as_it_is,
    fit_head,
    sample_for_statistics,
    with_crops,
)
from ernie_vil_ft.evaluation.scoring import score_split
from ernie_vil_ft.evaluation.seen import seen_by_either, trained_on
from ernie_vil_ft.files.drafts import require_writable_folder
from ernie_vil_ft.files.outputs import writing_folder
from ernie_vil_ft.formats.derived_model import read_derived_record, write_derived_record
from ernie_vil_ft.formats.head_file import Head, TagHead, write_head
from ernie_vil_ft.formats.model_folder import CONFIG, VOCABULARY, ModelFolder
from ernie_vil_ft.formats.model_shape import towers_of
from ernie_vil_ft.formats.results.common import warned
from ernie_vil_ft.formats.results.export import BlendRecord, BlendResult, BlendRow, BlendScore
from ernie_vil_ft.formats.run_folder import BLEND, RECIPE
from ernie_vil_ft.formats.run_record import PRIVATE_BASE
from ernie_vil_ft.formats.trust_file import SeenImages, Trust, write_trust
from ernie_vil_ft.inference.encoding import embed_samples
from ernie_vil_ft.inference.model import LoadedModel, load_model
from ernie_vil_ft.inference.opening import open_on_paddle
from ernie_vil_ft.settings.defaults import DEFAULT_DATASET, TINY

if TYPE_CHECKING:
    from ernie_vil_ft.model.blending import Blender
    from ernie_vil_ft.model.encoder import PaddleEncoder

_NAME_A_BASE = message("blend-name-base", "name the model to mix it with: --base DIR")
_PASS_THE_BASE = message("blend-pass-base", "pass the model that it was tuned from as --base.")
# Between the weight matrices of two models. Tuning leaves it near 1, and separately made models have nearly 0.
_MIN_RELATED_COSINE = 0.3


@dataclass
class ScoredSplit:
    """A split that every ratio is scored on. Its images are encoded once if the ratio cannot change their vectors."""

    split: Split
    classes: tuple[ClassPrompts, ...]
    is_seen: NDArray[np.bool_]
    images: Vectors | None = None

    def score(self, encoder: Encoder, observer: Observer, images_differ: bool) -> BlendScore:
        if self.images is None or images_differ:
            title = message("progress-evaluating", "Evaluating").text
            self.images = embed_samples(encoder, self.split.samples, title, observer, use_cache=not images_differ)
        evaluation = score_split(encoder, self.split, self.images, self.classes)
        evaluation = evaluation.without(self.is_seen) or evaluation
        metric = evaluation.task.metric
        return BlendScore(
            metric=metric, score=evaluation.outcomes[evaluation.task].scores[metric], samples=evaluation.samples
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
        blender = Blender(encoder, base_folder, diagnostics)
    check_base_weights(tuned, plan.base, blender, plan.was_base_named, diagnostics)
    diagnostics.report_warnings(tuned.observer.warn)

    encoder.class_vectors = {}  # The mixed text tower answers.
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
    head = tuned.fetch_folder().head
    assert not isinstance(head, TagHead)
    if chosen < 1 and blender.changed:
        trust, head = _calibrate_again(plan, encoder, trust, head, blender.images_differ, diagnostics)
    diagnostics.report_warnings(tuned.observer.warn)

    record = BlendRecord(
        ratio=chosen, base=plan.base.description.lasting_name, tuned=tuned.description.lasting_name, scores=rows
    )
    with writing_folder(output, CONFIG, lambda: replaceable_files(output, [tuned.name, plan.base.name])) as draft:
        save_encoder(encoder, tuned.description.record, draft, for_taskflow=True)
        write_trust(draft, trust)
        if head:
            write_head(draft, head)
        write_derived_record(draft, BLEND, record)
    return {"output_dir": str(output), **record, **warned(diagnostics.warnings)}


def replaceable_files(output: Path, sources: Sequence[str]) -> list[str]:
    """The names of the files that an earlier blend wrote to `output`."""
    require_writable_folder(output, "-o")
    earlier = read_derived_record(output, BLEND)
    names = earlier["files"] if earlier else []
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
    plan: BlendPlan,
    mixed: PaddleEncoder,
    tuned: Trust,
    head: Head | None,
    images_differ: bool,
    diagnostics: Diagnostics,
) -> tuple[Trust, Head | None]:
    """Mixing outdates the calibration and, if it changes the image tower, the statistics. What it can, it renews."""
    classes = plan.tuned.description.classes
    observer = plan.tuned.observer

    def encode(split: Split, is_unseen: NDArray[np.bool_]) -> Encoded:
        title = message("blend-progress-calibrating", "Calibrating").text
        return Encoded(
            with_groups(split), embed_samples(mixed, split.samples, title, observer, not images_differ), is_unseen
        )

    splits = _training_splits(plan.tuned, plan.data, tuned.seen) if tuned.answers or tuned.profile else None
    valid = None
    if splits and splits[1]:
        valid = encode(splits[1], ~trained_on(tuned.seen, splits[1]))
    profile = None if images_differ else tuned.profile
    head = replace(head, vectors=mixed.embed_classes(classes)) if head and not images_differ else None
    if splits and images_differ:
        sample = splits[0].select(sample_for_statistics(splits[0]))
        train = with_crops(encode(sample, np.zeros(len(sample), bool)), mixed, observer, frames=0)
        evidence = Evidence.of(classes, train, valid)
        profile = evidence.profile()
        if len(classes) >= 2:
            head = replace(fit_head(mixed, classes, evidence, use_priors=False), vectors=mixed.embed_classes(classes))
    answers = calibrate_as_it_is(mixed, classes, valid.labelled(classes)) if valid and classes else None

    if tuned.profile and not profile:
        diagnostics.warning(
            "blend-loses-familiarity",
            "The blend is not calibrated, and cannot tell unknown photos or take --min-precision. To keep all "
            "that, pass the folder of the dataset that the model was trained on as --data.",
        )
    elif tuned.answers and not answers:
        diagnostics.warning(
            "blend-loses-calibration",
            "The blend is not calibrated, and cannot take --min-precision. To keep both, pass as --data a dataset "
            "whose validation images the model was not trained on.",
        )
    return Trust(tuned.seen, answers, profile), head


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


def open_base(tuned: LoadedModel, name: str | None) -> LoadedModel:
    """Open the model called `name`, or else the one that `tuned` records as its base."""
    base = load_model(name or _recorded_base(tuned), tuned.observer, "--base", device=tuned.options.device)
    differences = _differences(tuned.fetch_folder(), base.fetch_folder())
    if differences:
        raise input_error(
            "blend-base-differs",
            "{model} and the base {base} differ in {traits}.",
            fix=_PASS_THE_BASE,
            model=tuned.name,
            base=base.name,
            traits=some(differences),
        )
    if os.path.samefile(tuned.fetch_folder().path, base.fetch_folder().path):
        raise input_error(
            "blend-base-is-model", "--base {base} is the tuned model itself.", fix=_PASS_THE_BASE, base=base.name
        )
    if not name and _matches_recorded_fingerprint(tuned, base) is False:
        raise _base_replaced(tuned, base)
    return base


def check_base_weights(
    tuned: LoadedModel, base: LoadedModel, blender: Blender, was_named: bool, diagnostics: Diagnostics
) -> None:
    """Check that `tuned` started from `base`, given the blender of their weights.

    A relative that the user named is only warned of, since mixing with an earlier ancestor can be meant.
    """
    is_the_base = _matches_recorded_fingerprint(tuned, base)
    if is_the_base:
        return
    if blender.cosine < _MIN_RELATED_COSINE:
        raise input_error(
            "blend-base-unrelated",
            "The weights of {model} and {base} are unrelated, so a mixture of them would be noise.",
            fix=_PASS_THE_BASE,
            model=tuned.name,
            base=base.name,
        )
    record = tuned.description.record
    is_another = is_the_base is False or bool(record and blender.differs_where_frozen(record.settings))
    if is_another and not was_named:
        raise _base_replaced(tuned, base)
    if is_another:
        diagnostics.warning(
            "blend-other-base",
            "{base} is related to {model}, but is not the model that it was tuned from.",
            base=base.name,
            model=tuned.name,
        )
    elif not was_named:
        diagnostics.warning(
            "blend-base-unverified",
            "{model} has no fingerprint of its base, since an earlier ernie-ft trained it. The weights in {base} fit "
            "it, but make sure that they have not been replaced since.",
            model=tuned.name,
            base=base.name,
        )


def _matches_recorded_fingerprint(tuned: LoadedModel, base: LoadedModel) -> bool | None:
    """Whether `base` has the fingerprint that `tuned` recorded, or None if it recorded none."""
    if tuned.description.record is None or tuned.description.record.base_fingerprint is None:
        return None
    return tuned.description.record.base_fingerprint == base.fingerprint()


def _base_replaced(tuned: LoadedModel, base: LoadedModel) -> InputError:
    return input_error(
        "blend-base-replaced",
        "{base} no longer holds the model that {model} was tuned from.",
        fix=_PASS_THE_BASE,
        base=base.name,
        model=tuned.name,
    )


def _recorded_base(tuned: LoadedModel) -> str:
    record = tuned.fetch_folder().record
    if record is None or record.settings.model_name_or_path == PRIVATE_BASE:
        raise input_error(
            "blend-base-unrecorded", "{model} does not record its base model.", fix=_NAME_A_BASE, model=tuned.name
        )
    typed = record.settings.model_name_or_path
    if typed == TINY:
        raise input_error(
            "blend-base-is-tiny", "{model} was trained from tiny's random weights.", fix=_NAME_A_BASE, model=tuned.name
        )
    # The record has the path as it was typed, in whatever folder that was. The recipe has it resolved.
    recipe = tuned.fetch_folder().path / RECIPE
    if recipe.is_file():
        resolved = yaml.safe_load(recipe.read_bytes()).get("model_name_or_path", "")
        if os.path.isdir(resolved):
            return str(resolved)
    return str(typed)


def _differences(tuned: ModelFolder, base: ModelFolder) -> list[Text]:
    differences = []
    if towers_of(tuned.config) != towers_of(base.config):
        differences.append(phrase("model size"))
    if _vocabulary(tuned) != _vocabulary(base):
        differences.append(phrase("vocabulary"))
    # The fit comes from the data that a run trains on.
    if tuned.images != replace(base.images, fit=tuned.images.fit):
        differences.append(phrase("preprocessing"))
    return differences


def _vocabulary(folder: ModelFolder) -> list[str]:
    return (folder.path / VOCABULARY).read_text(encoding="utf-8").split()
