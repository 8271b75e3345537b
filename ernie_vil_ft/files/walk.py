"""Lists the files under a folder, in a fixed order, with system clutter set apart."""

from __future__ import annotations

import os
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path

from ernie_vil_ft.core.errors import InputError, input_error
from ernie_vil_ft.core.messages import Message, message
from ernie_vil_ft.core.text import shortened
from ernie_vil_ft.files.names import readable_names

MAX_FOLDER_DEPTH = 64
_CLUTTER = {
    "__macosx",
    "__pycache__",
    "@eadir",
    "thumbs.db",
    "desktop.ini",
    "$recycle.bin",
    "#recycle",
    "system volume information",
}
Parts = tuple[str, ...]


def is_clutter(name: str) -> bool:
    """Whether a file or folder is hidden, or belongs to the system."""
    return name.startswith((".", "~$")) or name.lower() in _CLUTTER


@dataclass
class Tree:
    """The contents of a folder. Paths are tuples of names below `root`."""

    root: Path
    files: list[Parts] = field(default_factory=list)
    folders: list[Parts] = field(default_factory=list)
    clutter_files: int = 0
    unreadable: dict[Parts, Message] = field(default_factory=dict)
    # Links that lead back to a folder above them.
    loops: list[Parts] = field(default_factory=list)
    holds_excluded: bool = False
    # The text of each name that is not UTF-8.
    decoded_names: dict[str, str] = field(default_factory=dict)

    def path(self, parts: Parts) -> Path:
        """The path to open."""
        return self.root.joinpath(*parts)

    def readable(self, parts: Parts) -> Parts:
        """The names as valid Unicode."""
        if not self.decoded_names:
            return parts
        return tuple(self.decoded_names.get(part, part) for part in parts)

    def name(self, parts: Parts) -> str:
        """The relative path, to show or to store."""
        return "/".join(self.readable(parts))


def walk(root: Path, exclude: Path | None = None, encoding: str | None = None) -> Tree:
    """List `root`, following links. `exclude` is an output folder, and `encoding` that of names that are not UTF-8."""
    tree = Tree(root)
    real_root = Path(os.path.realpath(root))
    above = frozenset(map(str, [real_root, *real_root.parents]))
    _visit(tree, (), above, excluded=os.path.realpath(exclude) if exclude else None)
    tree.folders.sort()
    names = {parts[-1] for parts in chain(tree.files, tree.folders)}
    tree.decoded_names = readable_names(sorted(names), encoding)
    return tree


def too_deep(path: object) -> InputError:
    """The error for folders that are nested past MAX_FOLDER_DEPTH."""
    return input_error(
        "folders-too-deep",
        "{path} is nested more than {limit} folders deep, which is the limit.",
        fix="move the files higher up, or move that folder away.",
        path=shortened(str(path), 200),
        limit=MAX_FOLDER_DEPTH,
    )


def _visit(tree: Tree, parts: Parts, above: frozenset[str], excluded: str | None) -> bool:
    """Add a folder's contents to `tree`. Returns False for one that exists only to hold the excluded folder."""
    if len(parts) > MAX_FOLDER_DEPTH:
        raise too_deep(tree.path(parts))
    try:
        with os.scandir(tree.path(parts)) as found:
            entries = sorted(found, key=lambda entry: entry.name)
    except OSError as error:
        tree.unreadable[parts] = message("folder-not-listed", "folder cannot be read: {cause}", cause=error.strerror)
        return True
    leading_to_excluded = 0
    for entry in entries:
        below = (*parts, entry.name)
        is_folder = os.path.isdir(entry.path) if entry.is_symlink() else entry.is_dir()
        if is_clutter(entry.name):
            tree.clutter_files += _count_files(entry.path) if is_folder else 1
            continue
        if not is_folder:
            tree.files.append(below)
            continue
        real = os.path.realpath(entry.path)
        if real in above:
            tree.loops.append(below)
        elif real != excluded and _visit(tree, below, above | {real}, excluded):
            tree.folders.append(below)
        else:
            tree.holds_excluded = True
            leading_to_excluded += 1
    return not entries or leading_to_excluded < len(entries)


def _count_files(folder: str) -> int:
    count = 0
    for path, subfolders, files in os.walk(folder):
        count += len(files)
        if path.count(os.sep) - folder.count(os.sep) >= MAX_FOLDER_DEPTH:
            subfolders.clear()
    return count
