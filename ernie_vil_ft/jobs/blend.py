"""The job of `blend`."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from ernie_vil_ft.core.errors import Diagnostics, input_error
from ernie_vil_ft.evaluation.seen import trained_on
from ernie_vil_ft.evaluation.splits import open_split, prepare_split
from ernie_vil_ft.exporting.blend import BlendPlan, ScoredSplit, open_base, replaceable_files, write_blend
from ernie_vil_ft.formats.results.export import BlendResult
from ernie_vil_ft.inference.model import LoadedModel
from ernie_vil_ft.settings.defaults import DEFAULT_DATASET

DEFAULT_RATIOS = tuple(tenths / 10 for tenths in range(11))


def run_blend(
    model: LoadedModel,
    output: Path,
    *,
    base: str | None = None,
    ratios: Sequence[float] = (),
    data: Path | None = None,
    general: Path | None = None,
) -> BlendResult:
    """Mix a tuned model with its base, and write the result to `output` as a model folder.

    A ratio is the tuned model's share. `model`'s own weights do not change.
    """
    model.description.require_weights()
    if model.description.has_tags:
        raise input_error(
            "blend-with-tags",
            "{model} is a model of tags, whose head fits only its own image tower, and not a blend.",
            fix="to keep general search as it was, train with --tune text: that fits the tags and changes no weight.",
            model=model.name,
        )
    diagnostics = Diagnostics()
    ratios = sorted(set(ratios or DEFAULT_RATIOS))
    _check_ratios(ratios, diagnostics)
    sources = [model.name]
    with diagnostics.collecting():
        base_model = open_base(model, base)
        sources.append(base_model.name)
    validation = _open_validation(model, data, len(ratios) > 1, diagnostics)
    general_split = _open_scored_split(model, general, "--general", diagnostics)
    with diagnostics.collecting():
        replaceable_files(output, sources)
    diagnostics.raise_problems()

    plan = BlendPlan(model, base_model, bool(base), ratios, validation, general_split, data)
    return write_blend(plan, output, diagnostics)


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
    model: LoadedModel, data: Path | None, chooses_ratio: bool, diagnostics: Diagnostics
) -> ScoredSplit | None:
    if data is None and chooses_ratio:
        data = Path(DEFAULT_DATASET)
    validation = _open_scored_split(model, data, "--data", diagnostics)
    if validation and chooses_ratio and validation.split.name == "test":
        diagnostics.error(
            "blend-on-test-split",
            "--data {data} is a test split, and must not choose the ratio.",
            fix="pass validation data.",
            data=data,
        )
    elif validation and chooses_ratio and validation.is_seen.all():
        diagnostics.error(
            "blend-ratio-from-memory",
            "{model} was trained on all the images of --data {data}, so they cannot choose the ratio.",
            fix="pass a dataset of new photos as --data, or name the ratio, such as --ratio 0.5.",
            model=model.name,
            data=data,
        )
    return validation


def _open_scored_split(
    model: LoadedModel, data: Path | None, flag: str, diagnostics: Diagnostics
) -> ScoredSplit | None:
    if data is not None:
        with diagnostics.collecting():
            split, classes = prepare_split(model, open_split(data, None, diagnostics, flag), diagnostics)
            is_seen = trained_on(model.description.seen, split)
            if is_seen.all():
                diagnostics.warning(
                    "blend-on-seen-images",
                    "{model} was trained on the images of {flag} {data}, so their scores show memory, and favour a "
                    "high ratio. Pass a dataset of new photos.",
                    model=model.name,
                    flag=flag,
                    data=data,
                )
            return ScoredSplit(split, classes, is_seen)
    return None
