"""Opens the labelled photos that `eval` and `update` take: a dataset, or a source that was never converted."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ernie_vil_ft.conversion.class_names import as_read
from ernie_vil_ft.conversion.pipeline import convert_for_evaluation
from ernie_vil_ft.core.errors import Diagnostics, InputError, input_error
from ernie_vil_ft.core.messages import some
from ernie_vil_ft.core.prompts import ClassPrompts, name_from_label, prompts_of
from ernie_vil_ft.data.concat import joined
from ernie_vil_ft.data.dataset import find_dataset, verify_fully
from ernie_vil_ft.data.look_alike import with_groups
from ernie_vil_ft.data.split import Split
from ernie_vil_ft.evaluation.splits import open_split
from ernie_vil_ft.formats.results.common import SkippedFile
from ernie_vil_ft.inference.model import LoadedModel
from ernie_vil_ft.settings.convert import READING_SETTINGS
from ernie_vil_ft.tables.in_memory import PathOrTables, TablesInMemory, path_shown

# What the readers of datasets say of something that `convert` may be able to read.
_NOT_CONVERTED = {"no-dataset", "photos-not-converted", "not-a-dataset-file", "gallery-without-images"}


@dataclass(frozen=True)
class ConvertedSource:
    """All of a source as one test split, and the files that could not be used."""

    split: Split
    skipped: list[SkippedFile]


def open_dataset_split(
    data: PathOrTables, split: str | None, reading: Mapping[str, Any], diagnostics: Diagnostics
) -> Split | None:
    """The split of a dataset, or None if `data` is a source. `reading` holds the flags that are for a source."""
    unknown = [name for name in reading if name not in READING_SETTINGS]
    if unknown:
        raise input_error(
            "not-a-keyword-of-evaluate",
            "evaluate has no keyword {names}.",
            fix="check the spelling. For reading a source it takes {known}.",
            names=some(unknown),
            known=", ".join(READING_SETTINGS),
        )
    if isinstance(data, TablesInMemory):
        _require_no_split(split, data.path)
        return None
    try:
        opened = open_split(data, split, diagnostics, encoding=reading.get("encoding"))
    except InputError as error:
        is_empty = data.is_dir() and not any(data.iterdir())
        if is_empty or error.problems[0].code not in _NOT_CONVERTED:
            raise
        _require_no_split(split, data)
        return None

    idle = ["--" + name.replace("_", "-") for name in reading if not (name == "encoding" and opened.is_upstream)]
    if idle:
        raise input_error(
            "reading-flags-on-a-dataset",
            "{flags} cannot apply: {data} is converted already.",
            fix="leave that out.",
            flags=some(idle),
            data=data,
        )
    return opened


def open_training_photos(
    source: PathOrTables, reading: Mapping[str, Any], model: LoadedModel, scratch: Path, diagnostics: Diagnostics
) -> ConvertedSource:
    """All of a dataset or a source but its test split."""
    try:
        dataset = None if isinstance(source, TablesInMemory) else find_dataset(source, "SOURCE")
    except InputError as error:
        if error.problems[0].code not in _NOT_CONVERTED:
            raise
        dataset = None
    if dataset is None:
        return convert_source(source, reading, model, scratch, diagnostics, is_update=True)
    split = open_dataset_split(source, "train", reading, diagnostics)
    assert split
    if "valid" in dataset.split_names and not dataset.named_split:
        split = joined([split, dataset.open("valid")])
    verify_fully(split, model.observer)
    return ConvertedSource(with_groups(_with_trained_classes(split, model.description.classes)), [])


def _require_no_split(split: str | None, source: Path) -> None:
    if split:
        raise input_error(
            "split-of-a-source",
            "--split cannot apply: {data} is not a converted dataset, so all of it is evaluated.",
            fix="leave it out. For one part, pass that part's folder or table as --data.",
            data=source,
        ) from None


def convert_source(
    source: PathOrTables,
    reading: Mapping[str, Any],
    model: LoadedModel,
    scratch: Path,
    diagnostics: Diagnostics,
    is_update: bool = False,
) -> ConvertedSource:
    """Convert all of `source` into the empty folder `scratch`, as `model` takes its pictures."""
    given = {
        "frames": model.description.frames,
        "template": model.description.templates,
        "fit": model.fetch().images.fit,
        **({"task": "tags"} if model.description.has_tags else {}),
        **reading,
    }
    program: tuple[str, ...] = ("ernie-ft", "eval", "--model", model.name, "--data")
    if is_update:
        program = ("ernie-ft", "update", "--model", model.name)
    manifest = convert_for_evaluation(source, scratch, given, program, model.observer, leaves_out_test=is_update)
    diagnostics.add_warnings(manifest.warnings)
    split = replace(find_dataset(scratch, "--data").open("test"), origin=path_shown(source))
    return ConvertedSource(
        _with_trained_classes(split, model.description.classes), manifest.summary(scratch)["skipped"]
    )


def _with_trained_classes(split: Split, trained: Sequence[ClassPrompts]) -> Split:
    """A folder that has a trained class's label, or its name, in any spelling, is that class."""
    known = {image_class.name: image_class for image_class in trained}
    known.update({image_class.label: image_class for image_class in trained})
    alike = {as_read(name_from_label(name)): image_class for name, image_class in known.items()}
    for image_class in split.classes:
        spelling = as_read(name_from_label(image_class.label))
        if spelling in alike:
            known.setdefault(image_class.label, alike[spelling])
    as_converted = {image_class.label: image_class for image_class in split.classes}
    samples = []
    for sample in split.samples:
        if not known.keys().isdisjoint(sample.all_labels):
            converted = [as_converted[label] for label in sample.all_labels]
            own = list(dict.fromkeys(known.get(entry.label, entry) for entry in converted))
            if set(sample.captions) <= set(prompts_of(converted)):
                sample = sample._replace(captions=prompts_of(own))
            if sample.tags is None:
                sample = sample._replace(label=own[0].label)
            else:
                sample = sample._replace(tags=tuple(entry.label for entry in own))
        samples.append(sample)
    classes = dict.fromkeys(known.get(image_class.label, image_class) for image_class in split.classes)
    return replace(split, samples=samples, classes=tuple(classes))
