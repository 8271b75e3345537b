"""Reads, decodes and encodes a user's pictures and clips, and lists those that cannot be read."""

from __future__ import annotations

import threading
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Callable, Optional, Union

import numpy as np
from PIL import Image

from ernie_vil_ft.core.errors import Diagnostics, InputError, problem
from ernie_vil_ft.core.messages import Message
from ernie_vil_ft.core.observer import Observer, Silence
from ernie_vil_ft.core.parallel import evenly_spaced, map_ahead
from ernie_vil_ft.core.vectors import Vectors
from ernie_vil_ft.encoders.base import Encoder
from ernie_vil_ft.encoders.cache import VectorCache, picture_key
from ernie_vil_ft.formats.results.predictions import SkippedInput
from ernie_vil_ft.inference.handle import ModelHandle
from ernie_vil_ft.inference.int8 import CHECK_PICTURES
from ernie_vil_ft.inference.pictures import NamedPicture, PictureSource
from ernie_vil_ft.media.decode import decode_for_model, picture_for_model
from ernie_vil_ft.media.kinds import kind_of
from ernie_vil_ft.media.preprocess import Pixels, center_crop
from ernie_vil_ft.media.unreadable import UnreadableMedia, read_file
from ernie_vil_ft.media.video import VideoDecoder
from ernie_vil_ft.settings.convert import ConvertSettings
from ernie_vil_ft.system.hardware import available_cores

# The function fetches a stored photo, or the frames of a stored clip.
Media = Union[Path, bytes, Image.Image, Callable[[], list[bytes]]]
# A picture from memory has no name.
NamedMedia = tuple[Optional[str], Media]

_INPUTS_A_CHUNK = 480
_MAX_PROBLEMS_SHOWN = 20
# A PIL image reads its file at first use, and the same one may be passed twice.
_pil_lock = threading.Lock()


def with_names(sources: Iterable[PictureSource]) -> list[NamedMedia]:
    """Each source with its path, or with None if it is in memory."""
    named: list[NamedMedia] = []
    for source in sources:
        if isinstance(source, NamedPicture):
            named.append((source.name, source.media))
        elif isinstance(source, Path):
            named.append((str(source), source))
        else:
            named.append((None, source))
    return named


def nothing_read(skipped: Sequence[SkippedInput]) -> InputError:
    """The error for inputs that had to be read, and could not be."""
    problems = []
    for entry in skipped[:_MAX_PROBLEMS_SHOWN]:
        if entry["path"] is None:
            fault = problem(
                "picture-unreadable",
                "The picture at index {index}: {reason}.",
                fix="pass a whole image. A video is passed by its path.",
                index=entry["index"],
                reason=entry["reason"],
            )
        else:
            fault = problem(
                "input-unreadable",
                "{path}: {reason}.",
                fix="pass a whole image or video.",
                path=entry["path"],
                reason=entry["reason"],
            )
        problems.append(fault)
    return InputError(problems)


@dataclass
class _Prepared:
    """One input, with its cached `vector`, its `crops` to encode, or the `failure` for which it has neither."""

    vector: Vectors | None = None
    crops: list[Pixels] = field(default_factory=list)
    failure: Message | None = None
    key: bytes = b""
    warning: Message | None = None


