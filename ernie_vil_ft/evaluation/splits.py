"""Opens the split that --data and --split name, and makes it ready to evaluate on."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from ernie_vil_ft.core.errors import Diagnostics, input_error
from ernie_vil_ft.core.messages import some
from ernie_vil_ft.core.prompts import ClassPrompts
from ernie_vil_ft.data.dataset import find_dataset, verify_fully
from ernie_vil_ft.data.split import Split
from ernie_vil_ft.data.upstream_arrow import with_known_classes
from ernie_vil_ft.data.upstream_gallery import find_gallery, open_gallery
from ernie_vil_ft.evaluation.seen import content_id_of, content_ids
from ernie_vil_ft.files.reading import sha256_of
from ernie_vil_ft.formats.manifest import SPLITS, split_called
from ernie_vil_ft.inference.model import LoadedModel
from ernie_vil_ft.inference.pictures import find_inputs


def open_split(
    data: Path, split: str | None, diagnostics: Diagnostics, flag: str = "--data", encoding: str | None = None
) -> Split:
    """Open `split` of `data`. With no `split`, it is the one that a named file holds, or else valid."""
    name = split_called(split or "valid")
    if name is None:
        raise input_error(
            "not-a-split", '--split "{split}" is not a split.', fix="use train, valid, test.", split=split
        )
    data = data.expanduser()
    gallery = find_gallery(data, name, encoding)
    opened = open_gallery(gallery, diagnostics) if gallery else find_dataset(data, flag).open(name)
    if split and opened.name in SPLITS and opened.name != name:
        raise input_error(
            "file-of-another-split",
            "--split is {split}, but {flag} {data} holds the {found} split.",
            fix="leave out --split.",
            split=split,
            flag=flag,
            data=data,
            found=opened.name,
        )
    return opened


def prepare_split(model: LoadedModel, split: Split, diagnostics: Diagnostics) -> tuple[Split, tuple[ClassPrompts, ...]]:
    """Verify the split. Returns it as `model` is evaluated on it, and the classes to choose among."""
    split = with_known_classes(split, model.description.classes)
    classes = candidate_classes(split, model.description.classes, diagnostics)
    if model.description.has_tags and split.has_labels:
        raise input_error(
            "tags-on-classes",
            "{model} gives tags, and {data} has one class for each picture.",
            fix="convert it again with --task tags, or pass its source as --data.",
            model=model.name,
            data=split.origin,
        )
    answers = classes if split.has_labels else split.captions
    if len(answers) < 2 and not split.has_tags:
        raise input_error(
            "only-one-answer",
            'Every image of the {split} split of {data} has the one answer "{answer}", so any model would score 1.',
            fix="evaluate on data with two or more classes or captions.",
            split=split.name,
            data=split.origin,
            answer=split.captions[0],
        )
    verify_fully(split, model.observer)
    return split, classes


def find_distractors(paths: Sequence[Path], split: Split, diagnostics: Diagnostics) -> list[Path]:
    """The files of --gallery, less copies of each other and of the split's own images."""
    if not paths:
        return []
    if not split.has_own_captions:
        diagnostics.error(
            "gallery-without-captions",
            "--gallery cannot apply: it adds images to search among, and {data} has no captions to search with.",
            fix="leave it out.",
            data=split.origin,
        )
        return []
    present = set(content_ids(split.samples).tolist())
    distractors = []
    for path in find_inputs(paths, diagnostics):
        with suppress(OSError):  # Decoding it tells why it cannot be read.
            if path.is_file():
                content_id = content_id_of(sha256_of(path))
                if content_id in present:
                    continue
                present.add(content_id)
        distractors.append(path)
    return distractors


def candidate_classes(
    split: Split, trained: tuple[ClassPrompts, ...], diagnostics: Diagnostics
) -> tuple[ClassPrompts, ...]:
    """The classes to choose among: the model's own, in its own prompts as in `predict`, and any new ones.

    Data that shares no class with the model is another task, and has only its own.
    """
    trained_prompts = {image_class.label: image_class.prompts for image_class in trained}
    new = []
    reworded = []
    for image_class in split.classes:
        if image_class.label not in trained_prompts:
            new.append(image_class)
        elif image_class.prompts != trained_prompts[image_class.label]:
            reworded.append(image_class.label)
    if len(new) == len(split.classes):
        return split.classes
    if new:
        diagnostics.warning(
            "classes-not-trained",
            "{data} has classes that the model was not trained on: {labels}. They are evaluated zero-shot.",
            data=split.origin,
            labels=some(image_class.label for image_class in new),
        )
    if reworded:
        diagnostics.warning(
            "prompts-differ",
            "{data} has other prompts for {labels}. Those used in training are scored.",
            data=split.origin,
            labels=some(reworded),
        )
    return (*trained, *new)
