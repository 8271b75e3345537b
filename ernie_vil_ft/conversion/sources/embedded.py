"""Images that are stored inside other files. They are read when they are decoded, and never all held in memory."""

from __future__ import annotations

import base64
import binascii
from functools import partial
from pathlib import Path
from typing import IO, NamedTuple

from ernie_vil_ft.conversion.records import Fetch
from ernie_vil_ft.core.errors import input_error
from ernie_vil_ft.core.messages import message
from ernie_vil_ft.files.reading import unreadable_file
from ernie_vil_ft.media.unreadable import MAX_FILE_BYTES, UnreadableMedia, open_regular_file
from ernie_vil_ft.tables.table import line_place

_ID_WITHIN = 1024


class EncodedImage(NamedTuple):
    """A line of a TSV file of images."""

    image_id: str
    line: int
    fetch: Fetch


def read_range(path: Path, offset: int, size: int) -> bytes:
    """A part of a file. Raises UnreadableMedia."""
    with open_regular_file(path) as file:
        file.seek(offset)
        return file.read(size)


def index_base64_tsv(path: Path) -> list[EncodedImage]:
    """Note where each "id<TAB>base64" line has its image."""
    images = []
    try:
        with path.open("rb") as file:
            for number, start in enumerate(iter(partial(file.readline, _ID_WITHIN), b""), 1):
                name, tab, rest = start.partition(b"\t")
                offset = file.tell() - len(rest)
                _skip_to_line_end(file, start)
                if tab:
                    image_id = name.decode("utf-8-sig", "backslashreplace").strip()
                    fetch = partial(_read_base64, path, offset, file.tell() - offset)
                    images.append(EncodedImage(image_id, number, fetch))
                elif start.strip():
                    raise input_error(
                        "tsv-without-tab",
                        "{place}: no tab follows an id ({start}).",
                        fix="write each line as an id, a tab and the image in base64.",
                        place=line_place(path, number),
                        start=repr(start[:30]),
                    )
    except OSError as error:
        raise unreadable_file(path, error) from error
    return images


def _skip_to_line_end(file: IO[bytes], piece: bytes) -> None:
    while piece and not piece.endswith(b"\n"):
        piece = file.readline(1 << 20)


def _read_base64(path: Path, offset: int, size: int) -> bytes:
    if size * 3 // 4 > MAX_FILE_BYTES:
        raise UnreadableMedia(message("base64-too-large", "too large: the limit is 1 GiB"))
    encoded = read_range(path, offset, size).strip()
    try:
        # This takes both alphabets, and spare padding does no harm.
        return base64.urlsafe_b64decode(encoded + b"==")
    except binascii.Error as error:
        raise UnreadableMedia(message("invalid-base64", "not valid base64 in {file}", file=path.name)) from error
