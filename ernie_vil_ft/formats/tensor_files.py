"""Writes safetensors files that other accounts can read, and weights whose damage is noticed.

The library writes a private temporary file and renames it, which leaves mode 0600 whatever the umask.
"""

from __future__ import annotations

import stat
import uuid
import zlib
from contextlib import suppress
from pathlib import Path
from typing import Any, Callable

import numpy as np
from numpy.typing import NDArray
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

from ernie_vil_ft.files.drafts import DRAFT_PREFIX

# In the file's own metadata, which other tools drop when they save changed weights. It must be the only key: the
# library writes several in a random order, and equal weights must give equal files.
_CHECKSUM_KEY = "ernie_ft_crc32"
_MISMATCH = "they do not match the checksum that they were saved with"


def save_weights(weights: dict[str, NDArray[Any]], path: Path, metadata: dict[str, str] | None = None) -> None:
    """Write tensors with their checksum, and with the permissions of any other new file."""
    save_file(weights, str(path), {**(metadata or {}), _CHECKSUM_KEY: _checksum(weights)})
    follow_umask(path)


def read_weights(path: Path) -> dict[str, NDArray[Any]]:
    """Read tensors. Raises ValueError if the file has a checksum, and they do not match it."""
    weights = load_file(str(path))
    metadata = read_metadata(path)
    if _CHECKSUM_KEY in metadata and metadata[_CHECKSUM_KEY] != _checksum(weights):
        raise ValueError(_MISMATCH)
    return weights


def read_some_weights(path: Path, is_wanted: Callable[[str], bool]) -> dict[str, NDArray[Any]]:
    """As `read_weights`, of a file that `has_checksum`. The other tensors are checked too, one at a time."""
    with safe_open(str(path), framework="np") as file:
        names = sorted(file.keys())
    weights = {}
    checksum = 0
    for name in names:
        # Closing it gives back the memory that was mapped.
        with safe_open(str(path), framework="np") as file:
            tensor = file.get_tensor(name)
        checksum = zlib.crc32(tensor.data, checksum)
        if is_wanted(name):
            weights[name] = tensor
    if read_metadata(path)[_CHECKSUM_KEY] != f"{checksum:08x}":
        raise ValueError(_MISMATCH)
    return weights


def has_checksum(path: Path) -> bool:
    """Whether the tensors were last written by `save_weights`."""
    return _CHECKSUM_KEY in read_metadata(path)


def read_metadata(path: Path) -> dict[str, str]:
    """The texts that were saved with the tensors."""
    with safe_open(str(path), framework="np") as file:
        return file.metadata() or {}


def _checksum(weights: dict[str, NDArray[Any]]) -> str:
    checksum = 0
    for name in sorted(weights):
        checksum = zlib.crc32(np.ascontiguousarray(weights[name]).data, checksum)
    return f"{checksum:08x}"


def follow_umask(path: Path) -> None:
    """Give a file the permissions that a new file in its folder gets."""
    # The umask can be read only by setting it, which would reach other threads.
    probe = path.with_name(DRAFT_PREFIX + uuid.uuid4().hex)
    probe.touch()
    mode = stat.S_IMODE(probe.stat().st_mode)
    probe.unlink()
    if stat.S_IMODE(path.stat().st_mode) != mode:
        with suppress(PermissionError):  # Some network and removable disks decide permissions themselves.
            path.chmod(mode)
