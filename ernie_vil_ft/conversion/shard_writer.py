"""Writes a split as Arrow shards. docs/formats.md describes the columns."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa

from ernie_vil_ft.conversion.records import Record
from ernie_vil_ft.conversion.staging import Staged
from ernie_vil_ft.files.drafts import flush_to_disk
from ernie_vil_ft.files.reading import sha256_of
from ernie_vil_ft.formats.manifest import Shard

SHARD_BYTES = 256 << 20
_BATCH_BYTES = 8 << 20

_IMAGE = pa.struct([("bytes", pa.binary()), ("path", pa.string())])
_IMAGE_FEATURE = {"_type": "Image"}
_TEXT_FEATURE = {"_type": "Value", "dtype": "string"}
# Written out, since importing `datasets` takes seconds and its newer versions write types that 2.20 cannot read.
_COLUMNS = {
    "image": (_IMAGE, _IMAGE_FEATURE),
    "frames": (pa.list_(_IMAGE), {"_type": "Sequence", "feature": _IMAGE_FEATURE}),
    "captions": (pa.list_(pa.string()), {"_type": "Sequence", "feature": _TEXT_FEATURE}),
    "caption": (pa.string(), _TEXT_FEATURE),
    "label": (pa.string(), _TEXT_FEATURE),
    "tags": (pa.list_(pa.string()), {"_type": "Sequence", "feature": _TEXT_FEATURE}),
    "image_id": (pa.string(), _TEXT_FEATURE),
    "image_hash": (pa.string(), _TEXT_FEATURE),
    "group": (pa.string(), _TEXT_FEATURE),
}
_FEATURES = {name: feature for name, (_, feature) in _COLUMNS.items()}
SCHEMA = pa.schema(
    [(name, arrow_type) for name, (arrow_type, _) in _COLUMNS.items()],
    metadata={"huggingface": json.dumps({"info": {"features": _FEATURES}})},
)
# The prompts of each class, by its label.
Prompts = Mapping[str, tuple[str, ...]]


def stored_captions(record: Record, prompts: Prompts) -> tuple[str, ...]:
    """A record's own captions, or else the prompts of its class or its tags."""
    return record.captions or tuple(prompt for label in record.labels for prompt in prompts[label])


def write_split(folder: Path, split: str, rows: Sequence[Staged], prompts: Prompts) -> tuple[Shard, ...]:
    """Write the rows of a split into `folder`, as shards of up to SHARD_BYTES."""
    chunks = list(_chunks(rows, SHARD_BYTES))
    shards = []
    for number, chunk in enumerate(chunks):
        path = folder / f"{split}-{number:05d}-of-{len(chunks):05d}.arrow"
        with path.open("wb") as file, pa.ipc.new_stream(file, SCHEMA) as writer:
            for batch in _chunks(chunk, _BATCH_BYTES):
                writer.write_batch(pa.RecordBatch.from_pylist([_cells(row, prompts) for row in batch], SCHEMA))
        flush_to_disk(path)
        shards.append(Shard(file=path.name, rows=len(chunk), bytes=path.stat().st_size, sha256=sha256_of(path)))
    return tuple(shards)


def _chunks(rows: Sequence[Staged], limit: int) -> Iterator[list[Staged]]:
    """Consecutive rows of up to `limit` bytes together, and never an empty chunk."""
    chunk: list[Staged] = []
    size = 0
    for row in rows:
        if chunk and size + row.size > limit:
            yield chunk
            chunk = []
            size = 0
        chunk.append(row)
        size += row.size
    if chunk:
        yield chunk


def _cells(row: Staged, prompts: Prompts) -> dict[str, Any]:
    captions = stored_captions(row.record, prompts)
    pictures = [{"bytes": fetch(), "path": None} for fetch in row.pictures]
    return {
        "image": pictures[0],
        "frames": pictures if row.record.is_video else [],
        "captions": list(captions),
        "caption": next(iter(captions), None),
        "label": row.record.label,
        "tags": row.record.tags,
        "image_id": row.record.image_id,
        "image_hash": row.image_hash,
        "group": row.group,
    }
