"""Copies predicted photos into class folders, for a person to check. Nothing there is ever replaced."""

from __future__ import annotations

import filecmp
import os
import re
import shutil
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

from ernie_vil_ft.core.errors import Diagnostics
from ernie_vil_ft.core.messages import message, some
from ernie_vil_ft.core.observer import Observer
from ernie_vil_ft.core.prompts import ClassPrompts
from ernie_vil_ft.files.drafts import flush_to_disk, retrying, sole_writer
from ernie_vil_ft.files.names import folded
from ernie_vil_ft.files.outputs import full_disk_reported
from ernie_vil_ft.files.walk import walk
from ernie_vil_ft.formats.results.predictions import Prediction, Sorted
from ernie_vil_ft.tasks.calibration import SURE_PROBABILITY

UNSURE = "_unsure"
UNKNOWN = "_unknown"
_DRAFT = ".ernie-ft-copy"
_MAX_NAME_BYTES = 200
# What Windows refuses or drops in a name, what would leave the folder, and what convert takes for hidden.
_UNFIT_FOR_A_NAME = re.compile(r'[<>:"/\\|?*\x00-\x1f]|^\.|[. ]$|(?i:(?<=^con|^prn|^aux|^nul)$|(?<=^com\d|^lpt\d)$)')


def class_folders(classes: Sequence[ClassPrompts], diagnostics: Diagnostics) -> dict[str, str]:
    """The folder's name for each label: the label itself, wherever every system allows it."""
    folders = {}
    labels_by_folder = defaultdict(list, {UNSURE: [UNSURE], UNKNOWN: [UNKNOWN]})
    for image_class in classes:
        short = image_class.label.encode("utf-8", "replace")[:_MAX_NAME_BYTES].decode("utf-8", "ignore")
        folders[image_class.label] = _UNFIT_FOR_A_NAME.sub("_", short)
        labels_by_folder[folded(folders[image_class.label])].append(image_class.label)

    for labels in labels_by_folder.values():
        if len(labels) > 1:
            diagnostics.error(
                "classes-share-a-folder",
                "--sort-into would put {labels} into one folder.",
                fix="write the predictions with --csv instead.",
                labels=some(labels),
            )
    renamed = [f"{label} → {folder}" for label, folder in folders.items() if label != folder]
    if renamed:
        diagnostics.warning(
            "class-folders-renamed", "These labels cannot be folder names as they are: {names}.", names=some(renamed)
        )
    return folders


def sort_into(root: Path, predictions: Sequence[Prediction], folders: dict[str, str], observer: Observer) -> Sorted:
    """Copy each file into its folder under `root`. One that is anywhere there already stays where it was put."""
    copied: Counter[str] = Counter()
    title = message("progress-copying", "Copying")
    with sole_writer(root, "--sort-into"), full_disk_reported(root):
        tree = walk(root)
        present_by_size = defaultdict(list)
        for path in map(tree.path, tree.files):
            if path.is_file():
                present_by_size[path.stat().st_size].append(path)

        with observer.progress(title.text, len(predictions), "file") as advance:
            for prediction in predictions:
                advance(1)
                source = Path(str(prediction["path"]))
                same_size = present_by_size[source.stat().st_size]
                if any(filecmp.cmp(source, path, shallow=False) for path in same_size):
                    continue
                folder = _folder_for(prediction, folders)
                same_size.append(_copy(source, root / folder))
                copied[folder] += 1
    already_there = len(predictions) - sum(copied.values())
    return Sorted(output_dir=str(root), copied=dict(sorted(copied.items())), already_there=already_there)


def _folder_for(prediction: Prediction, folders: dict[str, str]) -> str:
    best = prediction["top"][0]
    if prediction["unknown"]:
        return UNKNOWN
    if not prediction.get("accepted", best["score"] >= SURE_PROBABILITY):
        return UNSURE
    return folders[best["label"]]


def _copy(source: Path, folder: Path) -> Path:
    """Copy through a draft, so that a kill leaves no half photo, and under a name that is free."""
    folder.mkdir(exist_ok=True)
    target = folder / source.name
    number = 1
    while os.path.lexists(target):
        number += 1
        target = folder / f"{source.stem}-{number}{source.suffix}"
    draft = folder.parent / _DRAFT
    try:
        shutil.copyfile(source, draft)
        flush_to_disk(draft)
        retrying(draft.replace, target)
    finally:
        draft.unlink(missing_ok=True)
    return target
