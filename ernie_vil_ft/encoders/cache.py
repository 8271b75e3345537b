"""The caches: each picture's vector, by its content, and tables of what frozen blocks make of a whole split.

ERNIE_FT_CACHE names their folder, and 0 turns caching off. Whatever is in it can be deleted between runs. An encoder's
vectors are in one SQLite file, named by its fingerprint. A fault in a cache costs time and gives a warning, no more.
"""

from __future__ import annotations

import hashlib
import math
import os
import sqlite3
import threading
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Callable

import numpy as np
from platformdirs import user_cache_path

from ernie_vil_ft.core.messages import Message, message
from ernie_vil_ft.core.vectors import Vectors
from ernie_vil_ft.encoders.base import Encoder
from ernie_vil_ft.files.drafts import replacing_file

MAX_BYTES = 4 << 30
# Raise it whenever decoding, preprocessing or the layout of a cache file changes.
_FORMAT_VERSION = b"2"
_SUFFIX = ".ernie-ft-cache"

_SCHEMA = "CREATE TABLE IF NOT EXISTS vectors (key BLOB PRIMARY KEY, vector BLOB, checksum INTEGER)"
_SECONDS_TO_WAIT_FOR_OTHER_WRITERS = 30

# A file is the table's bytes, and then their CRC-32.
_CHECKSUM_BYTES = 4
_READ_SIZE = 1 << 22


def hash_parts(parts: Iterable[bytes]) -> bytes:
    """A hash of the parts, and of where each one ends."""
    digest = hashlib.sha256(_FORMAT_VERSION)
    for part in parts:
        digest.update(len(part).to_bytes(8, "big"))
        digest.update(part)
    return digest.digest()


def cache_folder() -> Path | None:
    """The folder of the caches, or None if caching is off."""
    chosen = os.environ.get("ERNIE_FT_CACHE")
    if chosen == "0":
        return None
    if chosen:
        return Path(chosen).expanduser()
    return user_cache_path("ernie-ft")


def cache_file(folder: Path, key: Iterable[bytes]) -> Path:
    """The file for `key`, marked as just used."""
    path = folder / (hash_parts(key).hex()[:40] + _SUFFIX)
    with suppress(OSError):  # It may be new, and a read-only cache still serves.
        os.utime(path)
    return path


def evict_old_files(keep: Path) -> None:
    """Delete the least recently used cache files beside `keep`, until all fit in MAX_BYTES."""
    room = MAX_BYTES
    with suppress(FileNotFoundError, PermissionError):  # Another process is doing the same, or has the file open.
        newest_first = sorted(keep.parent.glob(f"*{_SUFFIX}"), key=lambda path: path.stat().st_mtime, reverse=True)
        for path in newest_first:
            room -= path.stat().st_size
            if room < 0 and path != keep:
                path.unlink()


def cannot_cache(path: Path, cause: object) -> Message:
    """The warning for a cache file that cannot be written."""
    return message(
        "cache-unwritable",
        "Vectors cannot be cached in {folder}: {cause}. Set ERNIE_FT_CACHE to another folder, or to 0.",
        folder=path.parent,
        cause=cause,
    )


def cache_damaged(path: Path) -> Message:
    """The warning for a cache file that does not hold what was written to it."""
    return message("cache-damaged", "The cache file {path} is damaged, so its images are encoded again.", path=path)


def picture_key(frames: Iterable[bytes]) -> bytes:
    """The key of a photo's file, or of a clip's stored frames."""
    return hash_parts(frames)


