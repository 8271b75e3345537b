"""Nested dataclasses of arrays as one .npz file, with no pickles."""

from __future__ import annotations

import io
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import MISSING, fields
from pathlib import Path
from typing import Any

import numpy as np

from ernie_vil_ft.core.errors import InputError, input_error
from ernie_vil_ft.core.messages import Message
from ernie_vil_ft.files.json_files import require_known_version

Arrays = Mapping[str, Any]


def write_parts(path: Path, version: int, parts: Mapping[str, Any]) -> None:
    """Write each field of each part that is not None, as "part.field"."""
    arrays: dict[str, Any] = {"format_version": version}
    for name, part in parts.items():
        if part is not None:
            arrays.update({f"{name}.{field.name}": getattr(part, field.name) for field in fields(part)})
    # Straight into a file, NumPy would report a full disk without its error number.
    content = io.BytesIO()
    np.savez(content, **arrays)
    path.write_bytes(content.getbuffer())


@contextmanager
def reading_parts(path: Path, newest: int, fix: Message) -> Iterator[Arrays]:
    """Yield the file's arrays. Whatever is wrong with them, also a ValueError of the block, is an InputError."""
    try:
        with path.open("rb") as file, np.load(file) as stored:
            arrays = {name: stored[name] for name in stored.files}
        require_known_version(path, arrays["format_version"].item(), newest)
        for name, array in arrays.items():
            require(array.dtype.kind in "biuf" and np.isfinite(array).all(), name)
        yield arrays
    except InputError:
        raise
    except (OSError, ValueError, KeyError, EOFError, TypeError, IndexError, zipfile.BadZipFile) as error:
        raise input_error(
            "trust-file-damaged", "{path} is damaged ({cause}).", fix=fix, path=path, cause=error
        ) from error


def part_of(arrays: Arrays, name: str, kind: Any) -> Any:
    """The dataclass `kind` from the arrays of that part, or None if there are none. A field with a default may lack."""
    if not any(key.startswith(f"{name}.") for key in arrays):
        return None
    values = {}
    for field in fields(kind):
        key = f"{name}.{field.name}"
        if key in arrays or field.default_factory is MISSING:
            values[field.name] = arrays[key] if arrays[key].ndim else arrays[key].item()
    return kind(**values)


def require(holds: object, name: str) -> None:
    """Raise ValueError, for `reading_parts`, unless what must hold of the array called `name` does."""
    if not holds:
        raise ValueError(f"{name} has impossible values")
