"""Brings an index up to date, encoding only the content that it has no vector for."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from ernie_vil_ft.core.errors import Diagnostics, InputError, Interrupted
from ernie_vil_ft.core.messages import counted, message, some
from ernie_vil_ft.core.parallel import batched
from ernie_vil_ft.core.signals import signals_deferred
from ernie_vil_ft.encoders.base import Encoder
from ernie_vil_ft.files.drafts import sole_writer
from ernie_vil_ft.files.outputs import full_disk_reported
from ernie_vil_ft.formats.index_file import Entry, Header, is_index, read_header, write_header
from ernie_vil_ft.formats.index_table import ROWS_A_CHUNK, DraftTable, remove_table, require_own_folder
from ernie_vil_ft.formats.results.common import SkippedFile, warned
from ernie_vil_ft.formats.results.index import EmbedResult
from ernie_vil_ft.formats.results.predictions import SkippedInput
from ernie_vil_ft.index.calibration import calibrate
from ernie_vil_ft.index.changes import Changes, EarlierRows, plan_changes, with_inherited_keys
from ernie_vil_ft.index.digests import VectorStore
from ernie_vil_ft.index.features import FeatureFile
from ernie_vil_ft.index.listing import Listing, add_digests
from ernie_vil_ft.index.model_match import precision_conflict, require_model_of
from ernie_vil_ft.index.reader import migrated, open_table, with_new_keys
from ernie_vil_ft.index.text_rows import reason_at
from ernie_vil_ft.inference.model import LoadedModel
from ernie_vil_ft.inference.reader import MediaReader, nothing_read

_UNFINISHED_PREFIX = ".ernie-ft-unfinished-"


class IndexBuilder:
    """Gathers vectors of one model and one precision, and writes them. It holds the lock of the index's folder.

    They come from the index, from an interrupted run, and by encoding.
    """

    def __init__(self, path: Path, model: LoadedModel, store: VectorStore, overwrite: bool) -> None:
        self.path = path
        self.store = store
        self.precision: str = str(model.options.precision)
        self._model = model
        self._overwrite = overwrite
        self._unfinished = path.with_name(_UNFINISHED_PREFIX + path.name)
        self._is_unfinished_used = overwrite
        self._published: Header | None = None
        self._table: DraftTable | None = None
        self._earlier: EarlierRows | None = None
        if path.exists() and not overwrite:
            self._open()
        elif path.exists():
            # Only for its keys and its readers. A damaged index has neither, and this is how it is replaced.
            with suppress(InputError):
                if read_header(path).table_version is not None:
                    self._open()

    def plan(self, listing: Listing, prune: bool) -> Changes:
        """Give the listed files their digests, and compare them with the rows that they may touch."""
        earlier = self._earlier
        if earlier is None:
            add_digests(listing, {}, self._model.observer)
            return plan_changes([], listing, prune)
        earlier.read_named(listing)
        add_digests(listing, {entry.path: entry for entry in earlier.entries}, self._model.observer)
        earlier.read_moved(listing)
        if self._overwrite:
            coming = with_inherited_keys(plan_changes([], listing, prune).coming, earlier.entries)
            return Changes([], [entry._replace(row=-1) for entry in coming], [])
        if prune:
            earlier.read_all()
        if not self._has_outdated_texts():
            return plan_changes(earlier.entries, listing, prune)
        earlier.read_with("kind", ["text"])
        changes = plan_changes(earlier.entries, listing, prune)
        leaving = set(changes.leaving)
        texts = [entry for entry in earlier.entries if entry.is_text and entry not in leaving]
        return replace(changes, leaving=[*changes.leaving, *texts], coming=[*changes.coming, *texts])

    def unchanged(self, changes: Changes) -> set[Entry]:
        """The rows that need not be written."""
        same = set(changes.leaving) & set(changes.coming)
        if self._has_outdated_texts():
            return {entry for entry in same if not entry.is_text}
        return same

    def read_vectors(self, entries: Iterable[Entry]) -> None:
        """Gather the vectors that the index has for these entries."""
        if self._table is None or self._earlier is None or self._overwrite:
            return
        is_outdated = self._has_outdated_texts()
        digests = {entry.digest for entry in entries if not (entry.is_text and is_outdated)}
        for found, vectors in self._table.take_vectors(self._earlier.ids_with("digest", digests)):
            self.store.add(found, vectors)
        self.store.embed_dim = self._table.header.width

    def read_unfinished(self, diagnostics: Diagnostics) -> None:
        """Gather what an interrupted `--overwrite` had encoded, if that was with this model and precision."""
        if not self._unfinished.is_file() or not is_index(self._unfinished):
            return
        try:
            header = read_header(self._unfinished)
            if header.model_fingerprint == self._model.fingerprint() and header.precision == self.precision:
                self._is_unfinished_used = True
                table = open_table(self._unfinished)
                for digests, vectors in table.take_vectors(table.outline()["_rowid"].to_pylist()):
                    self.store.add(digests, vectors)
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

    def write(self, removed: Sequence[Entry], added: Sequence[Entry]) -> DraftTable:
        """Change the table. Readers see nothing of it until `publish`."""
        if self._table is None:
            remove_table(self.path)
        if self._table is None or self._overwrite:
            self._table = DraftTable.empty(self.path, self._new_header())
        table = self._table
        header = replace(table.header, model=self._model.description.lasting_name)
        if self._has_outdated_texts():
            header = replace(header, model_fingerprint=self._model.fingerprint(), thresholds=None)
        table.header = header
        taken = {entry.key for entry in added}
        if self._earlier and not self._overwrite:
            taken.update(entry.key for entry in self._earlier.entries)
            # A row that has moved may hold the key that a new file at its old place would get.
            self._earlier.read_with("key", (entry.key for entry in with_new_keys(added, taken, 0)))
            taken.update(entry.key for entry in self._earlier.entries)
        keyed = with_new_keys(added, taken, header.next_row)
        table.change(removed, keyed, (self.store[entry.digest] for entry in keyed))
        return table

    def publish(self, table: DraftTable) -> None:
        """Switch readers to the changed table, and drop the unfinished index that it has used or outdated."""
        header = table.finished_header()
        if header != self._published:
            write_header(self.path, header)
        if self._is_unfinished_used and self._unfinished.is_file() and is_index(self._unfinished):
            remove_table(self._unfinished)
            self._unfinished.unlink()

    def calibrate(self, table: DraftTable, diagnostics: Diagnostics) -> None:
        """Bring approximate search and the thresholds of `no_match` up to date."""
        published = self._published.table_version if self._published else None
        calibrate(table, self._model, published, diagnostics)

    def save_unfinished(self, entries: Sequence[Entry]) -> None:
        """Keep the work of an interrupted `--overwrite` beside the index, which stays whole."""
        table = DraftTable.empty(self._unfinished, self._new_header())
        table.change([], entries, (self.store[entry.digest] for entry in entries))
        write_header(self._unfinished, table.finished_header())

    def _open(self) -> None:
        header = read_header(self.path)
        if header.table_version is None:
            remove_table(self.path)
            table = migrated(self.path, header)
        else:
            table = DraftTable.resume(self.path, header)
        self._earlier = EarlierRows(table)
        self._table = table
        self._published = header

    def _has_outdated_texts(self) -> bool:
        """`update` keeps a model's vectors of pictures, and changes those of texts."""
        return self._table is not None and self._table.header.model_fingerprint != self._model.fingerprint()

    def _new_header(self) -> Header:
        return Header(
            model=self._model.description.lasting_name,
            model_fingerprint=self._model.fingerprint(),
            width=self.store.embed_dim,
            rows=0,
            precision=self.precision,
        )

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


