"""A source that is being read: what every reader needs to know, and the commands that would read it another way."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ernie_vil_ft.conversion.workspace import Workspace
from ernie_vil_ft.core.errors import Diagnostics
from ernie_vil_ft.core.messages import Message, message, some
from ernie_vil_ft.core.text import shell_command
from ernie_vil_ft.files.walk import Parts, Tree, walk
from ernie_vil_ft.media.kinds import kind_of, suffix_name
from ernie_vil_ft.settings.convert import ConvertSettings
from ernie_vil_ft.tables.columns import first_split
from ernie_vil_ft.tables.in_memory import PathOrTables, TablesInMemory, path_shown


@dataclass(frozen=True)
class Contents:
    """The files of a folder. `media` has each image and video, and whether it is a video."""

    tree: Tree
    media: dict[Parts, bool]

    @property
    def other_files(self) -> list[Parts]:
        """The files that are neither images nor videos."""
        return [parts for parts in self.tree.files if parts not in self.media]

    def folder_splits(self) -> dict[Parts, str | None]:
        """The split that its folders give each picture. One folder called train, beside others, may hold trains."""
        splits = {parts: first_split(self.tree.readable(parts[:-1])) for parts in self.media}
        if all(splits.values()) or len(set(splits.values()) - {None}) > 1:
            return splits
        return dict.fromkeys(splits)

    def other_suffixes(self) -> Counter[str]:
        """How many of the other files have each suffix."""
        return Counter(suffix_name(Path(parts[-1])) for parts in self.other_files)


@dataclass(frozen=True)
class Source:
    """The folder, file or tables that were `given`. `flags` are the user's settings, to repeat in a fix."""

    given: PathOrTables
    settings: ConvertSettings
    flags: Mapping[str, Any]
    workspace: Workspace
    diagnostics: Diagnostics
    # Only training needs several pictures of a class, and some of every class.
    is_for_training: bool = True
    # How the user's command starts, up to the source.
    program: Sequence[object] = ("ernie-ft", "convert")
    # For a source inside a zip: the folder that it was unpacked to, and the zip's own path.
    unpacked: tuple[Path, Path] | None = None
    _contents: dict[Path, Contents] = field(default_factory=dict)

    @property
    def path(self) -> Path:
        """Where it is, or for tables in memory, what they are called."""
        return path_shown(self.given)

    @property
    def image_dir(self) -> Path | None:
        """The folder that --image-dir names."""
        return Path(self.settings.image_dir) if self.settings.image_dir else None

    @property
    def is_forced(self) -> bool:
        """Whether the user has said what the source is, so that its classes are not doubted."""
        return self.settings.kind != "auto" or bool(self.settings.label_column)

    def contents(self, folder: Path) -> Contents:
        """List a folder, once, and report what cannot be listed."""
        if folder not in self._contents:
            tree = walk(folder, exclude=self.workspace.folder.path, encoding=self.settings.encoding)
            self._report_faults(tree)
            kinds = {parts: kind_of(tree.path(parts)) for parts in tree.files}
            media = {parts: kind == "video" for parts, kind in kinds.items() if kind}
            self._contents[folder] = Contents(tree, media)
        return self._contents[folder]

    def command(self, path: Path | None = None, /, **changes: Any) -> str:
        """The user's command with another source, or with settings changed. None takes a setting out."""
        if isinstance(self.given, TablesInMemory):
            return _keywords(changes)
        words: list[object] = [*self.program, self._as_typed(path or self.path)]
        for name, value in {**self.flags, **changes}.items():
            flag = "-o" if name == "output" else "--" + name.replace("_", "-")
            if value is True:
                words.append(flag)
            elif isinstance(value, (list, tuple)):
                for item in value:
                    words += [flag, item]
            elif value is not None and value is not False:
                words += [flag, self._as_typed(value)]
        return shell_command(*words)

    def _as_typed(self, value: object) -> object:
        if self.unpacked and isinstance(value, Path) and value.is_relative_to(self.unpacked[0]):
            folder, archive = self.unpacked
            return archive / value.relative_to(folder)
        return value

    def _report_faults(self, tree: Tree) -> None:
        for parts, reason in tree.unreadable.items():
            self.diagnostics.error(
                "unreadable-source-folder",
                "{path}: {reason}.",
                fix="give yourself access to it, or move it away.",
                path=tree.path(parts),
                reason=reason,
            )
        if tree.loops:
            self.diagnostics.warning(
                "links-not-followed",
                "These links lead back to a folder above them, and were not followed: {links}. You can delete them.",
                links=some(map(tree.name, tree.loops)),
            )
        if not self.settings.encoding:
            warn_of_guessed_names(tree.decoded_names.values(), self.diagnostics)


def _keywords(changes: Mapping[str, Any]) -> str:
    """What to change in a call from Python. No command can name a table in memory."""
    return ", ".join(f"{name}={str(value) if isinstance(value, Path) else value!r}" for name, value in changes.items())


def warn_of_guessed_names(names: Iterable[str], diagnostics: Diagnostics) -> None:
    """Show how file names that are not UTF-8 were read, if there are any."""
    shown = some(names)
    if shown:
        diagnostics.warning(
            "guessed-name-encoding",
            "Some file names are not UTF-8, and were read as GB18030 (GBK) where they could be: {names}. "
            "If they are garbled, name the right encoding, as in --encoding big5.",
            names=shown,
        )


def choose_from(readings: Iterable[Message]) -> Message:
    """A fix that lists each possible meaning of a source with its command."""
    lines = some(readings, limit=30, separator="\n  ")
    return message("choose-a-reading", "choose the line that fits.\n  {readings}", readings=lines)


def otherwise_annotate() -> Message:
    """The last line for `choose_from`, where the source may have no classes at all."""
    return message(
        "otherwise-annotate",
        "If it has no classes yet, give each class a folder, as in images/cat/1.jpg, "
        "or list the files in a metadata.csv that starts with the line image,label or image,caption.",
    )


def is_same_file(path: Path, other: str | None) -> bool:
    """Whether `other`, the value of a flag, names `path`."""
    return other is not None and os.path.realpath(path) == os.path.realpath(other)
