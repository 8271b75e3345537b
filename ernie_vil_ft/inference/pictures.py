"""What callers may pass as pictures: paths, folders, the bytes of a file, open files, PIL images and arrays."""

from __future__ import annotations

import io
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, Callable, Union

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from ernie_vil_ft.core.errors import Diagnostics, input_error
from ernie_vil_ft.core.paths import PathLike, require_no_table
from ernie_vil_ft.files.walk import walk
from ernie_vil_ft.media.kinds import kind_of
from ernie_vil_ft.media.unreadable import MAX_FILE_BYTES

_CHANNEL_COUNTS = (1, 3, 4)


@dataclass(frozen=True)
class NamedPicture:
    """A picture that results call by `name`, as an upload is. A function fetches its bytes, or a clip's frames."""

    name: str
    media: Path | Callable[[], list[bytes]]


Picture = Union[PathLike, bytes, bytearray, memoryview, IO[bytes], Image.Image, NDArray[np.uint8], NamedPicture]
# What any picture is turned into.
PictureSource = Union[Path, bytes, Image.Image, NamedPicture]


def picture_sources(pictures: Picture | Iterable[Picture], diagnostics: Diagnostics) -> list[PictureSource]:
    """The source of one picture, or of each of several. Those of a wrong type become problems."""
    listed: list[Any] = [pictures]
    if _holds_several(pictures):
        require_no_table(pictures)
        listed = list(pictures)  # type: ignore[arg-type]
    sources = []
    for index, picture in enumerate(listed):
        with diagnostics.collecting():
            sources.append(picture_source(picture, index))
    return sources


def picture_source(picture: object, index: int = 0) -> PictureSource:
    """The source of one picture. Raises InputError for a wrong type, which names the picture by its `index`."""
    if isinstance(picture, (str, os.PathLike)):
        return Path(os.path.expanduser(os.fsdecode(picture)))
    if isinstance(picture, (bytes, bytearray, memoryview)):
        return bytes(picture)
    if isinstance(picture, (Image.Image, NamedPicture)):
        return picture
    if isinstance(picture, np.ndarray):
        return _from_array(picture, index)
    if hasattr(picture, "read"):
        return _read(picture, index)
    raise input_error(
        "picture-of-wrong-type",
        "The picture at index {index} is of type {type}.",
        fix="pass a path, the bytes of a file, a file opened with 'rb', a PIL image or a uint8 array.",
        index=index,
        type=type(picture).__name__,
    )


def _holds_several(pictures: object) -> bool:
    if isinstance(pictures, np.ndarray):
        is_array_of_paths = pictures.ndim == 1 and pictures.dtype.kind in "OU"
        return is_array_of_paths or pictures.ndim == 4
    if isinstance(pictures, (str, bytes, bytearray, memoryview, Mapping)) or hasattr(pictures, "read"):
        return False
    return isinstance(pictures, Iterable)


def _from_array(array: NDArray[Any], index: int) -> Image.Image:
    if array.dtype != np.uint8:
        raise input_error(
            "array-of-wrong-dtype",
            "The picture at index {index} is an array of {dtype}.",
            fix="pass uint8 values from 0 to 255, not normalized.",
            index=index,
            dtype=array.dtype,
        )
    is_grey = array.ndim == 2
    has_channels_last = array.ndim == 3 and array.shape[2] in _CHANNEL_COUNTS
    if not array.size or not (is_grey or has_channels_last):
        raise input_error(
            "array-of-wrong-shape",
            "The picture at index {index} is an array of shape {shape}.",
            fix="pass height x width x 3, in RGB order. Grey and RGBA arrays work too.",
            index=index,
            shape=array.shape,
        )
    if has_channels_last and array.shape[2] == 1:
        array = array[:, :, 0]
    return Image.fromarray(np.ascontiguousarray(array))


def _read(file: Any, index: int) -> bytes:
    """All of the file, as Pillow reads it: a caller has often looked at its start already."""
    try:
        if hasattr(file, "seekable") and file.seekable():
            file.seek(0)
        content = "" if isinstance(file, io.TextIOBase) else file.read(MAX_FILE_BYTES + 1)
    except (OSError, ValueError) as error:
        raise input_error(
            "file-object-unreadable",
            "The picture at index {index} is a file that cannot be read: {cause}.",
            fix="pass a file that is open for reading, with 'rb'.",
            index=index,
            cause=error,
        ) from error
    if isinstance(content, str):
        raise input_error(
            "file-object-in-text-mode",
            "The picture at index {index} is a file opened as text.",
            fix="open it with 'rb'.",
            index=index,
        )
    return bytes(content)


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
