"""The JSON files that ernie-ft writes, and their versions."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

from ernie_vil_ft.core.errors import input_error
from ernie_vil_ft.core.messages import Message


def read_json_object(path: Path, fix: str | Message) -> dict[str, Any]:
    """Read a file of ours that holds one JSON object. `fix` is the advice for one that does not."""
    try:
        content = json.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError, RecursionError) as error:
        raise input_error(
            "json-unreadable", "{path} cannot be read as JSON: {cause}.", fix=fix, path=path, cause=error
        ) from error
    if not isinstance(content, dict):
        raise input_error(
            "json-not-an-object",
            "{path} holds a JSON {type}, not an object.",
            fix=fix,
            path=path,
            type=type(content).__name__,
        )
    return content


def read_versioned_json(path: Path, format_name: str, newest: int, fix: str | Message) -> dict[str, Any]:
    """Read a file of the format `format_name`, in any version up to `newest`. `fix` is the advice if it is damaged."""
    content = read_json_object(path, fix)
    if content.get("format") != format_name:
        raise input_error(
            "foreign-json",
            '{path} was not written by ernie-ft: its "format" is not "{format}".',
            fix="pass another folder.",
            path=path,
            format=format_name,
        )
    require_known_version(path, content.get("format_version"), newest)
    return content


def write_json(path: Path, content: object) -> None:
    """Write indented JSON in UTF-8."""
    text = json.dumps(content, ensure_ascii=False, indent=2) + "\n"
    # A path that is not UTF-8 holds surrogates, and their backslash form is valid JSON.
    path.write_bytes(text.encode("utf-8", "backslashreplace"))


def require_known_version(path: Path, found: object, newest: int) -> None:
    """Raise InputError unless `found` is a format version that this release reads."""
    if not isinstance(found, int) or not 1 <= found <= newest:
        raise input_error(
            "format-too-new",
            "{path} has format version {found!r}, and this ernie-ft reads up to version {newest}.",
            fix="upgrade ernie-ft.",
            path=path,
            found=found,
            newest=newest,
        )
