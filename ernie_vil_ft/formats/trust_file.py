"""trust.npz: what a model has seen, and how far its answers can be trusted. docs/formats.md describes it.

A stock model has no such file, and a tuned one may lack it.
"""

from __future__ import annotations

import zipfile
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ernie_vil_ft.core.errors import input_error
from ernie_vil_ft.files.json_files import require_known_version

TRUST = "trust.npz"
FORMAT_VERSION = 1


@dataclass(frozen=True)
class SeenImages:
    """The first 64 bits of the content hashes of the images that a model and its ancestors have met, sorted.

    `is_complete` is false where an ancestor was tuned, and has no such list.
    """

    training: NDArray[np.uint64]
    validation: NDArray[np.uint64]
    is_complete: bool


@dataclass(frozen=True)
class HeldOutAnswers:
    """For each validation image: the probability of the model's best class, and whether that class was right."""

    confidence: NDArray[np.float32]
    is_right: NDArray[np.bool_]


@dataclass(frozen=True)
class TrainingProfile:
    """A summary of the training images' vectors. tasks/unknown.py builds and uses it.

    `thresholds` and `spreads` hold a value for each of its two scores.
    """

    photos: NDArray[np.float16]
    gamma: float
    coefficients: NDArray[np.float32]
    thresholds: NDArray[np.float32]
    spreads: NDArray[np.float32]


@dataclass(frozen=True)
class Trust:
    """A checkpoint has only `seen`. `answers` needs a validation split with classes."""

    seen: SeenImages
    answers: HeldOutAnswers | None = None
    profile: TrainingProfile | None = None


_PARTS = {"seen": SeenImages, "answers": HeldOutAnswers, "profile": TrainingProfile}


def write_trust(folder: Path, trust: Trust) -> None:
    """Write the file into a model folder or an export."""
    arrays: dict[str, Any] = {"format_version": FORMAT_VERSION}
    for part_name in _PARTS:
        part = getattr(trust, part_name)
        if part is None:
            continue
        for field in fields(part):
            arrays[f"{part_name}.{field.name}"] = getattr(part, field.name)
    np.savez(folder / TRUST, **arrays)


def read_trust(folder: Path) -> Trust | None:
    """Read the file of a model folder or an export. Returns None if it has none."""
    path = folder / TRUST
    if not path.exists():
        return None
    try:
        with path.open("rb") as file, np.load(file) as stored:
            arrays = {name: stored[name] for name in stored.files}
        version = arrays["format_version"].item()
        parts = _parts_of(arrays) if version == FORMAT_VERSION else {}
    except (OSError, ValueError, KeyError, EOFError, TypeError, zipfile.BadZipFile) as error:
        raise input_error(
            "trust-file-damaged",
            "{path} is damaged ({cause}).",
            fix="copy the model again. Without this file it still predicts, but cannot tell unknown photos.",
            path=path,
            cause=error,
        ) from error
    require_known_version(path, version, FORMAT_VERSION)
    return Trust(**parts)


def _parts_of(arrays: dict[str, NDArray[Any]]) -> dict[str, Any]:
    parts = {}
    for part_name, part_type in _PARTS.items():
        is_stored = any(name.startswith(f"{part_name}.") for name in arrays)
        if not is_stored and part_type is not SeenImages:
            continue
        values = {}
        for field in fields(part_type):
            array = arrays[f"{part_name}.{field.name}"]
            values[field.name] = array if array.ndim else array.item()
        parts[part_name] = part_type(**values)
    return parts


def nothing_seen(is_complete: bool) -> SeenImages:
    """An empty list of images."""
    return SeenImages(training=np.empty(0, np.uint64), validation=np.empty(0, np.uint64), is_complete=is_complete)
