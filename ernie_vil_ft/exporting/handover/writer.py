"""Adds the hand-over files to an ONNX export."""

from __future__ import annotations

import os
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

import jinja2

from ernie_vil_ft.core.errors import Diagnostics
from ernie_vil_ft.files.reading import sha256_of
from ernie_vil_ft.formats.export_folder import ExportFolder

_SOURCES = Path(__file__).parent
_READMES = ("README.md", "README.zh-CN.md")
_REQUIREMENTS = "numpy>=1.24\nonnxruntime>=1.19\npillow>=10.4\n"
_TEXT_REQUIREMENTS = "# Only for text: --label and encode_texts.\ntokenizers>=0.19,<1\n"


def write_handover(
    export: ExportFolder, output: Path, replaceable: Collection[str], diagnostics: Diagnostics
) -> ExportFolder:
    """Write the files into the draft of `export`, and return it with them listed.

    People write and edit files of these names, so one in `output` that is not `replaceable` stays, with a warning.
    """
    checksums = {}
    for name, text in _texts(export).items():
        if os.path.lexists(output / name) and name not in replaceable:
            diagnostics.warning(
                "handover-file-kept",
                "{path} is your own or was edited, so it was kept. Rename it and export again to get ours.",
                path=output / name,
            )
            continue
        (export.path / name).write_bytes(text.encode("utf-8"))
        checksums[name] = sha256_of(export.path / name)
    return replace(export, handover=checksums)


def _texts(export: ExportFolder) -> dict[str, str]:
    reads_text = "text" in export.towers
    texts = {"predict.py": (_SOURCES / "predict.py").read_text(encoding="utf-8"), "requirements.txt": _REQUIREMENTS}
    if reads_text:
        texts["requirements.txt"] += _TEXT_REQUIREMENTS
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_SOURCES),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    for name in _READMES:
        texts[name] = templates.get_template(name).render(export=export, reads_text=reads_text)
    return texts
