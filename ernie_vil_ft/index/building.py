"""Brings an index up to date, encoding only the content that it has no vector for."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import compress
from pathlib import Path

import numpy as np

from ernie_vil_ft.core.errors import Diagnostics, InputError, Interrupted
from ernie_vil_ft.core.messages import message
from ernie_vil_ft.core.parallel import batched
from ernie_vil_ft.core.vectors import Vectors
from ernie_vil_ft.encoders.base import Encoder
from ernie_vil_ft.files.drafts import sole_writer
from ernie_vil_ft.files.outputs import full_disk_reported, writing_file
from ernie_vil_ft.formats.index_file import (
    Entry,
    Header,
    entries_of,
    is_index,
    read_chunks,
    read_header,
    write_index,
)
from ernie_vil_ft.formats.results.common import SkippedFile, warned
from ernie_vil_ft.formats.results.index import EmbedResult
from ernie_vil_ft.formats.results.predictions import SkippedInput
from ernie_vil_ft.index.digests import VectorStore
from ernie_vil_ft.index.features import FeatureFile
from ernie_vil_ft.index.listing import Listing, add_digests, count_removed, merge_entries
from ernie_vil_ft.index.model_match import precision_conflict, require_model_of
from ernie_vil_ft.index.text_rows import reason_at
from ernie_vil_ft.inference.model import LoadedModel
from ernie_vil_ft.inference.reader import MediaReader, nothing_read

ROWS_A_CHUNK = 2048
_UNFINISHED_PREFIX = ".ernie-ft-unfinished-"


class IndexBuilder:
    """Gathers vectors of one model and one precision: from the index, from an interrupted run, and by encoding."""

    def __init__(self, path: Path, model: LoadedModel, store: VectorStore) -> None:
        self.path = path
        self.store = store
        self.precision: str = str(model.options.precision)
        self._model = model
        self._unfinished = path.with_name(_UNFINISHED_PREFIX + path.name)
        self._is_unfinished_used = False

    def read_index(self) -> list[Entry]:
        """Gather the vectors of the index, if there is one yet, and return its entries."""
        if not self.path.exists():
            return []
        return self._gather(self.path, read_header(self.path))

    def read_unfinished(self, diagnostics: Diagnostics) -> None:
        """Gather what an interrupted `--overwrite` had encoded, if that was with this model and precision."""
        if not self._unfinished.is_file() or not is_index(self._unfinished):
            return
        try:
            header = read_header(self._unfinished)
            if header.model_fingerprint == self._model.fingerprint() and header.precision == self.precision:
                self._is_unfinished_used = True
                self._gather(self._unfinished, header)
        except InputError:
            self._is_unfinished_used = True
            diagnostics.warning(
                "unfinished-index-damaged",
                "{path}, which an interrupted run saved, is damaged. Its work is done again.",
                path=self._unfinished,
            )

    def encode(self, entries: Sequence[Entry], listing: Listing, diagnostics: Diagnostics) -> None:
        """Encode entries, and copies of one only once. Those that cannot be read go into `listing.skipped`."""
        distinct = {entry.digest: entry for entry in entries}.values()
        texts = [entry for entry in distinct if entry.is_text]
        pictures = [entry for entry in distinct if not entry.is_text]
        encoder = self._model.encoder(diagnostics, captions=[str(entry.text) for entry in texts])
        reasons = self._encode_pictures(pictures, listing, diagnostics)
        if texts:
            self._encode_texts(encoder, texts)
        for entry in entries:
            if entry.digest not in reasons:
                continue
            reason = reasons[entry.digest]
            if entry.is_in_arrow:
                reason = reason_at(reason, entry.id)
            listing.skipped.append(SkippedFile(path=entry.path, reason=reason))

    def with_vectors(self, entries: Sequence[Entry]) -> list[Entry]:
        """Those of the entries that have a vector."""
        return [entry for entry in entries if entry.digest in self.store]

    def publish(self, entries: Sequence[Entry], overwrite: bool) -> None:
        """Replace the index in one step, and drop the unfinished one that this has used or outdated."""
        self._write(self.path, entries)
        if self._is_unfinished_used or (overwrite and self._unfinished.is_file() and is_index(self._unfinished)):
            self._unfinished.unlink()

    def save_unfinished(self, entries: Sequence[Entry]) -> None:
        """Keep the work of an interrupted `--overwrite` beside the index, which stays whole."""
        self._write(self._unfinished, entries)

    def _gather(self, path: Path, header: Header) -> list[Entry]:
        entries = []
        for chunk in read_chunks(path, header):
            chunk_entries = entries_of(chunk.columns)
            # An update keeps the vectors of pictures, and changes those of texts.
            holds = ~chunk.is_text | (header.model_fingerprint == self._model.fingerprint())
            self.store.add([entry.digest for entry in compress(chunk_entries, holds)], chunk.vectors[holds])
            entries += chunk_entries
        return entries

    def _encode_pictures(self, entries: Sequence[Entry], listing: Listing, diagnostics: Diagnostics) -> dict[str, str]:
        """Returns the reason for each that could not be read, by digest."""
        if not entries:
            return {}
        named = [(entry.path, listing.media(entry)) for entry in entries]
        reader = MediaReader(self._model, diagnostics, use_cache=True)
        for indices, vectors in reader.embed(named, message("progress-encoding", "Encoding").text):
            self._use_precision(self._model.encoder(diagnostics).precision)
            self.store.add([entries[index].digest for index in indices], vectors)
        failed = [entry.digest for entry in entries if entry.digest not in self.store]
        return {digest: skipped["reason"] for digest, skipped in zip(failed, reader.skipped)}

    def _use_precision(self, precision: str) -> None:
        """Take the precision that really runs: int8 falls back where it fails its check."""
        if precision != self.precision and self.store.embed_dim:
            raise precision_conflict(self.path, self.precision, precision)
        self.precision = precision

    def _encode_texts(self, encoder: Encoder, entries: Sequence[Entry]) -> None:
        title = message("progress-encoding", "Encoding").text
        with self._model.observer.progress(title, len(entries), "text") as advance:
            for chunk in batched(entries, ROWS_A_CHUNK):
                vectors = encoder.embed_texts([str(entry.text) for entry in chunk])
                self.store.add([entry.digest for entry in chunk], vectors)
                advance(len(chunk))

    def _write(self, path: Path, entries: Sequence[Entry]) -> None:
        header = Header(
            model=self._model.description.lasting_name,
            model_fingerprint=self._model.fingerprint(),
            width=self.store.embed_dim,
            rows=len(entries),
            precision=self.precision,
        )
        with writing_file(path, "-o") as draft:
            write_index(draft, header, self._chunks(entries))

    def _chunks(self, entries: Sequence[Entry]) -> Iterator[tuple[list[Entry], Vectors]]:
        for chunk in batched(entries, ROWS_A_CHUNK):
            yield chunk, np.stack([self.store[entry.digest] for entry in chunk])


def update_index(
    path: Path,
    model: LoadedModel,
    listing: Listing,
    feature_files: Sequence[FeatureFile],
    overwrite: bool,
    diagnostics: Diagnostics,
) -> EmbedResult:
    """Add what `listing` holds to the index at `path`, and remove what is gone from it."""
    with _building(path, model) as builder:
        # Another run may have finished between the check and the lock.
        check_index(path, model, overwrite)
        earlier = [] if overwrite else builder.read_index()
        builder.read_unfinished(diagnostics)
        add_digests(listing, {entry.path: entry for entry in earlier}, model.observer)
        merged = merge_entries(earlier, listing)
        new = [entry for entry in merged if entry.digest not in builder.store]
        try:
            if new:  # Otherwise the model is not even loaded.
                builder.encode(new, listing, diagnostics)
            rows = _publish(builder, merged, listing, overwrite)
        except KeyboardInterrupt:
            raise _save_interrupted(builder, merged, new, overwrite) from None
        for feature_file in feature_files:
            feature_file.write(builder.with_vectors(listing.entries), builder.store)
        encoded = len(builder.with_vectors(new))

    diagnostics.report_warnings(model.observer.warn)
    return {
        "index": str(path),
        "rows": len(rows),
        "encoded": encoded,
        "reused": len(rows) - encoded,
        "removed": count_removed(earlier, rows),
        "precision": builder.precision,
        "skipped": listing.skipped,
        **warned(diagnostics.warnings),
    }


@contextmanager
def _building(path: Path, model: LoadedModel) -> Iterator[IndexBuilder]:
    """Lock the index's folder, and yield a builder. A full disk is an InputError."""
    folder = path.parent
    with sole_writer(folder, "-o"), full_disk_reported(folder), tempfile.TemporaryFile(dir=folder) as scratch:
        yield IndexBuilder(path, model, VectorStore(scratch))


