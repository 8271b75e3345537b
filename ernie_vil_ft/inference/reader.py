"""Reads, decodes and encodes a user's pictures and clips, and lists those that cannot be read."""

from __future__ import annotations

import threading
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Callable, Optional, Union

import numpy as np
from PIL import Image

from ernie_vil_ft.core.cancelling import cancellable
from ernie_vil_ft.core.errors import Diagnostics, InputError, problem
from ernie_vil_ft.core.messages import Message, message
from ernie_vil_ft.core.vectors import Vectors
from ernie_vil_ft.formats.image_settings import ImageSettings
from ernie_vil_ft.formats.results.predictions import SkippedInput
from ernie_vil_ft.inference.encoding import Decodable, encode_items
from ernie_vil_ft.inference.model import LoadedModel
from ernie_vil_ft.inference.pictures import NamedPicture, PictureSource
from ernie_vil_ft.media.decode import crop_for_model, picture_for_model
from ernie_vil_ft.media.kinds import kind_of
from ernie_vil_ft.media.preprocess import Pixels, center_crop
from ernie_vil_ft.media.unreadable import read_file
from ernie_vil_ft.media.video import VideoDecoder
from ernie_vil_ft.settings.convert import ConvertSettings

# The function fetches a stored photo, or the frames of a stored clip.
Media = Union[Path, bytes, Image.Image, Callable[[], list[bytes]]]
# A picture from memory has no name.
NamedMedia = tuple[Optional[str], Media]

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
class MediaReader:
    """Encodes what can be read, and lists the rest in `skipped`. With `use_cache`, files go through the cache."""

    model: LoadedModel
    diagnostics: Diagnostics
    use_cache: bool = False
    skipped: list[SkippedInput] = field(default_factory=list)

    def embed(self, named: Sequence[NamedMedia], title: str) -> Iterator[tuple[list[int], Vectors]]:
        """Yield indices into `named` with their vectors, a chunk at a time."""
        encoder = self.model.encoder(self.diagnostics)
        observer = self.model.observer
        defaults = ConvertSettings()
        frame_side = max(defaults.image_size or 0, encoder.images.shorter_side)
        videos = VideoDecoder(self.model.description.frames, frame_side, defaults.video_timeout)
        flaws: dict[int, Message] = {}

        @cancellable
        def read(index: int) -> Decodable:
            _, media = named[index]
            if isinstance(media, Path) and kind_of(media) == "video":
                clip = videos.decode(media)
                if clip.damage:
                    flaws[index] = clip.damage
                return _from_files(clip.frames, encoder.images)
            return _read_picture(media, encoder.images)

        def skip(index: int, reason: Message) -> None:
            name, _ = named[index]
            self.skipped.append(SkippedInput(path=name, reason=reason.text))
            if name is None:
                self.skipped[-1]["index"] = index

        with videos, observer.progress(title, len(named), "file") as advance:
            yield from encode_items(encoder, range(len(named)), read, advance, observer, self.use_cache, skip)
        for index, flaw in sorted(flaws.items()):
            self.diagnostics.warning("input-flawed", "{path} is {flaw}.", path=named[index][0], flaw=flaw)
        self.diagnostics.add_warnings(encoder.warnings)
        self.diagnostics.report_warnings(observer.warn)

    def embed_all(self, named: Sequence[NamedMedia]) -> Vectors:
        """A vector for each input. None is skipped, since the rows would then not line up with the inputs."""
        vectors = np.empty((len(named), self.model.encoder(self.diagnostics).embed_dim), np.float32)
        for indices, chunk in self.embed(named, message("progress-encoding", "Encoding").text):
            vectors[indices] = chunk
        if self.skipped:
            raise nothing_read(self.skipped)
        return vectors


def _read_picture(media: Media, images: ImageSettings) -> Decodable:
    if isinstance(media, Image.Image):
        with _pil_lock:
            picture = picture_for_model(media, images.shorter_side)
        return Decodable(content=(), crops=lambda: [center_crop(picture, images)])
    if isinstance(media, bytes):
        return _from_files([media], images)
    if isinstance(media, Path):
        return _from_files([read_file(media)], images)
    return _from_files(media(), images)


def _from_files(frames: list[bytes], images: ImageSettings) -> Decodable:
    @cancellable
    def crops() -> list[Pixels]:
        return [crop_for_model(frame, images) for frame in frames]

    return Decodable(frames, crops)
