"""Digests of content, and vectors stored by digest, so that an index encodes nothing twice."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Iterable
from pathlib import Path
from typing import IO

import numpy as np

from ernie_vil_ft.core.vectors import Vectors
from ernie_vil_ft.files.reading import sha256_of
from ernie_vil_ft.formats.index_file import Entry
from ernie_vil_ft.media.unreadable import open_regular_file

_DIGITS = 32


def digest_of(content: bytes) -> str:
    """The digest of a file's bytes, or of a stored clip's frames joined."""
    return hashlib.sha256(content).hexdigest()[:_DIGITS]


def digest_of_text(text: str) -> str:
    """The digest of a text, which differs from that of a file with the same bytes."""
    return digest_of(b"text " + text.encode())


def with_digest(entry: Entry, earlier: Entry | None) -> Entry:
    """`entry` with the stamp and digest of its file as it is now. Raises UnreadableMedia.

    The file is read only if its size or times differ from those of its `earlier` entry.
    """
    path = Path(entry.path)
    with open_regular_file(path) as file:
        status = os.fstat(file.fileno())
        # Tools that restore the modification time cannot set the change time.
        stamp = f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
        if earlier and earlier.stamp == stamp:
            return entry._replace(stamp=stamp, digest=earlier.digest)
        return entry._replace(stamp=stamp, digest=sha256_of(path)[:_DIGITS])


class VectorStore:
    """The vectors of an index that is being built, in a scratch file: a million of them would fill the memory."""

    def __init__(self, scratch: IO[bytes]) -> None:
        self.embed_dim = 0
        self._scratch = scratch
        self._offsets: dict[str, int] = {}

    def __contains__(self, digest: str) -> bool:
        return digest in self._offsets

    def add(self, digests: Iterable[str], vectors: Vectors) -> None:
        """Store a vector for each digest."""
        self.embed_dim = vectors.shape[1]
        start = self._scratch.seek(0, os.SEEK_END)
        self._scratch.write(vectors.tobytes())
        offsets = range(start, start + vectors.nbytes, vectors[0].nbytes)
        self._offsets.update(zip(digests, offsets))

    def __getitem__(self, digest: str) -> Vectors:
        self._scratch.seek(self._offsets[digest])
        return np.frombuffer(self._scratch.read(np.float32().nbytes * self.embed_dim), np.float32)
