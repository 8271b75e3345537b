"""Decodes every record to disk. Splits can be chosen only once it is known which files are sound."""

from __future__ import annotations

import hashlib
import struct
import tempfile
from collections.abc import Sequence
from contextlib import closing
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from PIL import ExifTags, Image

from ernie_vil_ft.conversion.records import Fetch, Record, skipped_at
from ernie_vil_ft.conversion.workspace import Workspace
from ernie_vil_ft.core.messages import Message, message
from ernie_vil_ft.core.observer import Observer
from ernie_vil_ft.core.parallel import map_ahead
from ernie_vil_ft.data.look_alike import look_of
from ernie_vil_ft.files.reading import sha256_of
from ernie_vil_ft.formats.manifest import Skipped
from ernie_vil_ft.media.copies import signature_of
from ernie_vil_ft.media.decode import decode
from ernie_vil_ft.media.stored import stored_bytes
from ernie_vil_ft.media.unreadable import UnreadableMedia, open_regular_file, read_file
from ernie_vil_ft.media.video import VideoDecoder
from ernie_vil_ft.settings.convert import ConvertSettings
from ernie_vil_ft.system.hardware import available_cores

_HASH_DIGITS = 32
_THUMBNAIL_SIDE = 64


class Staged(NamedTuple):
    """A record whose file is sound. `pictures` has one entry for a photo, and one for each frame of a clip."""

    record: Record
    image_hash: str
    signature: bytes = b""
    look: bytes = b""
    # When the camera took it, in seconds, or 0 if it does not say.
    taken: float = 0
    group: str = ""
    pictures: tuple[Fetch, ...] = ()
    size: int = 0
    # Faults that did not stop the decoding.
    faults: tuple[Message, ...] = ()

    def with_split(self, split: str) -> Staged:
        """The same row in another split."""
        return self._replace(record=self.record._replace(split=split))


def stage_records(
    records: Sequence[Record], workspace: Workspace, settings: ConvertSettings, observer: Observer
) -> tuple[list[Staged], list[Skipped]]:
    """Decode each record in parallel. Returns those that are sound, in order, and the others with their reasons."""
    videos = VideoDecoder(settings.frames, settings.image_size, settings.video_timeout)

    def prepare(record: Record) -> tuple[Staged, list[bytes]] | Skipped:
        try:
            if record.is_video:
                return _prepare_clip(record, videos)
            return _prepare_photo(record, settings.image_size)
        except UnreadableMedia as error:
            return skipped_at(record.image_id, error.reason, record.place)

    staged = []
    skipped = []
    workers = available_cores() if settings.workers is None else settings.workers
    results = map_ahead(prepare, records, workers)
    title = message("progress-converting", "Converting").text
    # On the way out the decoders end first, so that Ctrl-C does not wait for a thread that waits for a long clip.
    with closing(results), videos, observer.progress(title, len(records), "file", is_main=True) as advance:
        for result in results:
            if isinstance(result, Skipped):
                skipped.append(result)
            else:
                row, pictures = result
                kept = tuple(map(workspace.keep, pictures))
                staged.append(row._replace(pictures=kept, size=sum(map(len, pictures))))
            advance(1)
    return staged, skipped


def survey_records(records: Sequence[Record]) -> tuple[list[Staged], list[Skipped]]:
    """As `stage_records`, for a dry run: it looks that each file is there.

    A hash of the id stands in for that of the content, so the splits get about their sizes, and other members.
    """
    staged = []
    skipped = []
    for record in records:
        row = Staged(record, _hash(record.image_id.encode("utf-8", "backslashreplace")))
        if isinstance(record.media, Path):
            try:
                with open_regular_file(record.media):
                    pass
            except UnreadableMedia as error:
                skipped.append(skipped_at(record.image_id, error.reason, record.place))
                continue
        staged.append(row)
    return staged, skipped


def _original_bytes(record: Record) -> bytes:
    return read_file(record.media) if isinstance(record.media, Path) else record.media()


def _hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:_HASH_DIGITS]


def _capture_time(picture: Image.Image) -> float:
    try:
        text = picture.getexif().get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal]
        return (datetime.strptime(text.strip("\0 "), "%Y:%m:%d %H:%M:%S") - datetime.min).total_seconds()
    except (KeyError, ValueError, TypeError, AttributeError, SyntaxError, OSError, struct.error):
        return 0  # It has none, or decoding has reported its metadata as unreadable.


def _prepare_photo(record: Record, shorter_side: int | None) -> tuple[Staged, list[bytes]]:
    original = _original_bytes(record)
    decoded = decode(original, shorter_side)
    row = Staged(
        record=record,
        image_hash=_hash(original),
        signature=signature_of([decoded.picture]),
        look=look_of([decoded.picture]),
        taken=_capture_time(decoded.picture),
        faults=decoded.warnings,
    )
    return row, [stored_bytes(original, decoded)]


def _prepare_clip(record: Record, videos: VideoDecoder) -> tuple[Staged, list[bytes]]:
    if not isinstance(record.media, Path):
        with tempfile.TemporaryDirectory() as scratch:
            path = Path(scratch) / "clip"
            path.write_bytes(record.media())
            return _prepare_clip(record._replace(media=path), videos)
    clip = videos.decode(record.media)
    thumbnails = [decode(frame, _THUMBNAIL_SIDE).picture for frame in clip.frames]
    row = Staged(
        record=record,
        image_hash=sha256_of(record.media)[:_HASH_DIGITS],
        signature=signature_of(thumbnails),
        look=look_of(thumbnails),
        faults=(clip.damage,) if clip.damage else (),
    )
    return row, clip.frames
