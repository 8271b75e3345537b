"""The feature files of PaddleNLP's example, which `embed` can write beside an index."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from ernie_vil_ft.core.errors import input_error
from ernie_vil_ft.core.messages import message, some
from ernie_vil_ft.core.names import TowerName
from ernie_vil_ft.formats.index_file import Entry
from ernie_vil_ft.formats.upstream_json import as_upstream_id, write_features
from ernie_vil_ft.index.digests import VectorStore


@dataclass(frozen=True)
class FeatureFile:
    """A file of the vectors of this run's images and videos, or of its texts."""

    tower: TowerName
    path: Path

    @property
    def flag(self) -> str:
        """The flag that names the file."""
        return f"--{self.tower}-features"

    def check_ids(self, entries: Iterable[Entry]) -> None:
        """Raise InputError unless the file would have rows, each with an id of its own."""
        own = self._own(entries)
        if not own:
            raise input_error(
                "no-features-to-write",
                "{flag} is given, but the paths hold nothing for it.",
                fix="name some images for --image-features and some texts for --text-features, or leave it out.",
                flag=self.flag,
            )
        counts = Counter(as_upstream_id(entry.id) for entry in own)
        shared = [f'"{entry.id}" ({entry.path})' for entry in own if counts[as_upstream_id(entry.id)] > 1]
        if not shared:
            return
        fix = message("fix-rename-files", "rename the files.")
        if self.tower == "text":
            fix = message("fix-give-text-ids", "give each line its own text_id.")
        raise input_error(
            "feature-ids-shared",
            "{flag} needs an id for each row, and these are shared: {shared}.",
            fix=fix,
            flag=self.flag,
            shared=some(shared),
        )

    def write(self, entries: Iterable[Entry], store: VectorStore) -> None:
        """Write the file, whole or not at all."""
        rows = ((entry.id, store[entry.digest]) for entry in self._own(entries))
        write_features(self.path, self.flag, f"{self.tower}_id", rows)

    def _own(self, entries: Iterable[Entry]) -> list[Entry]:
        wants_texts = self.tower == "text"
        return [entry for entry in entries if entry.is_text == wants_texts]
