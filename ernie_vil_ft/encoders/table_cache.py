"""Caches a table of floats that is too large for memory, such as what frozen blocks make of a whole split."""

from __future__ import annotations

import math
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import Callable

import numpy as np

from ernie_vil_ft.core.messages import Message
from ernie_vil_ft.core.vectors import Vectors
from ernie_vil_ft.encoders import cache_folder as caches
from ernie_vil_ft.files.drafts import replacing_file

# A file is the table's bytes, and then their CRC-32.
_CHECKSUM_BYTES = 4
_READ_SIZE = 1 << 22


def cached_table(
    key: Iterable[bytes], shape: tuple[int, ...], parts: Iterable[Vectors], warn: Callable[[Message], None]
) -> Vectors | None:
    """The table, mapped from the disk, or None where the cache cannot take it.

    `key` yields all that the table depends on. `parts` is read only if the cache has no intact copy.
    """
    folder = caches.cache_folder()
    size = np.dtype(np.float32).itemsize * math.prod(shape)
    if folder is None or size > caches.MAX_BYTES:
        return None
    path = caches.cache_file(folder, key)
    try:
        if not path.is_file():
            _write(path, parts)
        elif not _is_intact(path, size):
            warn(caches.cache_damaged(path))
            _write(path, parts)
        return np.memmap(path, np.float32, "r", shape=shape)
    except OSError as error:
        warn(caches.cannot_cache(path, error.strerror))
        return None


def _write(path: Path, parts: Iterable[Vectors]) -> None:
    checksum = 0
    with replacing_file(path) as draft, draft.open("wb") as file:
        for part in parts:
            content = part.tobytes()
            checksum = zlib.crc32(content, checksum)
            file.write(content)
        file.write(checksum.to_bytes(_CHECKSUM_BYTES, "big"))
    caches.evict_old_files(keep=path)


def _is_intact(path: Path, size: int) -> bool:
    if path.stat().st_size != size + _CHECKSUM_BYTES:
        return False
    checksum = 0
    with path.open("rb") as file:
        for start in range(0, size, _READ_SIZE):
            checksum = zlib.crc32(file.read(min(_READ_SIZE, size - start)), checksum)
        return file.read() == checksum.to_bytes(_CHECKSUM_BYTES, "big")
