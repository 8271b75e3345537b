"""From the bytes of any image file, or from a PIL image, to an upright sRGB picture, or to the reason why not.

Pillow's settings are global, so even a brief change would reach the other threads of the program around us. Instead:

- `Image.open` applies MAX_IMAGE_PIXELS, which turns away a 200-megapixel phone photo, so we call the plugins
  ourselves and apply our own limit.
- The HEIF plugin is used without being registered.
- Where the host set LOAD_TRUNCATED_IMAGES, a file that ends early is noticed from the reads.
"""

from __future__ import annotations

import io
import re
import struct
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from PIL import ExifTags, Image, ImageFile, ImageSequence, ImageStat

from ernie_vil_ft.core.cancelling import raise_if_cancelled
from ernie_vil_ft.core.messages import Message, counted, message
from ernie_vil_ft.formats.image_settings import ImageSettings
from ernie_vil_ft.media.budget import DECODING
from ernie_vil_ft.media.color import UnreadableProfile, flattened, in_srgb
from ernie_vil_ft.media.kinds import kind_of_content
from ernie_vil_ft.media.preprocess import Pixels, center_crop
from ernie_vil_ft.media.unreadable import EMPTY_FILE, UnreadableMedia, too_many_pixels

MAX_PIXELS = 250_000_000
# Each row costs memory of its own, and so does each column of a resize.
MAX_SIDE = 1_000_000
# The decoded picture, and one converted copy of it.
_BYTES_A_PIXEL = 8
# These decoders keep more copies, and take this many times as much.
_COST_FACTORS = {"WEBP": 2, "AVIF": 2, "JPEG2000": 3}
# A strip that is more times as long as it is wide is resized with no quick reduction before.
_COSTLY_ASPECT = 10
# Larger pictures are shrunk before their colours are converted.
_HUGE_PIXELS = 50_000_000
_HUGE_SHRUNK_SIDE = 1024
# Pillow fills an animation's canvas as it opens the file, before we know its size.
_opening = threading.Lock()
_PNG_START = re.compile(rb"\x89PNG.{8}IHDR(.{8})", re.DOTALL)
_MIN_REDUCED_SIDE = 448
# Averaging blocks of pixels is quick, and does no harm while this much is left to a proper resize.
_REDUCING_GAP = 3
_ANIMATED_FORMATS = ("GIF", "PNG", "WEBP", "AVIF")
_MAX_FRAMES_TRIED = 100
_MAX_PIXELS_TRIED = 200_000_000
_BLANK_STDDEV = 4
_TRANSPOSES = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
# A Warning is raised where the host has turned warnings into errors.
_DECODER_ERRORS = (
    OSError, ValueError, SyntaxError, EOFError, RuntimeError, IndexError, TypeError, struct.error, Warning,
)  # fmt: skip
_UNREADABLE_EXIF = message("unreadable-exif", "its EXIF data is unreadable, so it was not rotated")
_UNREADABLE_PROFILE = message("unreadable-color-profile", "its colour profile is unreadable, so it was taken as sRGB")

TRUNCATED = message("image-truncated", "truncated: the file ends early")
# Pillow opens more, but EPS for one would run Ghostscript on the user's file.
_FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "AVIF", "JPEG2000", "PPM")
# What a plugin raises for a file that is not in its format.
_OTHER_FORMAT_ERRORS = (SyntaxError, IndexError, TypeError, struct.error)
# An item whose four-letter type is not ASCII. On such a file pi-heif 1.4 ends the process with a segmentation fault.
_HEIF_ITEM_OF_BAD_TYPE = re.compile(rb"infe\x02\0\0.{5}.{0,3}[\x80-\xff]", re.DOTALL)
_HTML_TAGS = (b"<html", b"<!doctype html", b"<head", b"<body")


@dataclass(frozen=True)
class Decoded:
    """An upright sRGB picture, and what is known of its file."""

    picture: Image.Image
    format: str
    # True when any reader would get this same picture from the file.
    is_plain: bool
    # Faults that did not stop the decoding, in words that can follow a file name.
    warnings: tuple[Message, ...] = ()