def update_index(
    path: Path,
    model: LoadedModel,
    listing: Listing,
    feature_files: Sequence[FeatureFile],
    overwrite: bool,
    prune: bool,
    diagnostics: Diagnostics,
) -> EmbedResult:
    """Add what `listing` holds to the index at `path`, and remove what is gone from it."""
    is_anything_listed = bool(listing.entries)
    with _building(path, model, overwrite) as builder:
        changes = builder.plan(listing, prune)
        unchanged = builder.unchanged(changes)
        removed = [entry for entry in changes.leaving if entry not in unchanged]
        wanted = [entry for entry in changes.coming if entry not in unchanged]
        builder.read_vectors([*wanted, *listing.entries] if feature_files else wanted)
        builder.read_unfinished(diagnostics)
        new = [entry for entry in wanted if entry.digest not in builder.store]
        try:
            if new:  # Otherwise the model need not be loaded.
                builder.encode(new, listing, diagnostics)
        except KeyboardInterrupt:
            raise _save_interrupted(builder, removed, wanted, new, overwrite) from None
        added = builder.with_vectors(wanted)
        if is_anything_listed and not (added or unchanged):
            raise nothing_read([SkippedInput(path=file["path"], reason=file["reason"]) for file in listing.skipped])
        table = _publish(builder, removed, added, diagnostics)
        for feature_file in feature_files:
            feature_file.write(builder.with_vectors(listing.entries), builder.store)
        encoded = len(builder.with_vectors(new))

    if changes.unreachable:
        diagnostics.warning(
            "indexed-files-unreachable",
            "Kept {files} that cannot be reached now: {paths}. If they are gone for good, pass --prune.",
            files=counted(len(changes.unreachable), "file"),
            paths=some((entry.path for entry in changes.unreachable), 3),
        )
    diagnostics.report_warnings(model.observer.warn)
    return {
        "index": str(path),
        "rows": table.header.rows,
        "encoded": encoded,
        "reused": table.header.rows - encoded,
        "removed": len({entry.row for entry in removed} - {entry.row for entry in added}),
        "precision": builder.precision,
        "skipped": listing.skipped,
        **warned(diagnostics.warnings),
    }


