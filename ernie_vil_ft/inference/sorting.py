"""Copies predicted photos into class folders, for a person to check. Nothing there is ever replaced."""

from __future__ import annotations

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
from ernie_vil_ft.files.reading import sha256_of
from ernie_vil_ft.files.walk import walk
from ernie_vil_ft.formats.results.predictions import Prediction, Sorted
from ernie_vil_ft.tasks.calibration import SURE_PROBABILITY

UNSURE = "_unsure"
UNKNOWN = "_unknown"
_DRAFT = ".ernie-ft-copy"
_MAX_NAME_BYTES = 200
# What Windows refuses or drops in a name, what would leave the folder, and what convert takes for hidden.
_UNFIT_FOR_A_NAME = re.compile(r'[<>:"/\\|?*\x00-\x1f]|^\.|[. ]$')
# Windows reserves these whatever suffix follows them.
_DEVICE_NAME = re.compile(r"^(con|conin\$|conout\$|prn|aux|nul|(com|lpt)[0-9¹²³])(?= *(\.|$))", re.IGNORECASE)


def class_folders(classes: Sequence[ClassPrompts], diagnostics: Diagnostics) -> dict[str, str]:
    """The folder's name for each label: the label itself, wherever every system allows it."""
    folders = {}
    labels_by_folder = defaultdict(list, {UNSURE: [UNSURE], UNKNOWN: [UNKNOWN]})
    for image_class in classes:
        short = image_class.label.encode("utf-8", "replace")[:_MAX_NAME_BYTES].decode("utf-8", "ignore")
        folders[image_class.label] = _DEVICE_NAME.sub(r"\1_", _UNFIT_FOR_A_NAME.sub("_", short))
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
        present = _PresentFiles(root)
        last_numbers: Counter[Path] = Counter()
        with observer.progress(title.text, len(predictions), "file") as advance:
            for prediction in predictions:
                advance(1)
                source = Path(str(prediction["path"]))
                if present.has_copy_of(source):
                    continue
                folder = _folder_for(prediction, folders)
                target = _free_name(root / folder / source.name, last_numbers)
                _copy(source, target)
                present.add(target)
                copied[folder] += 1
    already_there = len(predictions) - sum(copied.values())
    return Sorted(output_dir=str(root), copied=dict(sorted(copied.items())), already_there=already_there)


class _PresentFiles:
    """The contents under a folder. A file is read at most once, and only if another has its size."""

    def __init__(self, root: Path) -> None:
        self._unread: defaultdict[int, list[Path]] = defaultdict(list)
        self._checksums: defaultdict[int, set[str]] = defaultdict(set)
        tree = walk(root)
        for path in map(tree.path, tree.files):
            if path.is_file():
                self.add(path)

    def add(self, path: Path) -> None:
        self._unread[path.stat().st_size].append(path)

    def has_copy_of(self, path: Path) -> bool:
        size = path.stat().st_size
        checksums = self._checksums[size]
        checksums.update(map(sha256_of, self._unread.pop(size, [])))
        return bool(checksums) and sha256_of(path) in checksums


def _folder_for(prediction: Prediction, folders: dict[str, str]) -> str:
    best = prediction["top"][0]
    if prediction["unknown"]:
        return UNKNOWN
    if not prediction.get("accepted", best["score"] >= SURE_PROBABILITY):
        return UNSURE
    return folders[best["label"]]


def _free_name(wanted: Path, last_numbers: Counter[Path]) -> Path:
    """`wanted`, or that with a number. `last_numbers` spares many files of one name from trying each number again."""
    target = wanted
    while os.path.lexists(target):
        last_numbers[wanted] += 1
        target = wanted.with_name(f"{wanted.stem}-{last_numbers[wanted] + 1}{wanted.suffix}")
    return target


def _copy(source: Path, target: Path) -> None:
    """Copy through a draft, so that a kill leaves no half photo."""
    target.parent.mkdir(exist_ok=True)
    draft = target.parent.parent / _DRAFT
    try:
        shutil.copyfile(source, draft)
        retrying(flush_to_disk, draft)
        retrying(draft.replace, target)
    finally:
        draft.unlink(missing_ok=True)
