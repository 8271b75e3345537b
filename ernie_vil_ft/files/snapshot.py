"""Notices that files were replaced between two reads, so that parts of two models are never mixed."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from ernie_vil_ft.core.errors import input_error


@dataclass(frozen=True)
class Snapshot:
    """The size and time of some files of a folder, or None for one that was not there."""

    folder: Path
    stamps: Mapping[str, tuple[int, int] | None]

    @classmethod
    def of(cls, folder: Path, names: Iterable[str]) -> Snapshot:
        """Take it before the first of the files is read."""
        return cls(folder, {name: _stamp(folder / name) for name in names})

    @contextmanager
    def unchanged(self) -> Iterator[None]:
        """Read the files in this block. Raises InputError if they have changed before or during it."""
        self._require_unchanged()
        try:
            yield
        finally:
            self._require_unchanged()

    def _require_unchanged(self) -> None:
        if self != Snapshot.of(self.folder, self.stamps):
            raise input_error(
                "model-changed",
                "The model in {folder} has been replaced or removed since it was loaded.",
                fix="load it again.",
                folder=self.folder,
            )


def _stamp(path: Path) -> tuple[int, int] | None:
    if not path.exists():
        return None
    status = path.stat()
    return status.st_size, status.st_mtime_ns
