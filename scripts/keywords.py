"""Writes ernie_vil_ft/settings/keywords.py from the settings of `convert` and `train`.

    python scripts/keywords.py

Editors and mypy complete and check keywords only from a TypedDict that is written out. The dataclasses cannot serve:
a field has the type that is stored, such as a tuple of str, and a keyword all that may be given, such as one Path.
"""

from __future__ import annotations

import json
from dataclasses import Field, fields
from pathlib import Path
from typing import Any, get_args

from ernie_vil_ft.settings.convert import READING_SETTINGS, ConvertSettings
from ernie_vil_ft.settings.readers import OneOf, Reader, Several, below_one, duration, path, share
from ernie_vil_ft.settings.train import ALIASES, TrainSettings

TARGET = Path(__file__).resolve().parents[1] / "ernie_vil_ft" / "settings" / "keywords.py"

_HEAD = '''"""The keywords of `convert` and `train`, typed for editors and mypy. scripts/keywords.py writes this file.

`--help` describes them. None is the same as leaving one out, and a share may be text, such as "10%".
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, TypedDict

from ernie_vil_ft.core.paths import PathLike

# ruff: noqa: E501
# fmt: off
'''
# What may be given, where that is more than the field's own type.
_BY_READER: dict[Reader, str] = {path: "PathLike", duration: "str", share: "float | str", below_one: "float | str"}
_BY_NAME = {
    "resume": "bool | PathLike",
    "resume_from_checkpoint": "bool | PathLike",
}


def source() -> str:
    """The text of the module."""
    convert = {field.name: _keyword_type(field) for field in fields(ConvertSettings)}
    convert["image_size"] = 'int | Literal["original"]'
    reading = {name: convert.pop(name) for name in READING_SETTINGS}
    train = {field.name: _keyword_type(field) for field in fields(TrainSettings)}
    for alias, name in ALIASES.items():
        train[alias] = train[name]
    classes = [
        _typed_dict("ReadingKeywords", "TypedDict", reading),
        _typed_dict("ConvertKeywords", "ReadingKeywords", convert),
        _typed_dict("TrainKeywords", "TypedDict", train),
    ]
    return "\n\n".join([_HEAD, *classes])


def _keyword_type(field: Field[Any]) -> str:
    read = field.metadata["read"]
    stored = str(field.type).removesuffix(" | None")
    if field.name in _BY_NAME:
        return _BY_NAME[field.name]
    if isinstance(read, OneOf):
        return f"Literal{json.dumps(get_args(read.literal))}"
    if isinstance(read, Several):
        item = _BY_READER.get(read.read, stored.removeprefix("tuple[").removesuffix(", ...]"))
        return f"{item} | Sequence[{item}]"
    return _BY_READER.get(read, stored)


def _typed_dict(name: str, base: str, types: dict[str, str]) -> str:
    lines = [f"    {keyword}: {annotation} | None\n" for keyword, annotation in types.items()]
    return f"class {name}({base}, total=False):\n" + "".join(lines)


if __name__ == "__main__":
    TARGET.write_text(source(), encoding="utf-8")
