"""From an image id or a path, as annotations spell it, to the file, or to the reason why there is none."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import zip_longest
from pathlib import Path, PurePosixPath
from typing import Callable

from ernie_vil_ft.core.messages import Message, Text, message, some
from ernie_vil_ft.core.text import shortened
from ernie_vil_ft.files.names import folded, readable_name, readable_names
from ernie_vil_ft.files.walk import Parts, is_clutter
from ernie_vil_ft.media.kinds import MEDIA_SUFFIXES
from ernie_vil_ft.tables.cells import BadRow

Spelling = Callable[[str], str]
_PADDED_NUMBER = re.compile(r"^0*(\d+?)(\.0+)?(?=$|\.[a-z]\w*$)")
_EXAMPLES_SHOWN = 5

_USUAL_FOLDERS = ("images", "image", "imgs", "img", "photos", "videos", "video", "图片", "视频")
_URL = re.compile(r"(https?|ftp|s3|gs|oss|bos|data):(//|image/)", re.IGNORECASE)
_MAX_PATH_CHARACTERS = 4096


def media_stem(name: str) -> str:
    """A name without its suffix, if that is the suffix of an image or a video."""
    stem, dot, suffix = name.rpartition(".")
    if dot and f".{suffix.lower()}" in MEDIA_SUFFIXES:
        return stem
    return name


def path_parts(written: str) -> list[str]:
    """The names in a path of any system."""
    return [part for part in re.split(r"[/\\]", written) if part not in ("", ".", "..")]


def _as_number(name: str) -> str:
    """0001, 1 and 1.0 are one number, and 001.jpg is 1.jpg."""
    return _PADDED_NUMBER.sub(r"\1", folded(name))


# From strict to lax. The first way of spelling names that finds anything decides.
_SPELLINGS: tuple[Spelling, ...] = (str, folded, _as_number)


class IdIndex:
    """Finds files by id. `files` are paths under the image folder, and `above` the folders that lead to it."""

    def __init__(self, files: Sequence[Parts], above: Parts = ()) -> None:
        self._files = files
        self._above = above
        self._indexes: dict[tuple[Spelling, bool], dict[Parts, list[int]]] = {}

    def candidates(self, image_id: str) -> list[int]:
        """The positions of the files that the id fits: as a name, a stem or a path."""
        *folders, name = path_parts(image_id) or [""]
        for spelling in _SPELLINGS:
            key = tuple(map(spelling, [*folders[-1:], name]))
            named = self._index(spelling, with_folder=bool(folders)).get(key, [])
            if named and not folders:
                return named
            fitting = [position for position in named if self._lies_in(position, folders, spelling)]
            if fitting:
                whole_paths = [position for position in fitting if len(self._files[position]) == len(folders) + 1]
                return whole_paths or fitting
        return []

    def _index(self, spelling: Spelling, with_folder: bool) -> dict[Parts, list[int]]:
        """Files by name and by stem. With the folder's name in the key, a 1.jpg in every folder is no slower."""
        if (spelling, with_folder) not in self._indexes:
            index = defaultdict(list)
            for position, parts in enumerate(self._files):
                folder = (*self._above, *parts)[-2:-1] if with_folder else ()
                for name in {spelling(parts[-1]), spelling(media_stem(parts[-1]))}:
                    index[(*map(spelling, folder), name)].append(position)
            self._indexes[spelling, with_folder] = index
        return self._indexes[spelling, with_folder]

    def _lies_in(self, position: int, folders: list[str], spelling: Spelling) -> bool:
        """The id's folders end the file's, or the file's end the id's: it may be a path from another machine."""
        own = list(map(spelling, self._files[position][:-1]))
        wanted = list(map(spelling, folders))
        whole = [*map(spelling, self._above), *own]
        if whole[-len(wanted) :] == wanted:
            return True
        return bool(own) and wanted[-len(own) :] == own


def likely_reason(ids: Sequence[str], files: Sequence[Parts]) -> Message:
    """Some ids beside some file names, and a guess at what keeps them apart."""
    if not files:
        return message("no-images-for-ids", "There are no images there: pass their folder as --image-dir.")
    return message(
        "ids-beside-files",
        "{examples}\nLikely reason: {reason}.",
        examples=Text.rendered(lambda: _side_by_side(ids, files)),
        reason=_difference(ids, files),
    )


def _side_by_side(ids: Sequence[str], files: Sequence[Parts]) -> str:
    left = [str(message("heading-ids", "ids")), *map(shortened, ids[:_EXAMPLES_SHOWN])]
    right = [str(message("heading-files", "files")), *map("/".join, files[:_EXAMPLES_SHOWN])]
    width = max(map(len, left)) + 4
    rows = [f"  {image_id:{width}}{file}".rstrip() for image_id, file in zip_longest(left, right, fillvalue="")]
    return "\n".join(rows)


