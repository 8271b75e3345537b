"""Matches the image ids of annotations to files, or says why it cannot."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import zip_longest
from typing import Callable

from ernie_vil_ft.core.messages import Message, Text, message
from ernie_vil_ft.core.text import shortened
from ernie_vil_ft.files.names import folded
from ernie_vil_ft.files.walk import Parts
from ernie_vil_ft.media.kinds import MEDIA_SUFFIXES

Spelling = Callable[[str], str]
_PADDED_NUMBER = re.compile(r"^0*(\d+?)(\.0+)?(?=$|\.[a-z]\w*$)")
_EXAMPLES_SHOWN = 5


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
