"""From a source to its records and classes, checked for sense. Nothing is decoded yet."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path

from ernie_vil_ft.conversion.class_names import given_names, merge_spellings, name_classes, read_class_names
from ernie_vil_ft.conversion.garbled import keep_out_garbled_text
from ernie_vil_ft.conversion.multi_label import settle_task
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

# With tags, a row that was passed over for one of these reasons may be a picture with no tag.
_NO_LABEL = {"row-without-meaning", "sample-without-meaning", "not-annotated", "not-a-list-line"}


@dataclass(frozen=True)
class Reading:
    """What a source lists, and the classes of its records."""

    listing: Listing
    classes: tuple[ClassPrompts, ...]


def read_source(source: Source, observer: Observer) -> Reading:
    """Read a source of any kind. Raises InputError, or adds to the source's diagnostics, if it makes no sense."""

    def checked_listing(opened: Source) -> Listing:
        warning_count = len(opened.diagnostics.warnings)
        listing = list_source(opened)
        check_label_lengths(listing)
        keep_out_garbled_text(listing, given_names(listing, opened), opened)
        merge_spellings(listing, opened)
        settle_task(listing, opened)
        passed_over = {entry.reason.code for entry in listing.skipped + listing.left_out}
        if (
            listing.has_tags
            and not opened.settings.task
            and passed_over & _NO_LABEL
            and not opened.diagnostics.problems
        ):
            del opened.diagnostics.warnings[warning_count:]
            return checked_listing(replace(opened, settings=replace(opened.settings, task="tags")))
        if listing.has_tags:
            merge_spellings(listing, opened)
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
    used = {label for record in listing.records for label in record.labels}
    return name_classes(sorted(used), names, settings.template, source.diagnostics)
