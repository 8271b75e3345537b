"""Reads a cell of images or videos: paths, bytes, PIL images, or the {"bytes", "path"} of `datasets`."""

from __future__ import annotations

import io
from pathlib import Path
from typing import Any

from PIL import Image

from ernie_vil_ft.core.messages import message
from ernie_vil_ft.core.text import shortened
from ernie_vil_ft.tables.cells import BadRow, cell_text, listed, unpacked
from ernie_vil_ft.tables.table import TableRow

_PNG_MODES = ("1", "L", "LA", "P", "RGB", "RGBA", "I;16")


def media_in(row: TableRow, column: str | None) -> list[Any]:
    """The images or videos in a row's cell."""
    if not column:
        return []
    return list(filter(_is_filled, listed(unpacked(row.cells.get(column)))))


def is_embedded(media: Any) -> bool:
    """Whether the cell holds the picture itself, and not its path."""
    return isinstance(media.get("bytes") if isinstance(media, dict) else media, (bytes, Image.Image))


def embedded_bytes(media: Any) -> bytes:
    """An embedded picture as a file. Raises BadRow."""
    if isinstance(media, dict):
        media = media["bytes"]
    if isinstance(media, bytes):
        return media
    try:
        return _file_of(media)
    except (OSError, ValueError) as error:
        raise BadRow(message("pil-image-unreadable", "the PIL image cannot be read: {cause}", cause=error)) from error


def written_path(media: Any) -> str:
    """The path or id of a picture that is not embedded. Raises BadRow."""
    return cell_text(media.get("path") if isinstance(media, dict) else media)


def shown_name(media: Any) -> str:
    """What to call a picture in a report. Empty if it has no name."""
    name = media.get("path") if isinstance(media, dict) else media
    if isinstance(name, Image.Image):
        name = getattr(name, "filename", None)
    if name is None or isinstance(name, bytes):
        return ""
    return shortened(str(name).strip().replace("\\", "/"), 300)


def embedded_id(media: Any, row: TableRow) -> str:
    """The name of an embedded picture, or else the id of its row. Empty if it has neither."""
    ids = (cell_text(row.cells[key]) for key in ("image_id", "file_name", "id") if key in row.cells)
    return shown_name(media) or next(ids, "")


def _is_filled(media: Any) -> bool:
    if isinstance(media, dict):
        return bool(media.get("bytes") or media.get("path"))
    if is_embedded(media):
        return True
    is_nan = media != media  # How pandas writes an empty cell.
    return media is not None and not is_nan and bool(str(media).strip())


def _file_of(image: Image.Image) -> bytes:
    """Its own file, if Pillow has not loaded it and so nothing has changed it. Otherwise a lossless one."""
    name = getattr(image, "filename", "")
    if name and getattr(image, "tile", None) and not image.tell() and Path(name).is_file():
        return Path(name).read_bytes()
    buffer = io.BytesIO()
    tags = {"exif": image.getexif(), "icc_profile": image.info.get("icc_profile")}
    if image.mode in _PNG_MODES:
        image.save(buffer, "PNG", compress_level=1, **tags)
    else:
        image.save(buffer, "TIFF", **tags)
    return buffer.getvalue()
