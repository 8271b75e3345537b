"""Finds the files that annotations name: where they say, or else by searching the image folder."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from itertools import chain
from pathlib import Path
from urllib.parse import unquote

from ernie_vil_ft.conversion.records import Listing
from ernie_vil_ft.conversion.source import Contents, Source
from ernie_vil_ft.core.errors import input_error
from ernie_vil_ft.core.messages import message, some
from ernie_vil_ft.files.names import folded
from ernie_vil_ft.formats.manifest import SPLITS
from ernie_vil_ft.tables.cells import BadRow
from ernie_vil_ft.tables.columns import split_in_name
from ernie_vil_ft.tables.media_paths import IdIndex, MediaPaths, path_parts, require_path

_FROM_ELSEWHERE = re.compile(r"[/\\~]|\.\.|[A-Za-z]:[/\\]|file:")
# Label Studio puts a random prefix before the name of each upload.
_UPLOAD_PREFIX = re.compile(r"(?<=/)[0-9a-f]{8}-(?=[^/]+$)")
_DROPPED_FROM_UPLOADS = re.compile(r"[^-\w.]")


class FolderSearch:
    """Finds a file anywhere under --image-dir or the source: by name, by stem, or by the ending of its path."""

    def __init__(self, source: Source, folder: Path) -> None:
        self._source = source
        self._root = source.image_dir or folder
        self.source_folder = folder

    @cached_property
    def _contents(self) -> Contents:
        return self._source.contents(self._root)

    @cached_property
    def _files(self) -> list[tuple[str, ...]]:
        return list(self._contents.media)

    @cached_property
    def _index(self) -> IdIndex:
        names = [self._contents.tree.readable(parts) for parts in self._files]
        return IdIndex(names, Path(os.path.abspath(self._root)).parts)

    @cached_property
    def _by_upload_name(self) -> dict[str, list[int]]:
        positions = defaultdict(list)
        for position, parts in enumerate(self._files):
            positions[_as_uploaded(self._contents.tree.name(parts[-1:]))].append(position)
        return positions

    @cached_property
    def _folder_names(self) -> set[str]:
        folders = set(chain.from_iterable(parts[:-1] for parts in self._files))
        return {folded(self._contents.tree.name((name,))) for name in folders}

    @cached_property
    def _folder_splits(self) -> set[str | None]:
        return set(map(split_in_name, self._folder_names))

    def find(self, written: str, split: str | None) -> tuple[str, Path] | None:
        """The id and the path of the one file that fits. `split` is the one that the annotations are named after."""
        found = self._candidates(written)
        if split and split in self._folder_splits and len(path_parts(written)) == 1:
            # test/7.jpg is not the 7.jpg of train.csv.
            found = [position for position in found if self._split_of(position) in (None, split)]
        tree = self._contents.tree
        if len(found) > 1:
            names = some((tree.name(self._files[position]) for position in found[:4]), limit=3)
            raise BadRow(message("path-fits-several", "fits several files: {files}", files=names))
        if not found:
            return None
        parts = self._files[found[0]]
        return tree.name(parts), tree.path(parts)

    def fits(self, written: str, split: str | None) -> bool:
        """Whether one file fits, or one in each of several splits, between which --image-dir can choose."""
        splits = list(map(self._split_of, self._candidates(written)[: len(SPLITS) + 1]))
        if len(splits) > 1 and None not in splits and len(set(splits)) == len(splits):
            return True
        return self.find(written, split) is not None

    def _split_of(self, position: int) -> str | None:
        return next(filter(None, map(split_in_name, self._files[position][:-1])), None)

    def _candidates(self, written: str) -> list[int]:
        if not _FROM_ELSEWHERE.match(written):
            return self._index.candidates(written)
        unquoted = unquote(written)
        for spelling in dict.fromkeys([written, unquoted]):
            if found := self._by_longest_ending(path_parts(spelling)):
                return found
        name = "".join(path_parts(_UPLOAD_PREFIX.sub("", unquoted))[-1:])
        if "/upload/" in unquoted or _UPLOAD_PREFIX.search(unquoted):
            return self._by_upload_name.get(_as_uploaded(name), [])
        return []

    def _by_longest_ending(self, parts: list[str]) -> list[int]:
        for start in range(len(parts)):
            if found := self._index.candidates("/".join(parts[start:])):
                return found
            # If cat/ is here and cat/1.jpg is not, then dog/1.jpg is another picture.
            if start == len(parts) - 2 and folded(parts[start]) in self._folder_names:
                break
        return []


def _as_uploaded(name: str) -> str:
    """Label Studio stores "IMG 1 (1).png" as IMG_1_1.png."""
    return _DROPPED_FROM_UPLOADS.sub("", folded(name).strip().replace(" ", "_"))


class MediaFinder:
    """Finds the files of one column of paths or ids.

    It searches only if most of `examples` are not where they say. Otherwise the odd missing file is missing, and a
    namesake in another folder is another picture.
    """

    def __init__(self, annotations: Path, examples: Sequence[str], search: FolderSearch, source: Source) -> None:
        self._paths = MediaPaths(annotations.parent, source.image_dir, search.source_folder)
        self._search = search
        self._annotations = annotations
        self._split = split_in_name(annotations.stem) or split_in_name(annotations.parent.name)
        self._found: dict[str, tuple[str, Path]] = {}
        self._written: dict[Path, str] = {}
        self._searches = 2 * sum(map(self._is_in_place, examples)) < len(examples)

    def find(self, written: str) -> tuple[str, Path]:
        """The image id and the file. A file that is nowhere is reported when it is read."""
        if written not in self._found:
            self._found[written] = self._look_for(written)
        return self._found[written]

    def _look_for(self, written: str) -> tuple[str, Path]:
        require_path(written)
        found = None
        if self._searches and not self._paths.existing(written):
            found = self._search.find(written, self._split)
        found = found or self._paths.find(written)
        if self._searches:
            self._require_one_spelling(written, found[1])
        return found

    def finds(self, written: str) -> bool:
        """Whether `written` names a file of the source."""
        try:
            require_path(written)
            return bool(self._paths.existing(written) or self._search.fits(written, self._split))
        except BadRow:
            return False

    def advise(self, listing: Listing) -> None:
        """If the listing has files that are missing, add to it where they were looked for."""
        files = (record for record in listing.records if isinstance(record.media, Path))
        missing = [record.image_id for record in files if not os.path.lexists(str(record.media))]
        if missing:
            listing.advice = self._paths.advice(missing)
        elif any(getattr(entry.reason, "code", "") == "path-fits-several" for entry in listing.skipped):
            listing.advice = message("narrow-image-dir", "Name the one folder that holds them with --image-dir.")

    def _is_in_place(self, written: str) -> bool:
        try:
            require_path(written)
        except BadRow:
            return True  # A search would not help.
        return self._paths.existing(written) is not None

    def _require_one_spelling(self, written: str, path: Path) -> None:
        first = self._written.setdefault(path, written)
        if first == written:
            return
        folders = [list(map(folded, path_parts(spelling)[:-1])) for spelling in (first, written)]
        shorter, longer = sorted(folders, key=len)
        if longer[len(longer) - len(shorter) :] != shorter:
            raise input_error(
                "paths-share-a-file",
                '{annotations}: both "{first}" and "{second}" would be the file {path}.',
                fix="add the file that is missing, or write each path as it is on this machine.",
                annotations=self._annotations,
                first=first,
                second=written,
                path=path,
            )