def decode(data: bytes, shorter_side: int | None = None) -> Decoded:
    """Decode a whole image file. With `shorter_side`, a larger one comes back shrunk to it.

    Raises UnreadableMedia.
    """
    with _opened(data, shorter_side) as (image, whole_size):
        size = _shrunk_size(whole_size, shorter_side)
        return _finish(image, _first_visible_frame(image), size, is_shrunk=size != whole_size)


def decode_for_model(data: bytes, model_side: int) -> Image.Image:
    """Decode an image file for a model that takes `model_side` pixels. Raises UnreadableMedia.

    A large JPEG is decoded at reduced size, but never below twice what the resize that follows needs.
    """
    with _decoded_for_model(data, model_side) as picture:
        return picture


def crop_for_model(data: bytes, settings: ImageSettings) -> Pixels:
    """The `center_crop` of `decode_for_model`. The whole picture is held only within the budget for decoding."""
    with _decoded_for_model(data, settings.shorter_side) as picture:
        return center_crop(picture, settings)


def picture_for_model(image: Image.Image, model_side: int) -> Image.Image:
    """Take a PIL image through the steps of `decode_for_model`. Raises UnreadableMedia.

    `image` is left as it was, and the result is never that same object. An animation gives its current frame.
    """
    _require_size(image.size, MAX_PIXELS)
    with _reasons_for_errors(), DECODING.holding(_BYTES_A_PIXEL * image.width * image.height):
        image.load()
        picture = _finish(image, image, _size_for_model(image.size, model_side)).picture
        if picture is image:
            return image.copy()
        return picture


