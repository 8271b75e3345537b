"""From the bytes of any image file to an upright RGB picture, or to the reason why not."""

from __future__ import annotations

import io
import struct
import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

IMAGE_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".apng", ".gif", ".bmp", ".dib", ".webp", ".tif", ".tiff"}
    | {".avif", ".heic", ".heif", ".hif", ".jp2", ".ppm", ".pgm", ".pbm", ".pnm"}
)
MAX_PIXELS = 250_000_000
MAX_FILE_BYTES = 1 << 30
# Pillow opens more, but EPS for one would run Ghostscript on the user's file.
_FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "AVIF", "HEIF", "JPEG2000", "PPM")
_SIGNATURES = (b"\xff\xd8\xff", b"\x89PNG\r\n", b"GIF87a", b"GIF89a")
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_DECODER_ERRORS = (OSError, ValueError, SyntaxError, EOFError, RuntimeError, IndexError, TypeError, struct.error)

# Pillow refuses twice its limit, which by default would turn away a 200-megapixel phone photo.
if Image.MAX_IMAGE_PIXELS is not None:
    Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS)
# Both are about files that are then kept whole, or skipped with a reason of ours.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)
warnings.filterwarnings("ignore", category=UserWarning, module=r"PIL\.(TiffImagePlugin|JpegImagePlugin)")


class UnreadableMedia(Exception):
    """The message is the reason, in words that can follow a file name."""


@dataclass(frozen=True)
class Decoded:
    picture: Image.Image
    format: str
    # True when any reader would get this same picture from the file.
    is_plain: bool


def read_file(path: Path) -> bytes:
    try:
        if not path.is_file():
            path.stat()
            raise UnreadableMedia("not a regular file")
        if (size := path.stat().st_size) > MAX_FILE_BYTES:
            raise UnreadableMedia(f"too large: {size / 2**30:.1f} GiB, and the limit is 1 GiB")
        return path.read_bytes()
    except FileNotFoundError:
        raise UnreadableMedia("a broken link" if path.is_symlink() else "not found") from None
    except OSError as error:
        raise UnreadableMedia(f"cannot be read: {error.strerror}") from error


def looks_like_image(path: Path) -> bool:
    """By suffix, or else by first bytes: downloads often have no suffix or a mangled one."""
    if path.suffix.lower() in IMAGE_SUFFIXES:
        return True
    try:
        if not path.is_file():
            return False
        with path.open("rb") as file:
            start = file.read(12)
    except OSError:
        return True  # It may be one, and trying to decode it reports why it cannot be read.
    return start.startswith(_SIGNATURES) or start[8:] in (b"WEBP", b"ftypheic", b"ftypavif")


def decode(data: bytes, shorter_side: int | None = None) -> Decoded:
    """Decode the whole image. With `shorter_side`, a larger one comes back shrunk to it."""
    if not data:
        raise UnreadableMedia("empty file (0 bytes)")
    Image.init()
    try:
        image = Image.open(io.BytesIO(data), formats=[name for name in _FORMATS if name in Image.OPEN])
        return _decode_opened(image, shorter_side)
    except UnidentifiedImageError:
        raise UnreadableMedia(_why_unidentified(data)) from None
    except Image.DecompressionBombError:
        raise UnreadableMedia(f"too large: over the limit of {MAX_PIXELS // 10**6} megapixels") from None
    except MemoryError:
        raise UnreadableMedia("too large for this machine's memory") from None
    except _DECODER_ERRORS as error:
        is_cut = "truncated" in str(error).lower()
        raise UnreadableMedia("truncated: the file ends early" if is_cut else f"damaged: {error}") from error


def _why_unidentified(data: bytes) -> str:
    if data.startswith(_SIGNATURES):
        return "damaged: the header is cut short or corrupt"
    if any(tag in data[:1024].lower() for tag in (b"<html", b"<!doctype html", b"<head", b"<body")):
        return "a web page (HTML), not an image"
    return "not an image in a known format"


def _decode_opened(image: Image.Image, shorter_side: int | None) -> Decoded:
    width, height = image.size
    if width * height > MAX_PIXELS:
        raise UnreadableMedia(f"too large: {width}x{height} is over the limit of {MAX_PIXELS // 10**6} megapixels")
    scale = min(1.0, shorter_side / min(width, height)) if shorter_side else 1.0
    size = (round(width * scale), round(height * scale))
    if scale < 1:
        # JPEG can decode at a half, a quarter or an eighth of the size, for a fraction of the work.
        image.draft(None, size)
    image.load()
    turn = _TURNS.get(_orientation(image))
    picture = _as_rgb(image)
    is_plain = picture is image and scale == 1 and turn is None and image.format in ("JPEG", "PNG")
    if scale < 1:
        # TIFF turns itself upright as it loads.
        fitted = size if (picture.width >= picture.height) == (width >= height) else size[::-1]
        picture = picture.resize(fitted, Image.Resampling.BICUBIC, reducing_gap=3.0)
    return Decoded(picture if turn is None else picture.transpose(turn), image.format or "", is_plain)


def _orientation(image: Image.Image) -> int:
    """Not ImageOps.exif_transpose, which rewrites all the tags and fails on any that is mistyped."""
    try:
        return int(image.getexif().get(ExifTags.Base.Orientation, 1))
    except _DECODER_ERRORS:
        return 1  # Viewers show such a file as it is stored, and so do we.


def _as_rgb(image: Image.Image) -> Image.Image:
    if image.mode == "F" or image.mode.startswith("I"):
        return _deep_grey_as_bytes(image).convert("RGB")
    if image.has_transparency_data:
        # Dropping the alpha would show whatever colour hides under it, usually black.
        layer = image.convert("RGBA")
        page = Image.new("RGB", image.size, "white")
        page.paste(layer, mask=layer)
        return page
    return image if image.mode == "RGB" else image.convert("RGB")


def _deep_grey_as_bytes(image: Image.Image) -> Image.Image:
    """Pillow's own conversion clips 16-bit and float values at 255 and does not scale them."""
    values = np.nan_to_num(np.asarray(image, dtype=np.float32), posinf=0, neginf=0)
    black, peak = min(float(values.min()), 0.0), float(values.max())
    # Files do not say their range, so take the smallest usual one that holds the values.
    white = next((usual for usual in (1, 255, 1023, 4095, 16383, 65535) if peak <= usual * 1.01), peak)
    return Image.fromarray(((values - black) * (255 / (white - black))).round().clip(0, 255).astype(np.uint8))
