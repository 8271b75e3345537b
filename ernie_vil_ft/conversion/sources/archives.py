"""Reads a source inside a .zip, by unpacking it to a temporary folder. No entry can leave that folder."""

from __future__ import annotations

import dataclasses
import os
import re
import shutil
import struct
import zipfile
import zlib
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, TypeVar

from ernie_vil_ft.conversion.records import Listing
from ernie_vil_ft.conversion.source import Source, warn_of_guessed_names
from ernie_vil_ft.core.errors import InputError, input_error
from ernie_vil_ft.core.messages import Text
from ernie_vil_ft.core.text import shortened, sized
from ernie_vil_ft.files.names import are_stray_letters, mix_alphabets, readable_names
from ernie_vil_ft.files.outputs import DISK_FULL
from ernie_vil_ft.files.walk import MAX_FOLDER_DEPTH, Parts, is_clutter, too_deep
from ernie_vil_ft.media.kinds import MEDIA_SUFFIXES

# Photos hardly compress, so only a small zip may unpack to many times its size.
MAX_RATIO = 100
MAX_BYTES_AT_ANY_RATIO = 64 << 20
MAX_ENTRIES = 2_000_000
_UTF8_FLAG = 0x800
_UNIX = 3
_UNICODE_PATH_FIELD = 0x7075
_LEAVES_FOLDER = re.compile(r"^[/\\]|^[A-Za-z]:|(^|[/\\])\.\.([/\\]|$)|\0")
Value = TypeVar("Value")


def zip_around(path: Path) -> Path | None:
    """The zip that `path` is, or that it leads into, as photos.zip/train.csv does."""
    for candidate in (path, *path.parents):
        if candidate.suffix.lower() == ".zip" and os.path.isfile(candidate):
            return candidate
    return None


def read_in_archive(archive: Path, source: Source, read: Callable[[Source], Listing]) -> Listing:
    """Unpack `archive`, and call `read` on the source there. All text for users names the zip, not the folder."""
    folder = source.workspace.temporary_folder() / "unpacked"
    diagnostics = source.diagnostics
    try:
        _unpack(archive, folder, source)
        path = folder / source.path.relative_to(archive)
        if source.path == archive:
            path = _without_wrappers(folder)
        settings = dataclasses.replace(source.settings, image_dir=_image_dir(source.image_dir, archive, folder, path))
        listing = read(dataclasses.replace(source, given=path, settings=settings, unpacked=(folder, archive)))
    except InputError as error:
        raise InputError(_renamed(error.problems, str(folder), str(archive))) from error
    finally:
        diagnostics.problems = _renamed(diagnostics.problems, str(folder), str(archive))
        diagnostics.warnings = _renamed(diagnostics.warnings, str(folder), str(archive))
    return _renamed(listing, str(folder), str(archive))


def unpacked_limit(archives: Iterable[Path]) -> int:
    """The most bytes that these archives may unpack to, together."""
    return max(MAX_BYTES_AT_ANY_RATIO, MAX_RATIO * sum(archive.stat().st_size for archive in archives))


def _without_wrappers(folder: Path) -> Path:
    """pets.zip usually holds one folder, pets/."""
    entries = [entry for entry in folder.iterdir() if not is_clutter(entry.name)]
    if len(entries) == 1 and entries[0].is_dir():
        return _without_wrappers(entries[0])
    return folder


def _image_dir(given: Path | None, archive: Path, folder: Path, source_path: Path) -> str | None:
    """--image-dir may be a folder on disk, a path into the zip, or the name of a folder in it."""
    if given is None:
        return None
    if given.is_relative_to(archive):
        return str(folder / given.relative_to(archive))
    return str(next(filter(Path.is_dir, [given, source_path / given, _without_wrappers(folder) / given]), given))


def _unpack(archive: Path, folder: Path, source: Source) -> None:
    folder.mkdir()
    try:
        with zipfile.ZipFile(archive) as opened:
            entries = opened.infolist()
            _require_within_limits(archive, entries, folder, source)
            for entry, parts in zip(entries, _entry_paths(archive, entries, source)):
                _extract(opened, entry, folder.joinpath(*parts), source)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError, OSError) as error:
        if isinstance(error, InputError) or getattr(error, "errno", None) in DISK_FULL:
            raise
        raise input_error(
            "unreadable-zip",
            "{path} cannot be unpacked: {cause}.",
            fix="if it is damaged, download it again. Otherwise unpack it yourself, and pass the folder.",
            path=archive,
            cause=shortened(str(error), 300),
        ) from error


