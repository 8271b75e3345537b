"""Adds the hand-over files to an ONNX export."""

from __future__ import annotations

import os
import re
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

import jinja2

from ernie_vil_ft.core.errors import Diagnostics
from ernie_vil_ft.files.reading import sha256_of
from ernie_vil_ft.formats.export_folder import ExportFolder
from ernie_vil_ft.tasks import classifier

_SOURCES = Path(__file__).parent
_FUTURE_IMPORT = "from __future__ import annotations"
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


def _standalone_script() -> str:
    """predict.py with the classifier's own source in place of its import, so that the two cannot disagree."""
    script = (_SOURCES / "predict.py").read_text(encoding="utf-8")
    _, _, classifier_source = Path(classifier.__file__).read_text(encoding="utf-8").partition(_FUTURE_IMPORT)
    return re.sub(rf"from {classifier.__name__} import .*", lambda _: classifier_source.strip(), script)


def _texts(export: ExportFolder) -> dict[str, str]:
    reads_text = "text" in export.towers
    texts = {"predict.py": _standalone_script(), "requirements.txt": _REQUIREMENTS}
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
