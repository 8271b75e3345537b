"""Keeps the vectors that a frozen image tower gave, so that the next run or scoring need not encode again.

ERNIE_FT_CACHE names the folder, and 0 turns the cache off. Whatever is in it can be deleted at any time.
"""

from __future__ import annotations

import hashlib
import os
import zipfile
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Callable

import numpy as np
from platformdirs import user_cache_path

from ernie_vil_ft.core.files import replacing_file
from ernie_vil_ft.encoding.embedder import Vectors

MOST_BYTES = 4 << 30
# Raise it whenever decoding or preprocessing changes.
_FORMAT_VERSION = 1
_SUFFIX = ".ernie-ft-vectors.npz"


def cached_vectors(
    key: Callable[[], Iterable[bytes]], encode: Callable[[], Vectors], warn: Callable[[str], None]
) -> Vectors:
    """`key` yields everything that the vectors depend on."""
    chosen = os.environ.get("ERNIE_FT_CACHE")
    if chosen == "0":
        return encode()
    digest = hashlib.sha256(f"{_FORMAT_VERSION}".encode())
    for part in key():
        digest.update(len(part).to_bytes(8, "big"))
        digest.update(part)
    path = (Path(chosen).expanduser() if chosen else user_cache_path("ernie-ft")) / (digest.hexdigest()[:40] + _SUFFIX)
    try:
        # An archive, for its checksum.
        with path.open("rb") as file, np.load(file) as stored:
            vectors = stored["vectors"]
        with suppress(OSError):  # A read-only cache still serves.
            path.touch()
        return vectors
    except (FileNotFoundError, NotADirectoryError):
        pass
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
        warn(f"The cached vectors in {path} cannot be read ({error}), so the images are encoded again.")
    vectors = encode()
    try:
        with replacing_file(path) as draft, draft.open("wb") as target:
            np.savez(target, vectors=vectors)
        _remove_oldest(path.parent)
    except OSError as error:
        warn(f"Vectors cannot be cached in {path.parent}: {error.strerror}. Set ERNIE_FT_CACHE to a folder, or to 0.")
    return vectors


def _remove_oldest(folder: Path) -> None:
    room = MOST_BYTES
    with suppress(FileNotFoundError):  # Another process is doing the same.
        files = sorted(folder.glob(f"*{_SUFFIX}"), key=lambda path: path.stat().st_mtime, reverse=True)
        for place, path in enumerate(files):
            room -= path.stat().st_size
            if room < 0 and place:
                path.unlink()
