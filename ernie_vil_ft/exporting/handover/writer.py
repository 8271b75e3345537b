"""Adds the files for people to an export: its README and, for ONNX, a script that runs it."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path

import jinja2

from ernie_vil_ft.core.errors import Diagnostics
from ernie_vil_ft.core.names import ExportFormat
from ernie_vil_ft.files.reading import sha256_of
from ernie_vil_ft.formats.export_folder import ExportFolder
from ernie_vil_ft.formats.trust_file import TRUST
from ernie_vil_ft.tasks import classifier

_SOURCES = Path(__file__).parent
_FUTURE_IMPORT = "from __future__ import annotations"
_READMES = ("README.md", "README.zh-CN.md")
_REQUIREMENTS = "numpy>=1.24\nonnxruntime>=1.19\npillow>=10.4\n"
_TEXT_REQUIREMENTS = "# Only for text: --label and encode_texts.\ntokenizers>=0.19,<1\n"


def write_handover(
    export: ExportFolder, output: Path, replaceable: Collection[str], diagnostics: Diagnostics
) -> ExportFolder:
    """Write the files into the draft of `export`, and return it with them listed. Only ONNX gets a predict.py."""
    reads_text = "text" in export.towers
    texts = readmes(export.runtime, export=export, reads_text=reads_text, is_tuned=TRUST in export.files)
    if export.runtime == "onnx":
        texts["predict.py"] = _standalone_script()
        texts["requirements.txt"] = _REQUIREMENTS + (_TEXT_REQUIREMENTS if reads_text else "")
    return replace(export, handover=write_editable(texts, export.path, output, replaceable, diagnostics))


def readmes(kind: ExportFormat, **values: object) -> dict[str, str]:
    """The README of an export of this kind, in both languages, by file name."""
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_SOURCES),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    return {name: templates.get_template(name).render(kind=kind, **values) for name in _READMES}


def write_editable(
    texts: Mapping[str, str], draft: Path, output: Path, replaceable: Collection[str], diagnostics: Diagnostics
) -> dict[str, str]:
    """Write the texts into `draft`, and return their checksums by name.

    People write and edit files of these names, so one in `output` that is not `replaceable` stays, with a warning.
    """
    checksums = {}
    for name, text in texts.items():
        if os.path.lexists(output / name) and name not in replaceable:
            diagnostics.warning(
                "handover-file-kept",
                "{path} is your own or was edited, so it was kept. Rename it and export again to get ours.",
                path=output / name,
            )
            continue
        (draft / name).write_bytes(text.encode("utf-8"))
        checksums[name] = sha256_of(draft / name)
    return checksums


def _standalone_script() -> str:
    """predict.py with the classifier's own source in place of its import, so that the two cannot disagree."""
    script = (_SOURCES / "predict.py").read_text(encoding="utf-8")
    _, _, classifier_source = Path(classifier.__file__).read_text(encoding="utf-8").partition(_FUTURE_IMPORT)
    return re.sub(rf"from {classifier.__name__} import .*", lambda _: classifier_source.strip(), script)
