"""Finds the model that a tuned model started from, and checks that the two can be mixed."""

from __future__ import annotations

import os
from dataclasses import replace
from typing import TYPE_CHECKING

import yaml

from ernie_vil_ft.core.errors import Diagnostics, InputError, input_error
from ernie_vil_ft.core.messages import Text, message, phrase, some
from ernie_vil_ft.formats.model_folder import VOCABULARY, ModelFolder
from ernie_vil_ft.formats.model_shape import towers_of
from ernie_vil_ft.formats.run_folder import RECIPE
from ernie_vil_ft.inference.model import LoadedModel, load_model
from ernie_vil_ft.settings.defaults import TINY

if TYPE_CHECKING:
    from ernie_vil_ft.model.blending import Blender

_NAME_A_BASE = message("blend-name-base", "name the model to mix it with: --base DIR")
_PASS_THE_BASE = message("blend-pass-base", "pass the model that it was tuned from as --base.")
# Between the weight matrices of two models. Tuning leaves it near 1, and separately made models have nearly 0.
_MIN_RELATED_COSINE = 0.3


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
