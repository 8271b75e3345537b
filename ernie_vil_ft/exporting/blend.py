"""A weighted mean of the base and the tuned weights (WiSE-FT, Wortsman et al., 2022)."""

from __future__ import annotations

import os
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

import yaml

from ernie_vil_ft.core.errors import Diagnostics, InputError, input_error
from ernie_vil_ft.core.messages import Text, message, phrase, some
from ernie_vil_ft.core.vectors import Vectors
from ernie_vil_ft.data.dataset import find_dataset, verify_fully
from ernie_vil_ft.data.split import Sample, Split
from ernie_vil_ft.data.upstream_arrow import with_known_classes
from ernie_vil_ft.evaluation.calibration import calibrate
from ernie_vil_ft.evaluation.seen import seen_by, seen_by_either, trained_on
from ernie_vil_ft.formats.model_folder import VOCABULARY, ModelFolder
from ernie_vil_ft.formats.model_shape import towers_of
from ernie_vil_ft.formats.run_folder import RECIPE
from ernie_vil_ft.formats.trust_file import SeenImages, Trust, read_trust
from ernie_vil_ft.inference.handle import ModelHandle
from ernie_vil_ft.inference.samples import embed_samples
from ernie_vil_ft.settings.defaults import DEFAULT_DATASET, TINY
from ernie_vil_ft.settings.train import TrainSettings

_NAME_A_BASE = message("blend-name-base", "name the model to mix it with: --base DIR")
_PASS_THE_BASE = message("blend-pass-base", "pass the model that it was tuned from as --base.")
# Between the weight matrices of two models. Tuning leaves it near 1, and separately made models have nearly 0.
_MIN_RELATED_COSINE = 0.3


def open_base(tuned: ModelHandle, name: str | None) -> ModelHandle:
    """Open the model called `name`, or else the one that `tuned` records as its base."""
    base = ModelHandle(name or _recorded_base(tuned), tuned.device, tuned.observer, "--base")
    differences = _differences(tuned.folder, base.folder)
    if differences:
        raise input_error(
            "blend-base-differs",
            "{model} and the base {base} differ in {traits}.",
            fix=_PASS_THE_BASE,
            model=tuned.name,
            base=base.name,
            traits=some(differences),
        )
    if os.path.samefile(tuned.folder.path, base.folder.path):
        raise input_error(
            "blend-base-is-model", "--base {base} is the tuned model itself.", fix=_PASS_THE_BASE, base=base.name
        )
    if not name and _matches_recorded_fingerprint(tuned, base) is False:
        raise _base_replaced(tuned, base)
    return base


def check_base_weights(
    tuned: ModelHandle,
    base: ModelHandle,
    diagnostics: Diagnostics,
    *,
    was_named: bool,
    changed: Collection[str],
    cosine: float,
) -> None:
    """Check that `tuned` started from `base`, given the names of the weights that differ and the cosine of all.

    A relative that the user named is only warned of, since mixing with an earlier ancestor can be meant.
    """
    is_the_base = _matches_recorded_fingerprint(tuned, base)
    if is_the_base:
        return
    if cosine < _MIN_RELATED_COSINE:
        raise input_error(
            "blend-base-unrelated",
            "The weights of {model} and {base} are unrelated, so a mixture of them would be noise.",
            fix=_PASS_THE_BASE,
            model=tuned.name,
            base=base.name,
        )
    frozen = _frozen_prefixes(tuned.record.settings) if tuned.record else ()
    is_another = is_the_base is False or any(name.startswith(frozen) for name in changed)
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


def _matches_recorded_fingerprint(tuned: ModelHandle, base: ModelHandle) -> bool | None:
    """Whether `base` has the fingerprint that `tuned` recorded, or None if it recorded none."""
    if tuned.record is None or tuned.record.base_fingerprint is None:
        return None
    return tuned.record.base_fingerprint == base.fingerprint


def _frozen_prefixes(settings: TrainSettings) -> tuple[str, ...]:
    """How the names begin of weights that a run with these settings cannot have changed."""
    is_lora = settings.tune == "lora"
    prefixes = []
    if not settings.tunes("image"):
        prefixes.append("vision_model.")
    if is_lora or settings.image_blocks is not None:
        prefixes.append("vision_model.conv1.")
    if is_lora or settings.text_blocks is not None or not settings.tunes("text"):
        prefixes.append("text_model.embeddings.")
    return tuple(prefixes)


def _base_replaced(tuned: ModelHandle, base: ModelHandle) -> InputError:
    return input_error(
        "blend-base-replaced",
        "{base} no longer holds the model that {model} was tuned from.",
        fix=_PASS_THE_BASE,
        base=base.name,
        model=tuned.name,
    )


def _recorded_base(tuned: ModelHandle) -> str:
    record = tuned.folder.record
    if record is None:
        raise input_error(
            "blend-base-unrecorded", "{model} does not record its base model.", fix=_NAME_A_BASE, model=tuned.name
        )
    typed = record.settings.model_name_or_path
    if typed == TINY:
        raise input_error(
            "blend-base-is-tiny", "{model} was trained from tiny's random weights.", fix=_NAME_A_BASE, model=tuned.name
        )
    # The record has the path as it was typed, in whatever folder that was. The recipe has it resolved.
    recipe = tuned.folder.path / RECIPE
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


def trust_of_blend(
    mixed: ModelHandle, base: ModelHandle, data: Path | None, diagnostics: Diagnostics, *, changed: Sequence[str]
) -> Trust:
    """Assess the blend that `mixed` holds in memory, and set its temperature.

    `mixed` names the tuned model, and `changed` lists the weights in which the blend differs from that. Without the
    dataset that it was trained on, only what still holds is kept, with a warning.
    """
    seen = seen_by_either(seen_by(mixed.folder), seen_by(base.folder))
    tuned = read_trust(mixed.folder.path)
    if tuned is None or (tuned.answers is None and tuned.profile is None):
        return Trust(seen)
    if not changed:
        return replace(tuned, seen=seen)

    images_differ = any(name.startswith("vision_model.") for name in changed)
    splits = _training_splits(mixed, data, seen)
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
        return embed_samples(mixed.encoder, samples, title, mixed.observer, use_cache=not images_differ)

    train, valid = splits
    return calibrate(mixed.encoder, mixed.classes, seen, train, valid, embed)


def _training_splits(tuned: ModelHandle, data: Path | None, seen: SeenImages) -> tuple[Split, Split | None] | None:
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
        valid = with_known_classes(dataset.open("valid"), tuned.classes)
        verify_fully(valid, tuned.observer)
    return with_known_classes(train, tuned.classes), valid
