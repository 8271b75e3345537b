"""Thumbnails of what an index holds, and of nothing else: a file that has changed since gets none."""

from __future__ import annotations

import base64
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

from ernie_vil_ft.core.errors import InputError
from ernie_vil_ft.core.messages import message
from ernie_vil_ft.data.split import Sample
from ernie_vil_ft.data.upstream_gallery import stored_images
from ernie_vil_ft.formats.index_file import Entry
from ernie_vil_ft.index.digests import digest_of, with_digest
from ernie_vil_ft.media.stored import THUMBNAIL_SIDE, thumbnail_jpeg
from ernie_vil_ft.media.unreadable import UnreadableMedia, read_file
from ernie_vil_ft.media.video import VideoDecoder
from ernie_vil_ft.settings.convert import ConvertSettings

_ARROW_FILES_KEPT_OPEN = 16
_CHANGED = message("changed-since-indexed", "changed since it was indexed")


class Previews:
    """Makes JPEG thumbnails whose shorter side is at most `side`. Safe to call from several threads."""

    def __init__(self, side: int) -> None:
        self._side = side
        self._videos = VideoDecoder(1, side, ConvertSettings().video_timeout)
        self._samples_in = lru_cache(_ARROW_FILES_KEPT_OPEN)(_samples_by_id)

    def __enter__(self) -> Previews:
        return self

    def __exit__(self, *error: object) -> None:
        self._videos.__exit__(*error)

    def thumbnail(self, entry: Entry) -> bytes:
        """The thumbnail of an image or a video. Raises UnreadableMedia."""
        return thumbnail_jpeg(self._original(entry), self._side)

    def _original(self, entry: Entry) -> bytes:
        if entry.is_in_arrow:
            return self._stored_original(entry)
        if with_digest(entry, earlier=entry).digest != entry.digest:
            raise UnreadableMedia(_CHANGED)
        if entry.kind == "video":
            return self._videos.decode(Path(entry.path)).frames[0]
        return read_file(Path(entry.path))

    def _stored_original(self, entry: Entry) -> bytes:
        try:
            samples = self._samples_in(entry.path)
        except InputError as error:
            raise UnreadableMedia(_CHANGED) from error
        for sample in samples.get(entry.id, []):
            frames = sample.stored_frames()
            if digest_of(b"".join(frames)) == entry.digest:
                return frames[0]
        raise UnreadableMedia(_CHANGED)


def _samples_by_id(path: str) -> dict[str, list[Sample]]:
    samples: dict[str, list[Sample]] = {}
    for sample in stored_images(Path(path)):
        samples.setdefault(sample.image_id, []).append(sample)
    return samples


def page_previews(entries: Sequence[Entry]) -> list[dict[str, str]]:
    """For a static page: each picture's `thumbnail` in base64, or the `fault` for which it has none."""
    found = []
    with Previews(THUMBNAIL_SIDE) as previews:
        for entry in entries:
            preview = {}
            try:
                if not entry.is_text:
                    preview["thumbnail"] = base64.b64encode(previews.thumbnail(entry)).decode()
            except UnreadableMedia as error:
                preview["fault"] = error.reason.text
            found.append(preview)
    return found