class VectorCache:
    """Safe to call from several threads and processes. With no `path`, it holds nothing."""

    def __init__(self, path: Path | None, warn: Callable[[Message], None]) -> None:
        self._path = path
        self._warn = warn
        self._lock = threading.Lock()
        self._connection: sqlite3.Connection | None = None
        self._has_warned_of_damage = False

    @classmethod
    def of(cls, encoder: Encoder, warn: Callable[[Message], None], use_cache: bool = True) -> VectorCache:
        """The cache of `encoder` as its weights are now. Close it, or use it in a `with` block."""
        folder = cache_folder()
        if folder is None or not use_cache:
            return cls(None, warn)
        return cls(cache_file(folder, [b"vectors", encoder.image_fingerprint().encode()]), warn)

    def __enter__(self) -> VectorCache:
        return self

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._close()

    @property
    def is_on(self) -> bool:
        """Whether it is worth computing keys."""
        return self._path is not None

    def get(self, key: bytes) -> Vectors | None:
        """The vector stored under `key`, if there is an intact one."""
        with self._lock, self._faults_warned_of():
            if self._path is None or not self._path.is_file():
                return None
            query = "SELECT vector, checksum FROM vectors WHERE key = ?"
            row = self._connect(self._path).execute(query, [key]).fetchone()
            if row is None:
                return None
            stored, checksum = row
            if isinstance(stored, bytes) and zlib.crc32(key + stored) == checksum:
                return np.frombuffer(stored, np.float32)
            self._warn_of_damage(self._path)
        return None

    def put(self, keys: Sequence[bytes], vectors: Vectors) -> None:
        """Store each vector under its key."""
        with self._lock, self._faults_warned_of():
            if self._path is None or not keys:
                return
            self._path.parent.mkdir(parents=True, exist_ok=True)
            connection = self._connect(self._path)
            if self._path.stat().st_size > MAX_BYTES:
                return
            rows = []
            for key, vector in zip(keys, vectors):
                stored = vector.tobytes()
                rows.append((key, stored, zlib.crc32(key + stored)))
            with connection:
                connection.executemany("INSERT OR REPLACE INTO vectors VALUES (?, ?, ?)", rows)
            evict_old_files(keep=self._path)

    def _connect(self, path: Path) -> sqlite3.Connection:
        if self._connection is None:
            self._connection = sqlite3.connect(path, _SECONDS_TO_WAIT_FOR_OTHER_WRITERS, check_same_thread=False)
            self._connection.execute(_SCHEMA)
        return self._connection

    @contextmanager
    def _faults_warned_of(self) -> Iterator[None]:
        try:
            yield
        except (OSError, sqlite3.OperationalError) as error:
            assert self._path
            self._warn(cannot_cache(self._path, error))
            self._close()
        except sqlite3.DatabaseError:
            damaged = self._path
            assert damaged
            self._warn_of_damage(damaged)
            self._close()
            with suppress(OSError):  # The next command warns again.
                damaged.unlink()

    def _warn_of_damage(self, path: Path) -> None:
        if not self._has_warned_of_damage:
            self._warn(cache_damaged(path))
        self._has_warned_of_damage = True

    def _close(self) -> None:
        if self._connection is not None:
            self._connection.close()
        self._connection = None
        self._path = None


def cached_table(
    key: Iterable[bytes], shape: tuple[int, ...], parts: Iterable[Vectors], warn: Callable[[Message], None]
) -> Vectors | None:
    """The table, mapped from the disk, or None where the cache cannot take it.

    `key` yields all that the table depends on. `parts` is read only if the cache has no intact copy.
    """
    folder = cache_folder()
    size = np.dtype(np.float32).itemsize * math.prod(shape)
    if folder is None or size > MAX_BYTES:
        return None
    path = cache_file(folder, key)
    try:
        if not path.is_file():
            _write(path, parts)
        elif not _is_intact(path, size):
            warn(cache_damaged(path))
            _write(path, parts)
        return np.memmap(path, np.float32, "r", shape=shape)
    except OSError as error:
        warn(cannot_cache(path, error.strerror))
        return None


def _write(path: Path, parts: Iterable[Vectors]) -> None:
    checksum = 0
    with replacing_file(path) as draft, draft.open("wb") as file:
        for part in parts:
            content = part.tobytes()
            checksum = zlib.crc32(content, checksum)
            file.write(content)
        file.write(checksum.to_bytes(_CHECKSUM_BYTES, "big"))
    evict_old_files(keep=path)


def _is_intact(path: Path, size: int) -> bool:
    if path.stat().st_size != size + _CHECKSUM_BYTES:
        return False
    checksum = 0
    with path.open("rb") as file:
        for start in range(0, size, _READ_SIZE):
            checksum = zlib.crc32(file.read(min(_READ_SIZE, size - start)), checksum)
        return file.read() == checksum.to_bytes(_CHECKSUM_BYTES, "big")
