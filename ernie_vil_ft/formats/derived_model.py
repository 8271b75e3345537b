"""The record in a model folder that `blend`, `update` or `export` made of another: how, and which files it wrote.

docs/formats.md describes them.
"""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ernie_vil_ft.core.errors import InputError
from ernie_vil_ft.files.json_files import read_json_object, write_json
from ernie_vil_ft.formats.model_folder import COPY_AGAIN, MODEL_FILES
from ernie_vil_ft.formats.run_folder import BLEND, LEDGER, PUBLISHED, RESULTS, UPDATE

# The keys by which each record is known to be ours.
_KEYS = {
    BLEND: {"ratio", "base", "tuned", "scores"},
    UPDATE: {"added", "removed", "files"},
    PUBLISHED: {"readmes", "files"},
}


def write_derived_record(folder: Path, name: str, record: Mapping[str, Any]) -> None:
    """Write the record called `name` into `folder`, which holds the rest of the model and nothing else."""
    files = sorted(path.name for path in folder.iterdir())
    write_json(folder / name, {**record, "files": files})


def read_derived_record(folder: Path, name: str) -> dict[str, Any] | None:
    """The record called `name`, with the `files` that are still there, itself among them. None if ours is not there."""
    # A run that replaced the model may have left the record behind.
    if (folder / LEDGER).exists() or (folder / RESULTS).exists():
        return None
    try:
        content = read_json_object(folder / name, COPY_AGAIN)
    except InputError:
        return None
    # A blend.json may list no files.
    listed = content.get("files", list(MODEL_FILES))
    if not _KEYS[name] <= set(content) or not isinstance(listed, list):
        return None
    return {**content, "files": [path.name for path in folder.iterdir() if path.name in (name, *listed)]}