@contextmanager
def _building(path: Path, model: LoadedModel, overwrite: bool) -> Iterator[IndexBuilder]:
    """Lock the index's folder, and yield a builder. A full disk is an InputError."""
    folder = path.parent
    with sole_writer(folder, "-o"), full_disk_reported(folder), tempfile.TemporaryFile(dir=folder) as scratch:
        # Another run may have finished between the check and the lock.
        check_index(path, model, overwrite)
        yield IndexBuilder(path, model, VectorStore(scratch), overwrite)


def check_index(path: Path, model: LoadedModel, overwrite: bool) -> None:
    """What lies at `path` must be an index: of this model and precision, unless it is to be replaced."""
    require_own_folder(path)
    if not os.path.lexists(path):
        return
    if overwrite and path.is_file() and is_index(path):
        return
    header = read_header(path)
    require_model_of(path, header, model)
    if header.precision != str(model.options.precision):
        raise precision_conflict(path, header.precision, str(model.options.precision))


def _publish(
    builder: IndexBuilder, removed: Sequence[Entry], added: Sequence[Entry], diagnostics: Diagnostics
) -> DraftTable:
    """Once all is encoded, a signal loses nothing: the next run calibrates what this one could not."""
    table = None
    try:
        with signals_deferred():
            table = builder.write(removed, added)
        builder.calibrate(table, diagnostics)
    except KeyboardInterrupt:
        if table is None:
            raise
        builder.publish(table)
        raise _stopped_and_saved(builder) from None
    with signals_deferred():
        builder.publish(table)
    return table


def _save_interrupted(
    builder: IndexBuilder, removed: Sequence[Entry], wanted: Sequence[Entry], new: Sequence[Entry], overwrite: bool
) -> Interrupted:
    if not builder.with_vectors(new):
        return Interrupted(message("embed-stopped", "Stopped. The index is as it was."))
    if overwrite:
        builder.save_unfinished(builder.with_vectors(wanted))
        return Interrupted(
            message(
                "embed-overwrite-stopped",
                "Stopped, and saved what was encoded beside the index. Run the same command for the rest.",
            )
        )
    # A row whose successor is yet to be encoded stays, and so does its key.
    waiting = {entry.row for entry in wanted if entry.digest not in builder.store}
    ready = [entry for entry in removed if entry.row not in waiting]
    builder.publish(builder.write(ready, builder.with_vectors(wanted)))
    return _stopped_and_saved(builder)


def _stopped_and_saved(builder: IndexBuilder) -> Interrupted:
    return Interrupted(
        message(
            "embed-stopped-and-saved",
            "Stopped, and saved what was encoded in {path}. Run it again for the rest.",
            path=builder.path,
        )
    )
