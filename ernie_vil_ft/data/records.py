"""What a source reader hands to the rest of `convert`."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from ernie_vil_ft.core.manifest import Skipped


@dataclass(frozen=True)
class Record:
    """One image. `split` is None where the source leaves it to us."""

    image_id: str
    path: Path
    label: str | None = None
    captions: tuple[str, ...] = ()
    split: str | None = None


@dataclass
class Listing:
    """Every file of a source, each in exactly one of `records`, `skipped`, `left_out` and `ignored`."""

    records: list[Record] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)
    # Reported as skipped too, but sound, so --max-skipped does not count them.
    left_out: list[Skipped] = field(default_factory=list)
    ignored: Counter[str] = field(default_factory=Counter)
    # The folder of each class, in train if it has one there. A class with no record is an empty one.
    class_folders: dict[str, Path] = field(default_factory=dict)
    given_splits: set[str] = field(default_factory=set)
