"""Reads a converted dataset as docs/formats.md describes it, so that a measurement needs only the public API."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa


@dataclass(frozen=True)
class StoredSplit:
    """Each photo's bytes, label and first caption."""

    photos: list[bytes]
    labels: list[str]
    captions: list[str]


def read_split(data: Path, split: str) -> StoredSplit:
    """The rows of a split, in order. A split that the dataset lacks has none."""
    rows = []
    for shard in sorted(data.glob(f"{split}-*.arrow")):
        with pa.ipc.open_stream(str(shard)) as reader:
            rows += reader.read_all().to_pylist()
    return StoredSplit(
        photos=[row["image"]["bytes"] for row in rows],
        labels=[row["label"] for row in rows],
        captions=[row["caption"] for row in rows],
    )
