"""blend.json: how a blend was mixed, and which files of its folder it wrote. docs/formats.md describes it."""

from __future__ import annotations

from pathlib import Path

from ernie_vil_ft.core.errors import InputError
from ernie_vil_ft.files.json_files import read_json_object, write_json
from ernie_vil_ft.formats.model_folder import COPY_AGAIN, MODEL_FILES
from ernie_vil_ft.formats.results.export import BlendRecord
from ernie_vil_ft.formats.run_folder import LEDGER, RESULTS

BLEND_NAME = "blend.json"


def write_blend_record(folder: Path, record: BlendRecord) -> None:
    """Write blend.json into `folder`, which holds the rest of the blend and nothing else."""
    files = sorted(path.name for path in folder.iterdir())
    write_json(folder / BLEND_NAME, {**record, "files": files})


def blend_files(folder: Path) -> list[str]:
    """The names of the files that a blend wrote into `folder`. There are none if it holds no blend of ours."""
    # A run that replaced a blend may have left its blend.json behind.
    if (folder / LEDGER).exists() or (folder / RESULTS).exists():
        return []
    try:
        content = read_json_object(folder / BLEND_NAME, COPY_AGAIN)
    except InputError:
        return []
    # A blend.json with no "files" wrote just the model.
    listed = content.get("files", list(MODEL_FILES))
    if not {"ratio", "base", "tuned", "scores"} <= set(content) or not isinstance(listed, list):
        return []
    return [path.name for path in folder.iterdir() if path.name in (BLEND_NAME, *listed)]
