"""The job of `embed`: bring an index up to date with some paths, encoding only what it does not hold."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ernie_vil_ft.core.errors import Diagnostics
from ernie_vil_ft.core.names import Precision
from ernie_vil_ft.core.observer import Observer
from ernie_vil_ft.files.drafts import require_writable_folder
from ernie_vil_ft.files.outputs import require_output_file
from ernie_vil_ft.formats.index_file import index_path, read_header
from ernie_vil_ft.formats.results.index import EmbedResult
from ernie_vil_ft.index.building import check_index, update_index
from ernie_vil_ft.index.features import FeatureFile
from ernie_vil_ft.index.listing import Listing, TableOptions, list_entries
from ernie_vil_ft.index.model_match import model_for_index
from ernie_vil_ft.inference.model import LoadedModel
from ernie_vil_ft.tables.in_memory import TablesInMemory


@dataclass(frozen=True)
class EmbedOptions(TableOptions):
    """The flags of `embed`."""

    overwrite: bool = False
    prune: bool = False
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
    model: LoadedModel, paths: Sequence[Path] | TablesInMemory, output: Path, options: EmbedOptions = _DEFAULTS
) -> EmbedResult:
    """Add what `paths` hold to the index at `output`, and remove what is gone from them."""
    diagnostics = Diagnostics()
    path = index_path(output)
    if options.prune and not paths and not options.overwrite:
        read_header(path)
        listing = Listing()
    else:
        listing = list_entries(paths, options, diagnostics)
    with diagnostics.collecting():
        require_writable_folder(path.parent, "-o")
        check_index(path, model, options.overwrite)
    feature_files = _feature_files(options)
    _check_feature_files(feature_files, path, listing, diagnostics)
    diagnostics.raise_problems()
    diagnostics.report_warnings(model.observer.warn)

    return update_index(path, model, listing, feature_files, options.overwrite, options.prune, diagnostics)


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