def require_few_pixels(data: bytes, limit: int) -> None:
    """Raise UnreadableMedia if an image file's header shows more than `limit` pixels.

    A picture that takes twice the memory to decode may have half as many.
    """
    with _reasons_for_errors(), _opening:
        image = _open_within(data, limit)
        _require_size(image.size, limit // _cost_factor(image))


@contextmanager
def _decoded_for_model(data: bytes, model_side: int) -> Iterator[Image.Image]:
    enough = _enough_for(model_side)
    with _opened(data, enough) as (image, _):
        frame = _first_visible_frame(image)
        yield _finish(image, frame, _size_for_model(frame.size, model_side)).picture


@contextmanager
def _opened(data: bytes, enough_side: int | None) -> Iterator[tuple[Image.Image, tuple[int, int]]]:
    """Wait for the memory, and yield the loaded image with the size in its header."""
    with _reasons_for_errors():
        with _opening:
            image: ImageFile.ImageFile | None = _open_within(data, MAX_PIXELS)
            assert image is not None
            whole_size = image.size
            if enough_side:
                # JPEG can decode at a half, a quarter or an eighth of the size, for a fraction of the work.
                image.draft(None, (enough_side, enough_side))
            # But a progressive one is held whole.
            width, height = whole_size if image.info.get("progressive") else image.size
            needed = _BYTES_A_PIXEL * _cost_factor(image) * width * height
            if image.format == "GIF" or _is_animated(image):
                image = None  # Or its canvas would be held while it waits.
        with DECODING.holding(needed):
            if image is None:
                image = open_image(data)
            load_pixels(image)
            yield image, whole_size


def _open_within(data: bytes, limit: int) -> ImageFile.ImageFile:
    png_start = _PNG_START.match(data)
    if png_start:
        _require_size(struct.unpack(">II", png_start[1]), limit)  # Pillow would first fill an animation's canvas.
    image = open_image(data)
    _require_size(image.size, limit)
    return image


def _require_size(size: tuple[int, int], limit: int) -> None:
    width, height = size
    if not width * height:
        raise UnreadableMedia(message("image-without-pixels", "an image with no pixels"))
    if width * height > limit:
        raise too_many_pixels(width, height, limit)
    if max(size) > MAX_SIDE:
        reason = message(
            "side-too-long",
            "too long: {width}x{height} is over the limit of {limit:,} pixels a side",
            width=width,
            height=height,
            limit=MAX_SIDE,
        )
        raise UnreadableMedia(reason)


def _cost_factor(image: Image.Image) -> int:
    factor = _COST_FACTORS.get(image.format or "", 1)
    is_strip = max(image.size) > _COSTLY_ASPECT * min(image.size)
    if is_strip or _is_animated(image):
        return max(factor, 2)
    return factor


def _is_animated(image: Image.Image) -> bool:
    return image.format in _ANIMATED_FORMATS and getattr(image, "is_animated", False)


@contextmanager
def _reasons_for_errors() -> Iterator[None]:
    try:
        yield
    except Image.DecompressionBombError as error:
        # The GIF and WebP plugins apply Pillow's limit by themselves.
        reason = message("over-pillow-limit", "too large for Pillow's MAX_IMAGE_PIXELS: {cause}", cause=error)
        raise UnreadableMedia(reason) from None
    except MemoryError:
        raise UnreadableMedia(message("image-out-of-memory", "too large for this machine's memory")) from None
    except _DECODER_ERRORS as error:
        # Pillow has no error type of its own for this.
        if "truncated" in str(error).lower():
            raise UnreadableMedia(TRUNCATED) from error
        raise UnreadableMedia(message("image-damaged", "damaged: {cause}", cause=error)) from error


def _enough_for(model_side: int) -> int:
    return max(2 * model_side, _MIN_REDUCED_SIDE)


def _size_for_model(size: tuple[int, int], model_side: int) -> tuple[int, int]:
    if size[0] * size[1] <= _HUGE_PIXELS:
        return size
    return _shrunk_size(size, max(_enough_for(model_side), _HUGE_SHRUNK_SIDE))


def _shrunk_size(size: tuple[int, int], shorter_side: int | None) -> tuple[int, int]:
    if not shorter_side or min(size) <= shorter_side:
        return size
    scale = shorter_side / min(size)
    return round(size[0] * scale), round(size[1] * scale)


def _first_visible_frame(image: Image.Image) -> Image.Image:
    """A still image itself. Of an animation, the first frame that is not blank, since they often fade in.

    A few bytes make a blank frame of any size, so the search is bounded in pixels too.
    """
    if not _is_animated(image):
        return image
    canvas_pixels = image.width * image.height
    max_frames = min(_MAX_FRAMES_TRIED, max(1, _MAX_PIXELS_TRIED // canvas_pixels))
    for tried, frame in enumerate(ImageSequence.Iterator(image)):
        raise_if_cancelled()
        # A GIF's frame can enlarge the canvas, beyond the memory that was set aside.
        if tried == max_frames or frame.width * frame.height > canvas_pixels:
            reason = message(
                "animation-starts-blank",
                "an animation with nothing to see in its first {frames}",
                frames=counted(tried, "frame"),
            )
            raise UnreadableMedia(reason)
        picture = flattened(frame)
        if picture is frame:
            picture = frame.copy()
        if max(ImageStat.Stat(picture).stddev) > _BLANK_STDDEV:
            break
    return picture


def _finish(image: Image.Image, frame: Image.Image, size: tuple[int, int], is_shrunk: bool = False) -> Decoded:
    """Bring `frame` to `size`, to sRGB and upright, by the tags of `image`."""
    warnings = []
    picture = _flattened_to(frame, size)
    try:
        picture = in_srgb(picture, image.info.get("icc_profile"))
    except UnreadableProfile:
        warnings.append(_UNREADABLE_PROFILE)
        picture = in_srgb(picture, None)
    orientation = _orientation(image)
    if orientation is None:
        warnings.append(_UNREADABLE_EXIF)  # Viewers show such a file as it is stored, and so do we.
    elif orientation in _TRANSPOSES:
        picture = picture.transpose(_TRANSPOSES[orientation])
    is_plain = picture is image and not is_shrunk and not warnings and image.format in ("JPEG", "PNG")
    return Decoded(picture, image.format or "", is_plain, tuple(warnings))


def _flattened_to(frame: Image.Image, size: tuple[int, int]) -> Image.Image:
    if (frame.width >= frame.height) != (size[0] >= size[1]):
        size = (size[1], size[0])  # TIFF turns itself upright as it loads.
    if size == frame.size:
        return flattened(frame)
    factor = max(1, min(frame.size) // (min(size) * _REDUCING_GAP))
    box = (0, 0, frame.width / factor, frame.height / factor)
    return flattened(frame, factor).resize(size, Image.Resampling.BICUBIC, box=box)


def _orientation(image: Image.Image) -> int | None:
    """The EXIF orientation, or None if the EXIF data is unreadable.

    Not ImageOps.exif_transpose, which rewrites all the tags and fails on any that is mistyped.
    """
    try:
        tags = image.getexif()
        if not tags and _has_junk_exif(image):
            return None
        return int(tags.get(ExifTags.Base.Orientation, 1))
    except _DECODER_ERRORS:
        return None


def _has_junk_exif(image: Image.Image) -> bool:
    """For an image in which Pillow found no tag: whether its EXIF block is anything but an empty list of tags."""
    block = (image.info.get("exif") or b"").removeprefix(b"Exif\0\0")
    if not block:
        return False
    byte_order = {b"II*\0": "<", b"MM\0*": ">"}.get(block[:4])
    if byte_order is None:
        return True
    (offset,) = struct.unpack_from(byte_order + "I", block, 4)
    return block[offset : offset + 2] != b"\0\0"


class _WatchedBytes(io.BytesIO):
    """Notes whether anything tried to read past the end."""

    ran_out = False

    def read(self, size: int | None = -1) -> bytes:
        data = super().read(size)
        if size and not data:
            self.ran_out = True
        return data


def open_image(data: bytes) -> ImageFile.ImageFile:
    """Read a file's header, whatever its size in pixels. Raises UnreadableMedia if it is no image."""
    if not data:
        raise UnreadableMedia(EMPTY_FILE)
    for plugin in _plugins_for(data):
        try:
            return plugin(_WatchedBytes(data), "")
        except _OTHER_FORMAT_ERRORS:
            continue
    raise UnreadableMedia(_why_unidentified(data))


def load_pixels(image: ImageFile.ImageFile) -> None:
    """Decode an image from `open_image`. Raises UnreadableMedia or one of Pillow's errors if it is not whole."""
    if image.format == "TIFF":
        _allocate_tiff(image)
    file = image.fp
    if isinstance(file, _WatchedBytes):
        file.ran_out = False
    image.load()
    if ImageFile.LOAD_TRUNCATED_IMAGES and isinstance(file, _WatchedBytes) and file.ran_out:
        raise UnreadableMedia(TRUNCATED)


def _plugins_for(data: bytes) -> Iterator[Any]:
    Image.init()
    start = data[:16]
    is_iso_container = start[4:8] == b"ftyp"
    if is_iso_container and "AVIF" not in Image.OPEN:
        import pillow_avif  # noqa: F401  Before Pillow 11.3. Importing it registers it.
    for name in _FORMATS:
        if name in Image.OPEN:
            plugin, accepts = Image.OPEN[name]
            # A string in place of True says that this build lacks the codec.
            if accepts is None or accepts(start) is True:
                yield plugin
    if is_iso_container and not _HEIF_ITEM_OF_BAD_TYPE.search(data):
        from pi_heif import HeifImageFile

        yield HeifImageFile


def _allocate_tiff(image: Any) -> None:
    """From Pillow 11, the TIFF plugin applies MAX_IMAGE_PIXELS again if it has to allocate the pixels itself."""
    if hasattr(image, "_tile_size"):
        image.im = Image.new(image.mode, image._tile_size, None).im


def _why_unidentified(data: bytes) -> Message:
    kind = kind_of_content(data[:12])
    if kind == "image":
        return message("image-header-damaged", "damaged: the header is cut short or corrupt")
    if kind == "video":
        return message("video-named-as-image", "a video, under an image's name")
    start = data[:1024].lower()
    if any(tag in start for tag in _HTML_TAGS):
        return message("web-page-not-image", "a web page (HTML), not an image")
    return message("not-an-image", "not an image in a known format")
