"""Writes the files and folders that users ask for, whole or not at all, and never over what is not ours."""

from __future__ import annotations

import errno
import os
import shutil
import tempfile
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Callable

from ernie_vil_ft.core.errors import input_error
from ernie_vil_ft.core.messages import Message, message
from ernie_vil_ft.files.drafts import replacing_file, require_writable_folder, sole_writer
from ernie_vil_ft.files.publish import finish_publishing, publishing

DISK_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def require_output_file(path: Path, flag: str, inputs: Iterable[Path] = ()) -> None:
    """Raise InputError unless `path` can be written, and is none of `inputs`."""
    if path.is_dir():
        raise input_error(
            "output-file-is-a-folder",
            "{flag} {path} is a folder.",
            fix="pass another file as {flag}.",
            flag=flag,
            path=path,
        )
    if path.exists() and any(source.exists() and os.path.samefile(path, source) for source in inputs):
        raise input_error(
            "output-file-is-an-input",
            "{flag} {path} is one of the files to read, and would be overwritten.",
            fix="pass another file as {flag}.",
            flag=flag,
            path=path,
        )
    require_writable_folder(path.parent, flag)


@contextmanager
def writing_file(path: Path, flag: str) -> Iterator[Path]:
    """Yield a draft that becomes `path`, the file that `flag` names. A failure to write is an InputError."""
    try:
        with replacing_file(path, keep_if_refused=True) as draft:
            yield draft
    except OSError as error:
        raise input_error(
            "file-unwritable",
            "{path} cannot be written: {cause}.",
            fix="free some space, close any program that has it open, or pass another path as {flag}.",
            path=path,
            cause=error.strerror or error,
            flag=flag,
        ) from error


@contextmanager
def writing_folder(
    folder: Path, marker: str, own_names: Callable[[], Collection[str]] | Collection[str]
) -> Iterator[Path]:
    """Lock the folder that -o names, and publish into it. A full disk is an InputError.

    `own_names` lists our earlier files there. It is called under the lock, since another command may change them.
    """
    with sole_writer(folder, "-o"), full_disk_reported(folder):
        finish_publishing(folder)
        with publishing(folder, marker, own_names() if callable(own_names) else own_names, "-o") as draft:
            yield draft


@contextmanager
def full_disk_reported(folder: Path, fix: Message | None = None) -> Iterator[None]:
    """Turn a full disk, met while writing to `folder`, into an InputError. `fix` replaces the plain advice."""
    try:
        yield
    except OSError as error:
        if error.errno not in DISK_FULL:
            raise
        raise input_error(
            "no-room",
            "There is no room in {folder}: {cause}.",
            fix=fix or message("free-some-space", "free some space."),
            folder=folder,
            cause=error.strerror,
        ) from error


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """Yield a temporary folder. A full disk there is an InputError."""
    with full_disk_reported(Path(tempfile.gettempdir())):
        folder = tempfile.mkdtemp(prefix="ernie-ft-")
        try:
            yield Path(folder)
        finally:
            # Not TemporaryDirectory: on Windows it raises over a file that is still mapped, and hides the result.
            shutil.rmtree(folder, ignore_errors=True)
