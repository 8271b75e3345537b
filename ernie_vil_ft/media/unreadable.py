"""Reads media files, and says why one cannot be used."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from ernie_vil_ft.core.messages import Message, message

MAX_FILE_BYTES = 1 << 30
EMPTY_FILE = message("empty-file", "empty file (0 bytes)")


class UnreadableMedia(Exception):
    """An image or a video cannot be used. `reason` says why, in words that can follow a file name."""

    def __init__(self, reason: Message) -> None:
        super().__init__(reason)
        self.reason = reason


@contextmanager
def open_regular_file(path: Path) -> Iterator[BinaryIO]:
    """Open a file for reading. A pipe or a device, which could block for ever, raises UnreadableMedia."""
    try:
        if not path.is_file():
            path.stat()
            raise UnreadableMedia(message("not-a-regular-file", "unreadable: not a regular file"))
        with path.open("rb") as file:
            yield file
    except (FileNotFoundError, NotADirectoryError):
        if os.path.islink(path):
            raise UnreadableMedia(message("broken-link", "a broken link")) from None
        raise UnreadableMedia(message("media-not-found", "not found")) from None
    except OSError as error:
        raise UnreadableMedia(message("media-unreadable", "unreadable: {cause}", cause=error.strerror)) from error


def read_file(path: Path) -> bytes:
    """The bytes of an image file. Raises UnreadableMedia."""
    with open_regular_file(path) as file:
        size = os.fstat(file.fileno()).st_size
        if size > MAX_FILE_BYTES:
            raise UnreadableMedia(
                message("image-file-too-large", "too large: {gib:.1f} GiB, and the limit is 1 GiB", gib=size / 2**30)
            )
        return file.read()


def too_many_pixels(width: int, height: int, limit: int) -> UnreadableMedia:
    """The error for a picture or a frame of more than `limit` pixels."""
    return UnreadableMedia(
        message(
            "too-many-pixels",
            "too large: {width}x{height} is over the limit of {megapixels} megapixels",
            width=width,
            height=height,
            megapixels=limit // 10**6,
        )
    )


def read_range(path: Path, offset: int, size: int) -> bytes:
    """A part of a file. Raises UnreadableMedia."""
    with open_regular_file(path) as file:
        file.seek(offset)
        return file.read(size)
