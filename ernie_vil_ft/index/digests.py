"""Digests of content, by which an index knows what it has encoded already."""

from __future__ import annotations

import hashlib
import os
from pathlib import Path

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
