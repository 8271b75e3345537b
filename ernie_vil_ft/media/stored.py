"""The forms in which a data set and a page keep a picture."""

from __future__ import annotations

import base64
import io

from PIL import Image

from ernie_vil_ft.media.decode import Decoded, decode

THUMBNAIL_SIDE = 160
_LOSSLESS_FORMATS = ("PNG", "GIF", "BMP", "TIFF", "PPM")


def as_jpeg(picture: Image.Image) -> bytes:
    buffer = io.BytesIO()
    picture.info.clear()
    picture.save(buffer, "JPEG", quality=95, subsampling=0)
    return buffer.getvalue()


def stored_bytes(original: bytes, decoded: Decoded) -> bytes:
    """The file itself where nothing had to change. Otherwise upright RGB with no tags, for every reader."""
    if decoded.is_plain:
        return original
    picture = decoded.picture
    if decoded.format not in _LOSSLESS_FORMATS and max(picture.size) <= 65_500:  # JPEG's own limit
        return as_jpeg(picture)
    buffer = io.BytesIO()
    picture.info.clear()
    picture.save(buffer, "PNG", compress_level=1)
    return buffer.getvalue()


def thumbnail(original: bytes) -> str:
    """A small JPEG, in base64."""
    picture, buffer = decode(original, THUMBNAIL_SIDE).picture, io.BytesIO()
    picture.thumbnail((3 * THUMBNAIL_SIDE // 2, 3 * THUMBNAIL_SIDE // 2))
    picture.info.clear()
    picture.save(buffer, "JPEG", quality=80)
    return base64.b64encode(buffer.getvalue()).decode()