def _difference(ids: Sequence[str], files: Sequence[Parts]) -> Message:
    names = [folded(re.split(r"[/\\]", image_id)[-1]) for image_id in ids[:50]]
    stems = {folded(media_stem(parts[-1])) for parts in files}
    if any(media_stem(name) in stems for name in names):
        return message(
            "ids-other-suffix", "the names agree, but the ids have another extension or folder than the files"
        )
    numbers = set(map(int, re.findall(r"\d{1,18}", " ".join(stems))))
    if any(name.isdecimal() and int(name[:18]) in numbers for name in names):
        return message(
            "ids-bare-numbers", "the ids are bare numbers, and the file names have a prefix or suffix around the number"
        )
    for stem in sorted(stems)[:2000]:
        if len(stem) > 2 and any(stem in name or name in stem for name in names):
            return message("ids-other-prefix", "the ids and the file names differ by a prefix or suffix")
    if all(name.isdecimal() for name in names):
        return message("ids-row-numbers", "the ids are row numbers, and the files have names")
    return message("ids-other-images", "the annotations are for other images, or --image-dir is the wrong folder")


def require_path(written: str) -> None:
    """Raise BadRow unless `written` could name a local file."""
    if _URL.match(written):
        raise BadRow(message("url-for-path", "a URL; download the files and list their paths"))
    if "\0" in written or len(written) > _MAX_PATH_CHARACTERS:
        raise BadRow(message("not-a-path", "not a path"))


class MediaPaths:
    """Looks under --image-dir, then beside the table, then in a folder such as images/ beside it.

    A path may have either slash and any letter case, and may lack its suffix.
    """

    def __init__(self, table_folder: Path, image_dir: Path | None, source_folder: Path) -> None:
        self._bases = list(dict.fromkeys(filter(None, [image_dir, table_folder, source_folder])))
        self._id_roots = [os.path.abspath(root) for root in (image_dir, source_folder) if root]
        self._listings: dict[Path, dict[str, list[str]]] = {}
        self._decoded_names: dict[str, str] = {}
        self._folders_beside = []
        if not image_dir:
            usual = [name for name in _names_in(table_folder) if name.lower() in _USUAL_FOLDERS]
            self._folders_beside = [table_folder / name for name in usual]

    def find(self, written: str) -> tuple[str, Path]:
        """The image id and the file. A file that is nowhere is reported when it is read."""
        require_path(written)
        found = self.existing(written)
        if found:
            return self.id_of(found), found
        relative = written.replace("\\", "/")
        return readable_name(PurePosixPath(relative).as_posix()), self._bases[0] / relative

    def existing(self, written: str) -> Path | None:
        """The file at this path, if there is one."""
        for base in self._bases + self._folders_beside:
            found = self._under(base, written)
            if found and not os.path.isdir(found):
                return found
        return None

    def id_of(self, path: Path) -> str:
        """The path under --image-dir or the source, or else the absolute path."""
        absolute = Path(os.path.abspath(path))
        root = next(filter(absolute.is_relative_to, self._id_roots), None)
        names = (absolute.relative_to(root) if root else absolute).as_posix().split("/")
        return readable_name("/".join(self._decoded_names.get(name, name) for name in names))

    def advice(self, missing: Sequence[str]) -> Message:
        """Where the missing files were looked for, and a folder nearby that has them."""
        for parent in dict.fromkeys([*self._bases, self._bases[-1].absolute().parent]):
            below = [parent / name for name in _names_in(parent) if not is_clutter(name)]
            for folder in [parent, *filter(os.path.isdir, below)]:
                if all(os.path.exists(folder / name) for name in missing[:3]):
                    return message(
                        "images-found-elsewhere",
                        "Relative paths were looked for under {bases}. "
                        "They are under {folder}: pass it as --image-dir.",
                        bases=some(self._bases),
                        folder=folder,
                    )
        return message(
            "images-not-found",
            "Relative paths were looked for under {bases}. If they are elsewhere, name that folder with --image-dir.",
            bases=some(self._bases),
        )

    def _under(self, base: Path, written: str) -> Path | None:
        relative = written.replace("\\", "/")
        for spelling in (written, relative):
            if os.path.lexists(base / spelling):
                return base / spelling
        path = base
        for part in PurePosixPath(relative).parts:
            if os.path.lexists(path / part):
                path = path / part
                continue
            alike = self._listing(path).get(folded(part), [])
            if len(alike) != 1:
                return None
            path = path / alike[0]
        return path

    def _listing(self, folder: Path) -> dict[str, list[str]]:
        """The names in a folder, by their folded name and stem."""
        if folder not in self._listings:
            listing: dict[str, list[str]] = {}
            names = _names_in(folder)
            self._decoded_names.update(readable_names(names))
            for name in names:
                text = self._decoded_names.get(name, name)
                for key in {folded(text), folded(media_stem(text))}:
                    listing.setdefault(key, []).append(name)
            self._listings[folder] = listing
        return self._listings[folder]


def _names_in(folder: Path) -> list[str]:
    if not os.path.isdir(folder) or not os.access(folder, os.R_OK):
        return []
    return sorted(os.listdir(folder))
