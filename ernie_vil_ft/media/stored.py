"""The form in which a data set keeps a picture."""

from __future__ import annotations

import io

from PIL import Image

from ernie_vil_ft.media.decode import Decoded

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
