"""Turns what clients send into the model's inputs. A file's name is only ever a label, and never a path to open."""

from __future__ import annotations

import base64
import shutil
import string
import tempfile
from contextlib import ExitStack
from pathlib import Path
from types import TracebackType
from typing import Callable

from fastapi import UploadFile

from ernie_vil_ft.core.errors import InputError, input_error
from ernie_vil_ft.inference.pictures import NamedPicture
from ernie_vil_ft.media.budget import Budget
from ernie_vil_ft.media.decode import require_few_pixels
from ernie_vil_ft.media.kinds import is_video_name, kind_of_content
from ernie_vil_ft.media.unreadable import UnreadableMedia
from ernie_vil_ft.server.limits import Limits, Rejection

_SIGNATURE_BYTES = 12
_TOO_LARGE = ("too-many-pixels", "side-too-long", "over-pillow-limit")
# Each has decoder processes of its own, which take memory also while they wait.
_REQUESTS_WITH_CLIPS = Budget(2)


class Uploads:
    """The pictures of one request, for the length of a `with` block.

    A picture of too many pixels is skipped like any unreadable one. If the request then fails, its status is 413.
    """

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._temporary = ExitStack()
        self._has_too_many_pixels = False
        self._has_clips = False

    def __enter__(self) -> Uploads:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        self._temporary.close()
        if isinstance(error, InputError) and self._has_too_many_pixels:
            raise Rejection(413, error.problems) from error

    def from_file(self, upload: UploadFile) -> NamedPicture:
        """An uploaded image or video."""
        name = upload.filename or ""
        content_kind = kind_of_content(upload.file.read(_SIGNATURE_BYTES))
        upload.file.seek(0)
        if not is_video_name(name, otherwise=content_kind == "video"):
            return self._image(name, upload.file.read)
        if not self._has_clips:
            self._temporary.enter_context(_REQUESTS_WITH_CLIPS.holding(1))
            self._has_clips = True
        # The decoder is another process, and needs a file. It tells the container by content, and follows no links.
        path = Path(self._temporary.enter_context(tempfile.TemporaryDirectory()), "upload.mp4")
        with path.open("wb") as file:
            shutil.copyfileobj(upload.file, file)
        return NamedPicture(name, path)

    def from_data_uri(self, uri: str, index: int) -> NamedPicture:
        """The image in a `data:` URI."""
        header, _, encoded = uri.partition(",")
        name = f"input[{index}]"
        if not (header.lower().startswith("data:") and header.lower().endswith(";base64")):
            raise input_error(
                "not-a-data-uri",
                "{name} is not a data: URI in base64. The server fetches no URL and opens no path.",
                fix="send the image itself, as data:image/jpeg;base64,...",
                name=name,
            )
        try:
            content = base64.b64decode(encoded.encode().translate(None, string.whitespace.encode()), validate=True)
        except ValueError as error:
            raise input_error(
                "data-uri-damaged",
                "{name} is not valid base64: {cause}.",
                fix="send the image itself, as data:image/jpeg;base64,...",
                name=name,
                cause=error,
            ) from error
        return self._image(name, lambda: content)

    def _image(self, name: str, read: Callable[[], bytes]) -> NamedPicture:
        def checked_frames() -> list[bytes]:
            content = read()
            try:
                require_few_pixels(content, self._limits.pixels)
            except UnreadableMedia as error:
                if error.reason.code in _TOO_LARGE:
                    self._has_too_many_pixels = True
                raise
            return [content]

        return NamedPicture(name, checked_frames)
