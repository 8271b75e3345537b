"""The forms in which a dataset and a page keep a picture."""

from __future__ import annotations

import base64
import io
from typing import Any

from PIL import Image

from ernie_vil_ft.media.decode import Decoded, decode

THUMBNAIL_SIDE = 160
_MAX_JPEG_SIDE = 65_500
_LOSSLESS_FORMATS = ("PNG", "GIF", "BMP", "TIFF", "PPM")


def as_jpeg(picture: Image.Image) -> bytes:
    """A JPEG file of high quality, with no tags."""
    return _encoded(picture, "JPEG", quality=95, subsampling=0)


def stored_bytes(original: bytes, decoded: Decoded) -> bytes:
    """The file itself where nothing had to change. Otherwise upright sRGB with no tags, for every reader."""
    if decoded.is_plain:
        return original
    if decoded.format in _LOSSLESS_FORMATS or max(decoded.picture.size) > _MAX_JPEG_SIDE:
        return _encoded(decoded.picture, "PNG", compress_level=1)
    return as_jpeg(decoded.picture)


def thumbnail_jpeg(original: bytes, side: int) -> bytes:
    """A small JPEG of an image file, with no tags. Its shorter side is at most `side`, and its longer twice that."""
    picture = decode(original, side).picture
    picture.thumbnail((2 * side, 2 * side))
    return _encoded(picture, "JPEG", quality=80)


def thumbnail(original: bytes, side: int = THUMBNAIL_SIDE) -> str:
    """`thumbnail_jpeg` in base64, for a page."""
    return base64.b64encode(thumbnail_jpeg(original, side)).decode()


def _encoded(picture: Image.Image, file_format: str, **options: Any) -> bytes:
    buffer = io.BytesIO()
    picture.info.clear()
    picture.save(buffer, file_format, **options)
    return buffer.getvalue()
