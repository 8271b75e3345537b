"""Writes safetensors files that other accounts can read.

The library writes a private temporary file and renames it, which leaves mode 0600 whatever the umask.
"""

from __future__ import annotations

import stat
import uuid
from contextlib import suppress
from pathlib import Path
from typing import Any

from numpy.typing import NDArray
from safetensors.numpy import save_file

from ernie_vil_ft.files.drafts import DRAFT_PREFIX


def save_tensors(tensors: dict[str, NDArray[Any]], path: Path, metadata: dict[str, str] | None = None) -> None:
    """As safetensors' `save_file`, but with the permissions of any other new file."""
    save_file(tensors, str(path), metadata)
    follow_umask(path)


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
