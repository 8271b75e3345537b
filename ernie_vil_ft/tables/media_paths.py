"""From a path as a table spells it to the file."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from ernie_vil_ft.core.messages import Message, message, some
from ernie_vil_ft.files.names import folded, readable_name, readable_names
from ernie_vil_ft.files.walk import is_clutter
from ernie_vil_ft.tables.cells import BadRow
from ernie_vil_ft.tables.id_matching import media_stem

_USUAL_FOLDERS = ("images", "image", "imgs", "img", "photos", "videos", "video", "图片", "视频")
_URL = re.compile(r"(https?|ftp|s3|gs|oss|bos|data):(//|image/)", re.IGNORECASE)
_MAX_PATH_CHARACTERS = 4096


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
