"""The disk space that one conversion works in."""

from __future__ import annotations

import os
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property, partial
from pathlib import Path
from typing import IO

from ernie_vil_ft.conversion.records import Fetch
from ernie_vil_ft.core.errors import Diagnostics
from ernie_vil_ft.core.messages import message
from ernie_vil_ft.files.drafts import require_writable_folder
from ernie_vil_ft.files.outputs import full_disk_reported
from ernie_vil_ft.formats.dataset_folder import DataFolder


class Workspace:
    """Scratch space, and the draft of the dataset. Each is made on first use, so an early error leaves no trace.

    Scratch goes on the output's disk: the system's own is often small, or in memory.
    """

    def __init__(self, folder: DataFolder, writable: Path | None, stack: ExitStack) -> None:
        self.folder = folder
        self._writable = writable
        self._stack = stack
        self._draft: Path | None = None
        self._lock = threading.Lock()

    @property
    def will_write(self) -> bool:
        """False in a dry run, and where the output cannot be written. Pictures need not be kept then."""
        return self._writable is not None

    def begin(self) -> Path:
        """Lock the output if that is not done yet. Returns the draft, which becomes the dataset if all ends well."""
        if self._draft is None:
            self._draft = self._stack.enter_context(self.folder.replacing())
        return self._draft

    def temporary_folder(self) -> Path:
        """A folder that lasts as long as the conversion. After a kill, the next run clears it with the draft."""
        parent = self.begin() if self.will_write else None
        return Path(self._stack.enter_context(tempfile.TemporaryDirectory(dir=parent)))

    def keep(self, data: bytes) -> Fetch:
        """Put bytes on disk until they are needed. Any thread may fetch them."""
        if not self.will_write:
            return _nothing
        with self._lock:
            offset = self._scratch.seek(0, os.SEEK_END)
            self._scratch.write(data)
        return partial(self._fetch, offset, len(data))

    @cached_property
    def _scratch(self) -> IO[bytes]:
        return self._stack.enter_context(tempfile.TemporaryFile(dir=self._writable))

    def _fetch(self, offset: int, size: int) -> bytes:
        with self._lock:
            self._scratch.seek(offset)
            return self._scratch.read(size)


@contextmanager
def open_workspace(output: Path, is_dry_run: bool, diagnostics: Diagnostics) -> Iterator[Workspace]:
    """Check the output folder, and yield a workspace for it. A full disk is an InputError."""
    folder = DataFolder(output)
    writable = None
    with diagnostics.collecting():
        nearest = require_writable_folder(output, "-o")
        folder.require_replaceable()
        if not is_dry_run:
            writable = nearest
    fix = message(
        "make-room-for-dataset",
        "free some space, lower --image-size, or pass a folder on another disk as -o. Nothing was changed.",
    )
    with full_disk_reported(output, fix), ExitStack() as stack:
        yield Workspace(folder, writable, stack)


def _nothing() -> bytes:
    return b""
