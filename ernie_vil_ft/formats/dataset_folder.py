"""A dataset's folder, whose contents are replaced all or nothing.

If a writer dies while it publishes, readers find each file in one of two places: see files/publish.py.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from ernie_vil_ft.core.errors import input_error
from ernie_vil_ft.core.messages import some
from ernie_vil_ft.files.drafts import LOCK_NAME, sole_writer
from ernie_vil_ft.files.publish import JOURNAL, READY, finish_publishing, outdated_names, publishing, write_journal
from ernie_vil_ft.formats.manifest import FINDINGS_NAME, MANIFEST_NAME, SHARD_NAME, Manifest


@dataclass(frozen=True)
class DataFolder:
    """A folder that holds a dataset, or is about to."""

    path: Path

    def file(self, name: str) -> Path:
        """Where the dataset's file of this name is now."""
        waiting = self.path / READY / name
        if waiting.exists():
            return waiting
        return self.path / name

    def has_manifest(self) -> bool:
        """Whether a dataset was ever committed here."""
        return self.file(MANIFEST_NAME).is_file()

    def manifest(self) -> Manifest:
        """Read the manifest. Raises InputError."""
        return Manifest.read(self.file(MANIFEST_NAME))

    def unlisted_shards(self) -> list[str]:
        """Files that are named like our shards, but that we have no record of writing."""
        owned = _shard_names(self.path) | _shard_names(self.path / READY) | set(outdated_names(self.path))
        names = sorted(path.name for path in self.path.glob("*.arrow"))
        return [name for name in names if SHARD_NAME.fullmatch(name) and name not in owned]

    def require_replaceable(self) -> None:
        """Raise InputError if a new dataset could overwrite a file that is not ours."""
        if (self.path / FINDINGS_NAME).exists() and not self.has_manifest():
            raise input_error(
                "foreign-findings",
                "{path} is not ours to overwrite.",
                fix="pass another folder as -o.",
                path=self.path / FINDINGS_NAME,
            )
        foreign = self.unlisted_shards()
        if foreign:
            raise input_error(
                "foreign-shards",
                "{folder} holds shards that no manifest of ernie-ft lists: {shards}.",
                fix="move them away, or pass another folder as -o.",
                folder=self.path,
                shards=some(foreign),
            )

    @contextmanager
    def replacing(self) -> Iterator[Path]:
        """Yield an empty folder to build in. It becomes the dataset if the block ends without an error."""
        made = [folder for folder in (self.path, *self.path.parents) if not folder.exists()]
        with sole_writer(self.path, "-o"):
            self._add_missing_journal()
            finish_publishing(self.path)
            self.require_replaceable()
            earlier = [MANIFEST_NAME, FINDINGS_NAME, *_shard_names(self.path)]
            try:
                with publishing(self.path, MANIFEST_NAME, earlier, "-o") as draft:
                    yield draft
            except BaseException:
                _remove_if_unused(made)
                raise

    def _add_missing_journal(self) -> None:
        """A dataset of version 1 may have been committed with no journal. The two manifests tell what is outdated."""
        ready = self.path / READY
        if (ready / MANIFEST_NAME).exists() and not (ready / JOURNAL).exists():
            write_journal(ready, MANIFEST_NAME, _shard_names(self.path) - _shard_names(ready))


def _shard_names(folder: Path) -> set[str]:
    if not (folder / MANIFEST_NAME).exists():
        return set()
    return {shard.file for shard in Manifest.read(folder / MANIFEST_NAME).shards}


def _remove_if_unused(folders: list[Path]) -> None:
    """Take back the folders that a failed first run made, innermost first."""
    try:
        for folder in folders:
            (folder / LOCK_NAME).unlink(missing_ok=True)
            folder.rmdir()
    except OSError:
        return  # Someone else uses it, or Windows holds the lock file. The error being raised matters more.