def _require_within_limits(archive: Path, entries: Sequence[zipfile.ZipInfo], folder: Path, source: Source) -> None:
    """zipfile reads no more of an entry than it declares, so the declared sizes can be trusted."""
    size = sum(entry.file_size for entry in entries)
    limit = unpacked_limit([archive])
    if size > limit or len(entries) > MAX_ENTRIES:
        raise input_error(
            "zip-too-large",
            "{path} would unpack to {size} in {entries:,} files. The limit for it is {limit} and {most:,} files.",
            fix="if you trust it, unpack it yourself and pass the folder.",
            path=archive,
            size=sized(size),
            entries=len(entries),
            limit=sized(limit),
            most=MAX_ENTRIES,
        )
    free = shutil.disk_usage(folder).free
    if source.workspace.will_write and size > free:
        raise input_error(
            "no-room-to-unpack",
            "{path} would unpack to {size}, and the disk of {output} has {free} free.",
            fix="free some space, or pass a folder on another disk as -o.",
            path=archive,
            size=sized(size),
            output=source.workspace.folder.path,
            free=sized(free),
        )


def _entry_names(entries: Sequence[zipfile.ZipInfo], source: Source) -> list[str]:
    names = []
    unmarked = []
    for entry in entries:
        name = _marked_name(entry)
        if name is None:
            name = _name_bytes(entry).decode("utf-8", "surrogateescape")
            unmarked.append(name)
        names.append(name)
    encoding = source.settings.encoding
    # macOS leaves UTF-8 unmarked, and Chinese Windows GBK. Short names can be valid as both.
    is_from_windows = all(entry.create_system != _UNIX for entry in entries)
    is_gbk = are_stray_letters(unmarked) and (is_from_windows or mix_alphabets(unmarked))
    decoded = readable_names(unmarked, encoding or ("gb18030" if is_gbk else None))
    if not encoding:
        warn_of_guessed_names(decoded.values(), source.diagnostics)
    return [decoded.get(name, name) for name in names]


def _name_bytes(entry: zipfile.ZipInfo) -> bytes:
    """zipfile reads a name that is not marked as UTF-8 in the code page of DOS. This gets its bytes back."""
    return entry.orig_filename.encode("cp437")


def _marked_name(entry: zipfile.ZipInfo) -> str | None:
    """The name, if the zip says that it is Unicode: by a flag, or in the field that WinRAR and Info-ZIP add."""
    if entry.flag_bits & _UTF8_FLAG:
        return entry.orig_filename
    # The field starts with its version, and the checksum of the name that it was written for.
    start = struct.pack("<BL", 1, zlib.crc32(_name_bytes(entry)))
    extra = entry.extra
    while len(extra) >= 4:
        kind, size = struct.unpack_from("<HH", extra)
        content = extra[4 : 4 + size]
        if kind == _UNICODE_PATH_FIELD and content.startswith(start):
            return content[len(start) :].decode() or None
        extra = extra[4 + size :]
    return None


def _entry_paths(archive: Path, entries: Sequence[zipfile.ZipInfo], source: Source) -> list[Parts]:
    paths = []
    for name in _entry_names(entries, source):
        parts = tuple(part for part in re.split(r"[/\\]", name) if part not in ("", "."))
        if _LEAVES_FOLDER.search(name) or any(Path(part).drive for part in parts):
            raise input_error(
                "zip-entry-leaves-folder",
                '{path} has an entry that would be unpacked outside its folder: "{name}".',
                fix="make the zip again, from the folder that holds the images.",
                path=archive,
                name=shortened(name, 200),
            )
        if len(parts) > MAX_FOLDER_DEPTH + 1:
            raise too_deep(archive / name)
        paths.append(parts)
    return paths


def _extract(opened: zipfile.ZipFile, entry: zipfile.ZipInfo, target: Path, source: Source) -> None:
    """A link becomes a plain file, so that no later entry can be written through it."""
    if entry.orig_filename.endswith(("/", "\\")) and not entry.file_size:
        target.mkdir(parents=True, exist_ok=True)
        return
    target.parent.mkdir(parents=True, exist_ok=True)
    # "x", so that two entries which this system takes for one name are an error, and neither is lost.
    with target.open("xb") as file:
        if source.workspace.will_write or target.suffix.lower() not in MEDIA_SUFFIXES:
            with opened.open(entry) as content:
                shutil.copyfileobj(content, file)


def _renamed(value: Value, old: str, new: str) -> Value:
    """`value`, with one path replaced by another in all its text. A Path is left alone, to be opened."""
    renamed: Any = value
    if isinstance(value, Text):
        renamed = Text.of(value.replace(old, new), _renamed(value.translations, old, new))
    elif isinstance(value, str):
        renamed = value.replace(old, new)
    elif isinstance(value, dict):
        renamed = value.copy()
        for key, item in value.items():
            renamed[key] = _renamed(item, old, new)
    elif isinstance(value, (list, tuple)):
        # A named tuple is built by _make.
        build = getattr(value, "_make", type(value))
        renamed = build(_renamed(item, old, new) for item in value)
    elif dataclasses.is_dataclass(value) and not isinstance(value, type):
        renamed = dataclasses.replace(value, **_renamed(vars(value), old, new))
    return renamed
