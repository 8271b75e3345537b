"""Replaces a file through a draft, and keeps two commands from writing to one folder."""

from __future__ import annotations

import os
import socket
import time
import uuid
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Callable

from filelock import FileLock, Timeout

from ernie_vil_ft.core.errors import InputError, input_error

LOCK_NAME = ".ernie-ft.lock"
DRAFT_PREFIX = ".ernie-ft-draft-"
_SECONDS_A_DAY = 24 * 3600
# About 6 seconds in all.
_RETRY_PAUSES = (0.05, 0.1, 0.2, 0.4, 0.8, 1.6, 3.2)


def retrying(action: Callable[..., object], *arguments: object, **keywords: object) -> None:
    """Rename or delete, and try again if that is refused: Windows refuses while a virus scanner reads a new file."""
    for pause in _RETRY_PAUSES:
        try:
            action(*arguments, **keywords)
            return
        except PermissionError:
            time.sleep(pause)
    action(*arguments, **keywords)


def flush_to_disk(path: Path) -> None:
    """Call before the rename that publishes a file, or a power cut could publish an empty one."""
    with path.open("r+b") as file:
        os.fsync(file.fileno())


@contextmanager
def replacing_file(path: Path, keep_if_refused: bool = False) -> Iterator[Path]:
    """Yield a path to write to, which becomes `path` if the block ends without an error.

    With `keep_if_refused`, a finished file that cannot take the place of `path` is kept, and an InputError says where.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    remove_abandoned_drafts(path.parent)
    draft = path.with_name(f"{_own_draft_prefix()}{os.getpid()}-{uuid.uuid4().hex}")
    try:
        yield draft
        retrying(flush_to_disk, draft)
    except BaseException:
        draft.unlink(missing_ok=True)
        raise
    try:
        retrying(draft.replace, path)
    except BaseException as error:
        if keep_if_refused and isinstance(error, PermissionError):
            raise _kept_beside(path, draft) from error
        draft.unlink(missing_ok=True)
        raise


def _kept_beside(path: Path, draft: Path) -> InputError:
    kept = path.with_name(f"{path.stem}-{uuid.uuid4().hex[:8]}{path.suffix}")
    try:
        draft.rename(kept)
    except PermissionError:
        kept = draft
    return input_error(
        "file-kept-beside",
        "{path} cannot be replaced. The new file is whole, and was kept as {kept}.",
        fix="close the program that has the file open. Then rename the new file, or run the command again.",
        path=path,
        kept=kept,
    )


def remove_abandoned_drafts(folder: Path) -> None:
    """Delete the drafts that a killed `replacing_file` left in `folder`."""
    for draft in folder.glob(f"{DRAFT_PREFIX}*"):
        with suppress(OSError):  # Another command got there first, or the draft is another user's.
            if draft.is_file() and _is_abandoned(draft):
                draft.unlink()


def require_writable_folder(folder: Path, flag: str) -> Path:
    """Raise InputError for a folder that could not be made or written to. Returns the nearest one that exists."""
    nearest = next(path for path in [folder, *folder.absolute().parents] if os.path.lexists(path))
    if not nearest.is_dir():
        raise input_error(
            "folder-is-a-file",
            "{flag} {folder} cannot be a folder: {nearest} is a file.",
            fix="pass another path as {flag}.",
            flag=flag,
            folder=folder,
            nearest=nearest,
        )
    if not os.access(nearest, os.W_OK | os.X_OK):
        raise input_error(
            "folder-read-only",
            "{flag} {folder} cannot be written: {nearest} is read-only.",
            fix="pass another path as {flag}.",
            flag=flag,
            folder=folder,
            nearest=nearest,
        )
    return nearest


@contextmanager
def sole_writer(folder: Path, flag: str) -> Iterator[None]:
    """Make `folder` and keep other commands from writing to it. The system frees the lock of a killed process."""
    lock = FileLock(str(folder / LOCK_NAME))
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire(timeout=0)
    except Timeout:
        raise input_error(
            "folder-locked",
            "Another ernie-ft command is writing to {folder}.",
            fix="wait for it, or pass another folder as {flag}.",
            folder=folder,
            flag=flag,
        ) from None
    except OSError as error:
        raise input_error(
            "folder-unwritable",
            "{flag} {folder} cannot be written: {cause}.",
            fix="pass another folder as {flag}.",
            flag=flag,
            folder=folder,
            cause=error,
        ) from error
    try:
        remove_abandoned_drafts(folder)
        yield
    finally:
        lock.release()


def _own_draft_prefix() -> str:
    """A draft's name tells its machine and then its process, since a folder may be shared between machines."""
    return f"{DRAFT_PREFIX}{zlib.crc32(socket.gethostname().encode()):08x}-"


def _is_abandoned(draft: Path) -> bool:
    import psutil

    process_id = draft.name.removeprefix(_own_draft_prefix()).partition("-")[0]
    if process_id.isdigit() and not psutil.pid_exists(int(process_id)):
        return True
    return time.time() - draft.stat().st_mtime > _SECONDS_A_DAY
