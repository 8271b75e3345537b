"""The folder that `audit` writes. docs/formats.md describes it."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path

from ernie_vil_ft.core.errors import input_error
from ernie_vil_ft.core.messages import message, some
from ernie_vil_ft.files.json_files import read_versioned_json, write_json
from ernie_vil_ft.files.outputs import writing_folder
from ernie_vil_ft.files.publish import READY
from ernie_vil_ft.files.reading import sha256_of
from ernie_vil_ft.files.spreadsheet import write_csv
from ernie_vil_ft.formats.results.dataset import AuditIssue

PAGE = "audit.html"
TABLE = "audit.csv"
RECORD = "audit.json"
FORMAT = "ernie-ft-audit"
FORMAT_VERSION = 1
_COLUMNS = ("image_id", "split", "kind", "label", "suggested", "score")


def write_audit(folder: Path, page: bytes, issues: Sequence[AuditIssue]) -> None:
    """Replace an earlier audit in `folder`, all or nothing. Other files there, such as saved corrections, stay."""
    with writing_folder(folder, RECORD, lambda: _own_files(folder)) as draft:
        (draft / PAGE).write_bytes(page)
        write_csv(draft / TABLE, _COLUMNS, map(_table_row, issues))
        checksums = {name: sha256_of(draft / name) for name in (PAGE, TABLE)}
        write_json(draft / RECORD, {"format": FORMAT, "format_version": FORMAT_VERSION, "files": checksums})


def require_replaceable(folder: Path) -> None:
    """Raise InputError if an audit would overwrite a file that no audit wrote, or that was edited since."""
    if (folder / READY).exists():
        return  # A killed audit left its files half moved. `write_audit` completes that, and then checks.
    own = _own_files(folder)
    foreign = [name for name in (PAGE, TABLE, RECORD) if os.path.lexists(folder / name) and name not in own]
    if foreign:
        raise input_error(
            "audit-files-not-ours",
            "{folder} holds files that no audit wrote, or that were edited since: {names}.",
            fix="rename them, or pass another folder as -o.",
            folder=folder,
            names=some(foreign),
        )


def _table_row(issue: AuditIssue) -> list[str | float | None]:
    return [
        issue["image_id"],
        issue["split"],
        issue["kind"],
        issue["label"],
        issue["suggested"],
        round(issue["score"], 4),
    ]


def _own_files(folder: Path) -> list[str]:
    """People work in audit.csv, so a file is ours only while it is as we wrote it."""
    if not (folder / RECORD).is_file():
        return []
    fix = message("audit-elsewhere", "pass another folder as -o.")
    checksums = read_versioned_json(folder / RECORD, FORMAT, FORMAT_VERSION, fix).get("files")
    if not isinstance(checksums, dict):
        return []
    own = [RECORD]
    for name in (PAGE, TABLE):
        if (folder / name).is_file() and sha256_of(folder / name) == checksums.get(name):
            own.append(name)
    return own
