"""Paths as callers of the Python API give them."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Protocol, Union

from ernie_vil_ft.core.errors import input_error

PathLike = Union[str, "os.PathLike[str]"]


class Tabular(Protocol):
    """A pandas DataFrame, or a Dataset or DatasetDict of `datasets`."""

    @property
    def shape(self) -> Any:
        """What all three have, and a path lacks."""


def path_of(path: PathLike) -> Path:
    """`path` as a Path, with ~ expanded."""
    if not isinstance(path, (str, os.PathLike)):
        raise input_error(
            "path-of-wrong-type",
            "A path is needed here, and the value is of type {type}.",
            fix="pass a str or a pathlib.Path.",
            type=type(path).__name__,
        )
    return Path(os.path.expanduser(path))


def require_no_table(values: object) -> None:
    """Raise InputError for a DataFrame, a dict or the like, since a loop over it gives its keys and not its values."""
    if isinstance(values, Mapping) or hasattr(type(values), "columns"):
        raise input_error(
            "table-for-a-list",
            "A list is needed here, and the value is of type {type}.",
            fix='pass one column, as in table["name"], or a list.',
            type=type(values).__name__,
        )


def paths_of(paths: PathLike | Iterable[PathLike]) -> list[Path]:
    """One path or several, as a list."""
    require_no_table(paths)
    if isinstance(paths, str) or not isinstance(paths, Iterable):
        return [path_of(paths)]
    return [path_of(path) for path in paths]


def optional_path(path: PathLike | None) -> Path | None:
    """As `path_of`, but None stays None."""
    if path is None:
        return None
    return path_of(path)


def names_of(models: PathLike | Iterable[PathLike]) -> list[str]:
    """One model or several, as they were given: a Path would turn ./tiny, a folder, into the name tiny."""
    require_no_table(models)
    if isinstance(models, (str, os.PathLike)):
        return [os.fspath(models)]
    return [os.fspath(model) for model in models]
