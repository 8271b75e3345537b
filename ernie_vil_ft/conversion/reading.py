"""From a source to its records and classes, checked for sense. Nothing is decoded yet."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from ernie_vil_ft.conversion.class_names import given_names, merge_spellings, name_classes, read_class_names
from ernie_vil_ft.conversion.garbled import keep_out_garbled_text
from ernie_vil_ft.conversion.multi_label import settle_several_labels
from ernie_vil_ft.conversion.records import Listing, with_reasons
from ernie_vil_ft.conversion.sense import (
    check_captions,
    check_classes,
    check_label_lengths,
)
from ernie_vil_ft.conversion.source import Source
from ernie_vil_ft.conversion.sources.archives import read_in_archive, zip_around
from ernie_vil_ft.conversion.sources.detect import list_source
from ernie_vil_ft.core.errors import input_error
from ernie_vil_ft.core.messages import message, some
from ernie_vil_ft.core.observer import Observer
from ernie_vil_ft.core.prompts import DEFAULT_TEMPLATES, ClassPrompts


@dataclass(frozen=True)
class Reading:
    """What a source lists, and the classes of its records."""

    listing: Listing
    classes: tuple[ClassPrompts, ...]


def read_source(source: Source, observer: Observer) -> Reading:
    """Read a source of any kind. Raises InputError, or adds to the source's diagnostics, if it makes no sense."""

    def checked_listing(opened: Source) -> Listing:
        listing = list_source(opened)
        check_label_lengths(listing)
        keep_out_garbled_text(listing, given_names(listing, opened), opened)
        merge_spellings(listing, opened)
        settle_several_labels(listing, opened)
        check_classes(listing, opened)
        check_captions(listing, opened)
        return listing

    archive = zip_around(source.path)
    listing = read_in_archive(archive, source, checked_listing) if archive else checked_listing(source)
    note = message("reading-source", "Reading {source} as {kind}.", source=source.path, kind=listing.description)
    observer.note(note.text)
    if not listing.records and not source.diagnostics.problems:
        reasons = with_reasons(listing.skipped + listing.left_out)
        raise input_error(
            "nothing-listed",
            "{source} lists nothing that can be used.",
            detail="{reasons}",
            fix="correct the rows.",
            source=source.path,
            reasons=some(filter(None, [reasons, listing.advice]), separator="\n"),
        )
    return Reading(listing, _classes(listing, source))


def _classes(listing: Listing, source: Source) -> tuple[ClassPrompts, ...]:
    settings = source.settings
    names = dict(listing.class_names)
    if settings.class_names and listing.class_places:
        labels = sorted(listing.class_places)
        names.update(read_class_names(Path(settings.class_names), labels, settings.encoding, source.diagnostics))
    elif settings.class_names or (not listing.class_places and settings.template != DEFAULT_TEMPLATES):
        source.diagnostics.warning(
            "no-classes-to-name",
            "--class-names and --template have no effect on this data, which has captions and no classes. "
            "Leave them out.",
        )
    used = {record.label for record in listing.records if record.label is not None}
    return name_classes(sorted(used), names, settings.template, source.diagnostics)
