"""The job of `update`: add classes or photos to a model, or withdraw classes, without its training data."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ernie_vil_ft.core.errors import Diagnostics, input_error
from ernie_vil_ft.core.messages import some
from ernie_vil_ft.core.text import shell_command
from ernie_vil_ft.data.split import Split
from ernie_vil_ft.files.outputs import scratch_folder
from ernie_vil_ft.formats.results.training import UpdateResult
from ernie_vil_ft.heads.updating import Change, replaceable_files, write_update
from ernie_vil_ft.inference.model import LoadedModel
from ernie_vil_ft.jobs.labelled_data import open_training_photos
from ernie_vil_ft.settings.defaults import DEFAULT_MODEL
from ernie_vil_ft.tables.in_memory import PathOrTables


def run_update(
    model: LoadedModel, source: PathOrTables | None, remove: Sequence[str], output: Path, reading: Mapping[str, Any]
) -> UpdateResult:
    """Write the updated model to `output`. `reading` holds the flags of `convert` that say how to read `source`."""
    diagnostics = Diagnostics()
    with diagnostics.collecting():
        _require_statistics(model)
    removed = _labels_to_remove(model, remove, diagnostics)
    if source is None and not remove:
        diagnostics.error(
            "nothing-to-update",
            "There is nothing to add or to remove.",
            fix="name a folder of new photos, or pass --remove LABEL.",
        )
    with diagnostics.collecting():
        replaceable_files(output)
    diagnostics.raise_problems()
    if source is None:
        return write_update(model, Change(None, removed, skipped=[]), output, diagnostics)
    with scratch_folder() as scratch:
        photos = open_training_photos(source, reading, model, scratch, diagnostics)
        _require_classes(photos.split)
        return write_update(model, Change(photos.split, removed, photos.skipped), output, diagnostics)


def _require_statistics(model: LoadedModel) -> None:
    model.description.require_weights()
    if model.description.has_tags:
        raise input_error(
            "update-with-tags",
            "{model} is a model of tags, which update cannot change: each tag is learned from all the photos.",
            fix="convert all the photos, old and new, and train once more: {command}\n"
            "To leave tags out of its answers, name the others with ernie-ft predict --labels.",
            model=model.name,
            command=_train_again(model),
        )
    files = model.description.files
    if files and model.fetch_folder().head:
        return
    raise input_error(
        "model-without-statistics",
        "{model} has no statistics of its classes (head.npz), which an update goes on from.",
        detail="A finished run on two or more classes stores them. A checkpoint, and a model of version 1, have none.",
        fix="convert all the photos, old and new, and train once more: {command}",
        model=model.name,
        command=_train_again(model),
    )


def _train_again(model: LoadedModel) -> str:
    record = model.description.record
    base = record.settings.model_name_or_path if record else model.name
    return shell_command("ernie-ft", "train", "--model", base or DEFAULT_MODEL, "--output_dir", "./output-2")


def _labels_to_remove(model: LoadedModel, names: Sequence[str], diagnostics: Diagnostics) -> list[str]:
    classes = model.description.classes
    labels = {known.name: known.label for known in classes}
    labels.update({known.label: known.label for known in classes})
    unknown = [name for name in names if name not in labels]
    if unknown and classes:
        diagnostics.error(
            "class-to-remove-unknown",
            "--remove names {names}, which {model} does not have.",
            fix="name one of its classes, with a --remove for each: {labels}.",
            names=some(unknown),
            model=model.name,
            labels=some((known.label for known in classes), 20),
        )
    return list(dict.fromkeys(labels[name] for name in names if name in labels))


def _require_classes(split: Split) -> None:
    unlabelled = [sample.image_id for sample in split.samples if sample.label is None]
    if unlabelled:
        raise input_error(
            "update-without-classes",
            "{source} has pictures with no class: {ids}.",
            fix="put each in a folder that is named for its class, or name the table's column with --label-column.",
            source=split.origin,
            ids=some(unlabelled),
        )
