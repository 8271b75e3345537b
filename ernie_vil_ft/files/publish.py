"""The one way in which a folder's files are replaced: all or nothing, and only our own.

The folder may hold other people's files, so it cannot be swapped whole. Instead:

1. The new files are written into DRAFT, a hidden folder inside it.
2. Renaming DRAFT to READY commits them. A journal there lists the old files that they outdate.
3. The files move up. The marker, which is the file that readers look for, goes first and comes last, so that a
   mixture of old and new never passes for whole.

If the process dies in step 3, the next writer completes it. If the system keeps refusing step 2, the draft stays, with
a note of its new name in WAITING, and the next writer renames it. Writers hold the folder's lock: see `sole_writer`.
"""

from __future__ import annotations

import json
import os
import re
import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from ernie_vil_ft.core.errors import InputError, input_error
from ernie_vil_ft.core.messages import some
from ernie_vil_ft.core.signals import signals_deferred
from ernie_vil_ft.files.drafts import flush_to_disk, retrying
from ernie_vil_ft.files.json_files import write_json

DRAFT = ".ernie-ft-draft"
READY = ".ernie-ft-ready"
DISCARDED = ".ernie-ft-discarded"
WAITING = ".ernie-ft-waiting"
JOURNAL = ".journal.json"
# What a note may name. Any other folder is the user's.
_OWN_SUBFOLDER = re.compile(rf"{re.escape(READY)}|checkpoint-\d+")


@contextmanager
def publishing(folder: Path, marker: str, earlier: Collection[str], flag: str) -> Iterator[Path]:
    """Yield an empty folder. If the block ends well, its files replace `earlier`, the names of ours in `folder`."""
    with _drafting(folder) as draft:
        yield draft
        _require_nothing_foreign(draft, earlier, flag)
        new_names = {path.name for path in draft.iterdir()}
        write_journal(draft, marker, set(earlier) - new_names)
        with signals_deferred():
            _commit(draft, folder / READY)
            finish_publishing(folder)


@contextmanager
def publishing_subfolder(target: Path) -> Iterator[Path]:
    """Yield an empty folder, which becomes `target` if the block ends well. An earlier `target` is discarded."""
    with _drafting(target.parent) as draft:
        yield draft
        with signals_deferred():
            _commit(draft, target)


def discard_subfolder(target: Path) -> None:
    """Delete a folder of ours. It is renamed first, so that a kill leaves no part of it under its name."""
    try:
        _discard(target)
    except PermissionError as error:
        raise input_error(
            "folder-in-use",
            "{folder} cannot be removed: {cause}.",
            fix="close the program that has it open, and run the command again.",
            folder=target,
            cause=error.strerror,
        ) from error


def _discard(target: Path) -> None:
    discarded = target.parent / DISCARDED
    shutil.rmtree(discarded, ignore_errors=True)
    retrying(target.rename, discarded)
    retrying(shutil.rmtree, discarded)


def write_journal(folder: Path, marker: str, outdated: Collection[str]) -> None:
    """Record in a folder of new files how they are to move up."""
    write_json(folder / JOURNAL, {"marker": marker, "outdated": sorted(outdated)})


def finish_publishing(folder: Path) -> None:
    """Move committed files up, if any wait."""
    _commit_waiting_draft(folder)
    ready = folder / READY
    if not ready.exists():
        return
    if (ready / JOURNAL).exists():
        journal = json.loads((ready / JOURNAL).read_bytes())
        try:
            _move_up(ready, journal["marker"], journal["outdated"])
        except PermissionError as error:
            raise _in_use(error.filename2 or error.filename, ready) from error
    retrying((ready / JOURNAL).unlink, missing_ok=True)
    retrying(ready.rmdir)


def outdated_names(folder: Path) -> list[str]:
    """The old files of ours that an unfinished publication has yet to remove. No marker lists them any more."""
    journal = folder / READY / JOURNAL
    if not journal.exists():
        return []
    return list(json.loads(journal.read_bytes())["outdated"])


@contextmanager
def _drafting(folder: Path) -> Iterator[Path]:
    finish_publishing(folder)
    draft = folder / DRAFT
    for left_by_a_kill in (draft, folder / DISCARDED):
        shutil.rmtree(left_by_a_kill, ignore_errors=True)
    try:
        draft.mkdir()
        yield draft
    finally:
        if not (folder / WAITING).exists():
            shutil.rmtree(draft, ignore_errors=True)


def _require_nothing_foreign(draft: Path, earlier: Collection[str], flag: str) -> None:
    folder = draft.parent
    names = sorted(path.name for path in draft.iterdir())
    foreign = [name for name in names if os.path.lexists(folder / name) and name not in earlier]
    if foreign:
        raise input_error(
            "foreign-files",
            "{folder} holds files that would be overwritten: {names}.",
            fix="pass another {flag}.",
            folder=folder,
            names=some(foreign),
            flag=flag,
        )


def _commit(draft: Path, target: Path) -> None:
    try:
        for path in draft.iterdir():
            retrying(flush_to_disk, path)
        if target.exists():
            _discard(target)
        retrying(draft.rename, target)
    except PermissionError as error:
        (draft.parent / WAITING).write_text(target.name, encoding="utf-8")
        raise _in_use(target, draft) from error


def _commit_waiting_draft(folder: Path) -> None:
    note = folder / WAITING
    if not note.exists():
        return
    name = note.read_text(encoding="utf-8")
    if _OWN_SUBFOLDER.fullmatch(name) and (folder / DRAFT).exists():
        _commit(folder / DRAFT, folder / name)
    retrying(note.unlink)


def _in_use(path: object, ready: Path) -> InputError:
    return input_error(
        "file-in-use",
        "{path} cannot be replaced. The new files are whole, and wait in {ready}.",
        fix="close the program that has the file open, and run the command again.",
        path=path,
        ready=ready,
    )


def _move_up(ready: Path, marker: str, outdated: Collection[str]) -> None:
    if not (ready / marker).exists():
        return  # It moves last, so all have moved.
    folder = ready.parent
    for name in (marker, *outdated):
        retrying((folder / name).unlink, missing_ok=True)
    for path in sorted(ready.iterdir()):
        if path.name not in (marker, JOURNAL):
            retrying(path.replace, folder / path.name)
    retrying((ready / marker).replace, folder / marker)
