"""Finds the files that a user's paths stand for."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path

from ernie_vil_ft.core.errors import Diagnostics
from ernie_vil_ft.files.walk import walk
from ernie_vil_ft.inference.pictures import PictureSource
from ernie_vil_ft.media.kinds import kind_of


def find_inputs(paths: Sequence[Path], diagnostics: Diagnostics) -> list[Path]:
    """The files to read. A named file is always tried. In a folder, only what looks like an image or a video is."""
    if not paths:
        diagnostics.error("no-inputs", "No path was given.", fix="name an image, a video or a folder of them.")
    files = []
    for path in map(Path.expanduser, paths):
        if path.is_dir():
            files += _media_files_in(path, diagnostics)
        elif os.path.lexists(path):
            files.append(path)
        else:
            diagnostics.error(
                "input-not-found",
                "{path} does not exist (looked for {absolute}).",
                fix="check the path.",
                path=path,
                absolute=path.absolute(),
            )
    return files


def expand_folders(sources: Sequence[PictureSource], diagnostics: Diagnostics) -> list[PictureSource]:
    """`sources`, with each folder replaced by its images and videos."""
    if not sources and not diagnostics.problems:
        return list(find_inputs([], diagnostics))
    expanded: list[PictureSource] = []
    for source in sources:
        if isinstance(source, Path):
            expanded += find_inputs([source], diagnostics)
        else:
            expanded.append(source)
    return expanded


def check_top(top: int, diagnostics: Diagnostics) -> None:
    """Add a problem unless `top` is a count of results."""
    if not hasattr(top, "__index__"):
        diagnostics.error("top-not-an-integer", "--top {top!r} is not an integer.", fix="use 1 or more.", top=top)
    elif top < 1:
        diagnostics.error("top-below-one", "--top {top} would show nothing.", fix="use 1 or more.", top=top)


def _media_files_in(folder: Path, diagnostics: Diagnostics) -> list[Path]:
    tree = walk(folder)
    for parts, reason in tree.unreadable.items():
        diagnostics.warning("input-folder-unreadable", "{path}: {reason}.", path=tree.path(parts), reason=reason)
    files = [path for path in map(tree.path, tree.files) if kind_of(path)]
    if not files:
        diagnostics.error(
            "folder-without-media",
            "{path} holds no images or videos.",
            fix="name an image, a video or a folder of them.",
            path=folder,
        )
    return files
