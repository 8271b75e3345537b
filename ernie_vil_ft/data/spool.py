"""Decodes every record into one scratch file. Splits can be chosen only once it is known which files are sound."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import IO

from ernie_vil_ft.core.manifest import Skipped
from ernie_vil_ft.core.observer import Observer
from ernie_vil_ft.core.parallel import map_ahead
from ernie_vil_ft.data.records import Record
from ernie_vil_ft.media.decode import UnreadableMedia, decode, read_file
from ernie_vil_ft.media.stored import stored_bytes


@dataclass(frozen=True)
class Spooled:
    record: Record
    image_hash: str
    offset: int
    size: int

    def read(self, spool: IO[bytes]) -> bytes:
        spool.seek(self.offset)
        return spool.read(self.size)


def _prepare(record: Record, shorter_side: int | None) -> tuple[str, bytes] | Skipped:
    try:
        original = read_file(record.path)
        return hashlib.sha256(original).hexdigest()[:32], stored_bytes(original, decode(original, shorter_side))
    except UnreadableMedia as reason:
        return Skipped(record.image_id, str(reason))


def spool_records(
    records: Sequence[Record], spool: IO[bytes], shorter_side: int | None, workers: int, observer: Observer
) -> tuple[list[Spooled], list[Skipped]]:
    kept, skipped = [], []
    with observer.progress("Converting", len(records), "file") as advance:
        for record, result in zip(records, map_ahead(partial(_prepare, shorter_side=shorter_side), records, workers)):
            if isinstance(result, Skipped):
                skipped.append(result)
            else:
                image_hash, data = result
                kept.append(Spooled(record, image_hash, spool.tell(), len(data)))
                spool.write(data)
            advance(1)
    return kept, skipped