@dataclass
class MediaReader:
    """Encodes what can be read, and lists the rest in `skipped`. With `use_cache`, files go through the cache."""

    encoder: Encoder
    frames: int
    diagnostics: Diagnostics
    observer: Observer
    use_cache: bool = False
    skipped: list[SkippedInput] = field(default_factory=list)

    @classmethod
    def of(
        cls, model: ModelHandle, named: Sequence[NamedMedia], diagnostics: Diagnostics, use_cache: bool = False
    ) -> MediaReader:
        """A reader for `model`, at the precision that was asked of it. An int8 tower is checked on some of `named`."""
        reader = cls(model.load(diagnostics), model.frames, diagnostics, model.observer, use_cache)
        reader.encoder = model.at_precision(lambda: reader._sample_crops(named), diagnostics)
        return reader

    def embed(self, named: Sequence[NamedMedia], title: str) -> Iterator[tuple[list[int], Vectors]]:
        """Yield indices into `named` with their vectors, a chunk at a time."""
        cache = VectorCache.of(self.encoder, self.observer.warn, self.use_cache)
        with cache, closing(self._readable(named, title, cache)) as readable:
            while True:
                indices, vectors = self._embed_chunk(islice(readable, _INPUTS_A_CHUNK), cache)
                if not indices:
                    return
                yield indices, vectors

    def _sample_crops(self, named: Sequence[NamedMedia]) -> list[Pixels]:
        # With a reader of its own, since these inputs will be read and reported again.
        quiet = MediaReader(self.encoder, self.frames, Diagnostics(), Silence())
        no_cache = VectorCache(None, self.observer.warn)
        spread_first = [*evenly_spaced(named, CHECK_PICTURES), *named]
        with closing(quiet._readable(spread_first, "", no_cache)) as readable:
            return [prepared.crops[0] for _, prepared in islice(readable, min(CHECK_PICTURES, len(named)))]

    def _embed_chunk(self, chunk: Iterable[tuple[int, _Prepared]], cache: VectorCache) -> tuple[list[int], Vectors]:
        vectors = np.empty((_INPUTS_A_CHUNK, self.encoder.embed_dim), np.float32)
        indices = []
        new_rows = []
        new_keys = []

        def uncached_crops() -> Iterator[list[Pixels]]:
            for row, (index, prepared) in enumerate(chunk):
                indices.append(index)
                if prepared.vector is None:
                    new_rows.append(row)
                    new_keys.append(prepared.key)
                    yield prepared.crops
                else:
                    vectors[row] = prepared.vector

        encoded = self.encoder.embed_media(uncached_crops())
        vectors[new_rows] = encoded
        has_key = [bool(key) for key in new_keys]
        cache.put([key for key in new_keys if key], encoded[has_key])
        return indices, vectors[: len(indices)]

    def _readable(
        self, named: Sequence[NamedMedia], title: str, cache: VectorCache
    ) -> Generator[tuple[int, _Prepared], None, None]:
        defaults = ConvertSettings()
        frame_side = max(defaults.image_size or 0, self.encoder.images.shorter_side)
        videos = VideoDecoder(self.frames, frame_side, defaults.video_timeout)

        def prepare(media: Media) -> _Prepared:
            try:
                return self._prepare(media, videos, cache)
            except UnreadableMedia as error:
                return _Prepared(failure=error.reason)

        workers = available_cores() if len(named) > 1 else 0
        results = map_ahead(prepare, (media for _, media in named), workers)
        with closing(results), videos, self.observer.progress(title, len(named), "file") as advance:
            for index, prepared in enumerate(results):
                advance(1)
                name, _ = named[index]
                if prepared.failure:
                    self._skip(name, index, prepared.failure)
                    continue
                if prepared.warning:
                    self.diagnostics.warning("input-flawed", "{path} is {flaw}.", path=name, flaw=prepared.warning)
                    self.diagnostics.report_warnings(self.observer.warn)
                yield index, prepared

    def _prepare(self, media: Media, videos: VideoDecoder, cache: VectorCache) -> _Prepared:
        images = self.encoder.images
        prepared = _Prepared()
        if isinstance(media, Image.Image):
            with _pil_lock:
                picture = picture_for_model(media, images.shorter_side)
            prepared.crops.append(center_crop(picture, images))
            return prepared

        if isinstance(media, bytes):
            stored = [media]
        elif not isinstance(media, Path):
            stored = media()
        elif kind_of(media) == "video":
            clip = videos.decode(media)
            stored = clip.frames
            prepared.warning = clip.damage
        else:
            stored = [read_file(media)]

        if cache.is_on:
            prepared.key = picture_key(stored)
            prepared.vector = cache.get(prepared.key)
        if prepared.vector is None:
            for frame in stored:
                prepared.crops.append(center_crop(decode_for_model(frame, images.shorter_side), images))
        return prepared

    def _skip(self, name: str | None, index: int, reason: Message) -> None:
        entry = SkippedInput(path=name, reason=reason.text)
        if name is None:
            entry["index"] = index
        self.skipped.append(entry)
