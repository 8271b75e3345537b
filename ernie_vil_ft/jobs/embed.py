"""The job of `embed`: bring an index up to date with some paths, encoding only what it does not hold."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ernie_vil_ft.core.errors import Diagnostics, Interrupted
from ernie_vil_ft.core.messages import message
from ernie_vil_ft.core.names import Precision
from ernie_vil_ft.core.observer import Observer
from ernie_vil_ft.files.drafts import require_writable_folder
from ernie_vil_ft.files.outputs import require_output_file
from ernie_vil_ft.formats.index_file import Entry, index_path, is_index, read_header
from ernie_vil_ft.formats.results.common import warned
from ernie_vil_ft.formats.results.index import EmbedResult
from ernie_vil_ft.formats.results.predictions import SkippedInput
from ernie_vil_ft.index.building import IndexBuilder, building
from ernie_vil_ft.index.features import FeatureFile
from ernie_vil_ft.index.listing import Listing, TableOptions, add_digests, count_removed, list_entries, merge_entries
from ernie_vil_ft.index.model_match import model_for_index, precision_conflict, require_model_of
from ernie_vil_ft.inference.model import LoadedModel
from ernie_vil_ft.inference.reader import nothing_read


@dataclass(frozen=True)
class EmbedOptions(TableOptions):
    """The flags of `embed`."""

    overwrite: bool = False
    image_features: Path | None = None
    text_features: Path | None = None


_DEFAULTS = EmbedOptions()


def model_for_embedding(
    output: Path, overwrite: bool, name: str | None, device: str | None, precision: Precision | None, observer: Observer
) -> LoadedModel:
    """The model to encode with. Where `name` or `precision` is left out, it is that of the index being added to."""
    path = index_path(output)
    header = None
    if path.is_file() and not overwrite:
        header = read_header(path)
    return model_for_index(header, name, device, observer, precision)


def run_embed(
    model: LoadedModel, paths: Sequence[Path], output: Path, options: EmbedOptions = _DEFAULTS
) -> EmbedResult:
    """Add what `paths` hold to the index at `output`, and remove what is gone from them."""
    diagnostics = Diagnostics()
    path = index_path(output)
    listing = list_entries(paths, options, diagnostics)
    with diagnostics.collecting():
        require_writable_folder(path.parent, "-o")
        _check_index(path, model, options.overwrite)
    feature_files = _feature_files(options)
    _check_feature_files(feature_files, path, listing, diagnostics)
    diagnostics.raise_problems()
    diagnostics.report_warnings(model.observer.warn)

    with building(path, model) as builder:
        # Another run may have finished between the check and the lock.
        _check_index(path, model, options.overwrite)
        earlier = [] if options.overwrite else builder.read_index()
        builder.read_unfinished(diagnostics)
        add_digests(listing, {entry.path: entry for entry in earlier}, model.observer)
        merged = merge_entries(earlier, listing)
        new = [entry for entry in merged if entry.digest not in builder.store]
        try:
            if new:  # Otherwise the model is not even loaded.
                builder.encode(new, listing, diagnostics)
            rows = _publish(builder, merged, listing, options.overwrite)
        except KeyboardInterrupt:
            raise _save_interrupted(builder, merged, new, options.overwrite) from None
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


def _check_index(path: Path, model: LoadedModel, overwrite: bool) -> None:
    """What lies at `path` must be an index: of this model and precision, unless it is to be replaced."""
    if not os.path.lexists(path):
        return
    if overwrite and path.is_file() and is_index(path):
        return
    header = read_header(path)
    require_model_of(path, header, model)
    if header.precision != str(model.options.precision):
        raise precision_conflict(path, header.precision, str(model.options.precision))


def _feature_files(options: EmbedOptions) -> list[FeatureFile]:
    files = []
    if options.image_features:
        files.append(FeatureFile("image", options.image_features))
    if options.text_features:
        files.append(FeatureFile("text", options.text_features))
    return files


def _check_feature_files(files: Sequence[FeatureFile], index: Path, listing: Listing, diagnostics: Diagnostics) -> None:
    written = {os.path.realpath(index)}
    for file in files:
        inputs = {*listing.files, *listing.tables, *(entry.path for entry in listing.entries)}
        with diagnostics.collecting():
            require_output_file(file.path, file.flag, map(Path, inputs))
            file.check_ids(listing.entries)
        if os.path.realpath(file.path) in written:
            diagnostics.error(
                "features-over-other-output",
                "{flag} {path} is also the index, or the other feature file.",
                fix="pass another file as {flag}.",
                flag=file.flag,
                path=file.path,
            )
        written.add(os.path.realpath(file.path))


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
