"""Opens what `eval --data` names: a split of a dataset, or all of a source that was never converted."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ernie_vil_ft.conversion.pipeline import convert_for_evaluation
from ernie_vil_ft.core.errors import Diagnostics, InputError, input_error
from ernie_vil_ft.core.messages import some
from ernie_vil_ft.core.prompts import ClassPrompts
from ernie_vil_ft.data.dataset import find_dataset
from ernie_vil_ft.data.split import Split
from ernie_vil_ft.evaluation.splits import open_split
from ernie_vil_ft.formats.results.common import SkippedFile
from ernie_vil_ft.inference.model import LoadedModel
from ernie_vil_ft.settings.convert import READING_SETTINGS

# What the readers of datasets say of something that `convert` may be able to read.
_NOT_CONVERTED = {"no-dataset", "photos-not-converted", "not-a-dataset-file", "gallery-without-images"}


@dataclass(frozen=True)
class ConvertedSource:
    """All of a source as one test split, and the files that could not be used."""

    split: Split
    skipped: list[SkippedFile]


def open_dataset_split(
    data: Path, split: str | None, reading: Mapping[str, Any], diagnostics: Diagnostics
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
    try:
        opened = open_split(data, split, diagnostics, encoding=reading.get("encoding"))
    except InputError as error:
        is_empty = data.is_dir() and not any(data.iterdir())
        if is_empty or error.problems[0].code not in _NOT_CONVERTED:
            raise
        if split:
            raise input_error(
                "split-of-a-source",
                "--split cannot apply: {data} is not a converted dataset, so all of it is evaluated.",
                fix="leave it out. For one part, pass that part's folder or table as --data.",
                data=data,
            ) from None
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


def convert_source(
    source: Path, reading: Mapping[str, Any], model: LoadedModel, scratch: Path, diagnostics: Diagnostics
) -> ConvertedSource:
    """Convert all of `source` into the empty folder `scratch`, as `model` takes its pictures."""
    given = {
        "frames": model.description.frames,
        "template": model.description.templates,
        "fit": model.fetch().images.fit,
        **reading,
    }
    program = ("ernie-ft", "eval", "--model", model.name, "--data")
    manifest = convert_for_evaluation(source, scratch, given, program, model.observer)
    diagnostics.add_warnings(manifest.warnings)
    split = replace(find_dataset(scratch, "--data").open("test"), origin=source)
    return ConvertedSource(
        _with_trained_classes(split, model.description.classes), manifest.summary(scratch)["skipped"]
    )


def _with_trained_classes(split: Split, trained: Sequence[ClassPrompts]) -> Split:
    """A folder that has a trained class's label, or its name, is that class."""
    known = {image_class.name: image_class for image_class in trained}
    known.update({image_class.label: image_class for image_class in trained})
    as_converted = {image_class.label: image_class for image_class in split.classes}
    samples = []
    for sample in split.samples:
        if sample.label is not None and sample.label in known:
            captions = sample.captions
            if set(captions) <= set(as_converted[sample.label].prompts):
                captions = known[sample.label].prompts
            sample = sample._replace(label=known[sample.label].label, captions=captions)
        samples.append(sample)
    classes = dict.fromkeys(known.get(image_class.label, image_class) for image_class in split.classes)
    return replace(split, samples=samples, classes=tuple(classes))