def check_index(path: Path, model: LoadedModel, overwrite: bool) -> None:
    """What lies at `path` must be an index: of this model and precision, unless it is to be replaced."""
    if not os.path.lexists(path):
        return
    if overwrite and path.is_file() and is_index(path):
        return
    header = read_header(path)
    require_model_of(path, header, model)
    if header.precision != str(model.options.precision):
        raise precision_conflict(path, header.precision, str(model.options.precision))


def _publish(builder: IndexBuilder, merged: Sequence[Entry], listing: Listing, overwrite: bool) -> list[Entry]:
    if not builder.with_vectors(listing.entries):
        raise nothing_read([SkippedInput(path=file["path"], reason=file["reason"]) for file in listing.skipped])
    rows = builder.with_vectors(merged)
    builder.publish(rows, overwrite)
    return rows


def _save_interrupted(
    builder: IndexBuilder, merged: Sequence[Entry], new: Sequence[Entry], overwrite: bool
) -> Interrupted:
    if not builder.with_vectors(new):
        return Interrupted(message("embed-stopped", "Stopped. The index is as it was."))
    if overwrite:
        builder.save_unfinished(builder.with_vectors(merged))
        return Interrupted(
            message(
                "embed-overwrite-stopped",
                "Stopped, and saved what was encoded beside the index. Run the same command for the rest.",
            )
        )
    builder.publish(builder.with_vectors(merged), overwrite)
    return Interrupted(
        message(
            "embed-stopped-and-saved",
            "Stopped, and saved what was encoded in {path}. Run it again for the rest.",
            path=builder.path,
        )
    )
