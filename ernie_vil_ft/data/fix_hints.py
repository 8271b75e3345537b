"""The exact convert command that fixes a missing or empty dataset."""

from __future__ import annotations

import os
from itertools import islice
from pathlib import Path

from ernie_vil_ft.core.messages import Message, message
from ernie_vil_ft.core.text import shell_command
from ernie_vil_ft.files.walk import is_clutter
from ernie_vil_ft.formats.manifest import split_called
from ernie_vil_ft.media.kinds import MEDIA_SUFFIXES
from ernie_vil_ft.settings.defaults import DEFAULT_DATASET

# The search runs inside the quick checks, so it only glances at each folder.
_GLANCE = 40


def convert_command(source: Path, output: Path, *flags: str) -> Message:
    """The command that converts `source` into `output`, quoted for the user's shell."""
    words = ["ernie-ft", "convert", _as_typed(source)]
    if os.path.abspath(output) != os.path.abspath(DEFAULT_DATASET):
        words += ["-o", _as_typed(output)]
    return message("run-convert", "{command}", command=shell_command(*words, *flags))


def convert_nearby_photos(output: Path) -> Message:
    """The command for the class folders nearest to `output`, looking where upstream's example and our docs put them."""
    root = output
    if output.name == "arrow":
        root = output.parent
    candidates = [root, *_subfolders(root), Path("images"), root.parent / "images", *_subfolders(Path())]
    for candidate in candidates:
        if candidate == output or not holds_class_folders(candidate):
            continue
        if any(candidate.glob("*_texts.jsonl")):
            # Annotations there would win over the folders, and theirs are the ids that failed.
            return convert_command(candidate, output, "--kind", "classes")
        return convert_command(candidate, output)
    if (root / "train_texts.jsonl").is_file():
        return convert_command(root, output)
    return message(
        "convert-your-folder",
        "{command}\n(./images stands for the folder that holds your class folders.)",
        command=convert_command(Path("images"), output),
    )


def holds_class_folders(folder: Path) -> bool:
    """Whether two subfolders of `folder`, or of its training split, hold images."""
    others = []
    for subfolder in _subfolders(folder):
        split = split_called(subfolder.name)
        if split == "train" and _two_hold_images(_subfolders(subfolder)):
            return True
        if split is None:
            others.append(subfolder)
    return _two_hold_images(others)


def _as_typed(path: Path) -> str:
    if path.is_absolute() or not path.parts or path.parts[0] == "..":
        return str(path)
    return f"./{path.as_posix()}"


def _two_hold_images(folders: list[Path]) -> bool:
    first_two = list(islice(filter(_holds_images, folders), 2))
    return len(first_two) == 2


def _entries(folder: Path) -> list[Path]:
    try:
        with os.scandir(folder) as found:
            return sorted(folder / entry.name for entry in islice(found, _GLANCE) if not is_clutter(entry.name))
    except OSError:
        return []  # A folder that cannot be listed is no suggestion.


def _subfolders(folder: Path) -> list[Path]:
    return [path for path in _entries(folder) if os.path.isdir(path)]


def _holds_images(folder: Path) -> bool:
    return any(path.suffix.lower() in MEDIA_SUFFIXES for path in _entries(folder))
