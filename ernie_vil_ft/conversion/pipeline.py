"""Source to shards: read, check, decode, split, correct, write."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ernie_vil_ft.conversion.checks import (
    check_empty_classes,
    check_skipped_share,
    warn_of_gaps,
    without_empty_classes,
)
from ernie_vil_ft.conversion.class_names import name_classes, warn_of_codes
from ernie_vil_ft.conversion.corrections import apply_corrections, on_record, read_corrections
from ernie_vil_ft.conversion.earlier import (
    EarlierDataset,
    describe_kept,
    given_names,
    read_earlier,
    warn_of_seen_pictures,
)
from ernie_vil_ft.conversion.grouping import group_rows
from ernie_vil_ft.conversion.issues import find_copies, find_damage, find_small_classes, write_findings
from ernie_vil_ft.conversion.multi_label import merge_folder_copies
from ernie_vil_ft.conversion.reading import Reading, read_source
from ernie_vil_ft.conversion.records import DataIssue, Listing, with_reasons
from ernie_vil_ft.conversion.shard_writer import Prompts, stored_captions, write_split
from ernie_vil_ft.conversion.source import Source
from ernie_vil_ft.conversion.staging import Staged, stage_records, survey_records
from ernie_vil_ft.conversion.stratify import assign_splits, held_out_fractions
from ernie_vil_ft.conversion.workspace import open_workspace
from ernie_vil_ft.core.errors import Diagnostics, InputError
from ernie_vil_ft.core.messages import Message, counted, message, some
from ernie_vil_ft.core.observer import Observer
from ernie_vil_ft.core.parallel import evenly_spaced
from ernie_vil_ft.core.prompts import check_templates
from ernie_vil_ft.formats.manifest import (
    FINDINGS_NAME,
    MANIFEST_NAME,
    SPLITS,
    AppliedCorrection,
    Manifest,
    Shard,
    Skipped,
    SplitContents,
)
from ernie_vil_ft.formats.results.dataset import CorrectionCounts, SamplePair
from ernie_vil_ft.media.copies import copy_groups
from ernie_vil_ft.settings.convert import READING_SETTINGS, ConvertSettings
from ernie_vil_ft.settings.defaults import DEFAULT_DATASET
from ernie_vil_ft.settings.readers import read_settings
from ernie_vil_ft.tables.in_memory import PathOrTables

_SAMPLES_SHOWN = 4


@dataclass(frozen=True)
class Conversion:
    """What `convert` did, or in a dry run would do."""

    manifest: Manifest
    # How the source was read.
    description: Message
    samples: list[SamplePair]
    corrected: CorrectionCounts | None
    is_dry_run: bool


@dataclass(frozen=True)
class _Plan:
    """All that is known before anything is decoded."""

    reading: Reading
    fractions: dict[str, float]
    corrections: dict[str, AppliedCorrection]
    kept_names: dict[str, str]


def convert_source(path: PathOrTables, output: Path, given: dict[str, Any], observer: Observer) -> Conversion:
    """Turn the source at `path` into a dataset in `output`. `given` has the keywords of `convert`."""
    diagnostics = Diagnostics()
    settings = _read_settings(given, diagnostics)
    flags = dict(given)
    if os.path.abspath(output) != os.path.abspath(DEFAULT_DATASET):
        flags["output"] = output
    with open_workspace(output, settings.dry_run, diagnostics) as workspace:
        earlier = EarlierDataset()
        if not diagnostics.problems:
            earlier = read_earlier(workspace.folder, diagnostics)
        to_keep = EarlierDataset() if settings.reset else earlier
        kept_settings = to_keep.kept_settings([name for name, value in given.items() if value is not None])
        settings = replace(settings, **kept_settings)
        source = Source(path, settings, flags, workspace, diagnostics)
        plan = _plan(source, to_keep, observer)
        listing = plan.reading.listing
        rows = _stage(listing, source, observer)
        rows = without_empty_classes(listing, rows, settings, diagnostics)

        copies_of = _group_copies(rows, settings)
        copies = [copies_of[row.image_hash] for row in rows]
        is_named = bool(settings.group_column)
        rows = group_rows(rows, copies, to_keep.groups, is_named, _has_group_folders(listing))
        rows = assign_splits(rows, plan.fractions, to_keep.splits_to_keep(plan.fractions))

        # A dry run has no content hashes to match.
        kept_corrections = to_keep.kept_corrections([] if settings.dry_run else rows)
        kept_count = len({row.record.image_id for row in rows} & (kept_corrections.keys() - plan.corrections.keys()))
        plan = replace(plan, corrections=on_record({**kept_corrections, **plan.corrections}, rows, plan.reading))
        corrected = None
        if settings.corrections or kept_count:
            rows, corrected = apply_corrections(rows, plan.corrections, listing)
            rows = without_empty_classes(listing, rows, settings, diagnostics)
        if note := describe_kept(kept_settings, len(plan.kept_names), kept_count):
            observer.note(note.text)

        splits = _write_splits(rows, plan.reading, source)
        warn_of_gaps(splits, listing, plan.fractions, diagnostics)
        warn_of_seen_pictures(rows, earlier, diagnostics)
        issues = find_copies(rows, [copies_of[row.image_hash] for row in rows], diagnostics)
        issues += find_small_classes(_as_trained(rows, plan, settings), diagnostics)
        issues += find_damage(rows, diagnostics)
        manifest = _finish(splits, issues, plan, source)
    return Conversion(
        manifest=manifest,
        description=listing.description,
        samples=_samples(rows, _prompts(plan.reading)),
        corrected=corrected,
        is_dry_run=settings.dry_run,
    )


def convert_for_evaluation(
    path: PathOrTables,
    folder: Path,
    given: dict[str, Any],
    program: Sequence[object],
    observer: Observer,
    leaves_out_test: bool = False,
) -> Manifest:
    """Turn all of a source into the test split of a dataset in `folder`, whatever splits the source has.

    Nothing is held out, and a class may have one picture. The manifest lists each file that could not be used,
    and its warnings say so. `program` starts the commands in fixes, as ("ernie-ft", "eval", "--data") does.
    """
    diagnostics = Diagnostics()
    settings = _read_settings(given, diagnostics)
    with open_workspace(folder, settings.dry_run, diagnostics) as workspace:
        flags = {name: value for name, value in given.items() if name in READING_SETTINGS}
        source = Source(path, settings, flags, workspace, diagnostics, is_for_training=False, program=program)
        reading = read_source(source, observer)
        diagnostics.raise_problems()
        listing = reading.listing
        if leaves_out_test and not all(record.split == "test" for record in listing.records):
            reason = message("in-test-split", "in the source's test split")
            listing.left_out += [
                Skipped(record.image_id, reason) for record in listing.records if record.split == "test"
            ]
            listing.records = [record for record in listing.records if record.split != "test"]
        rows = [row.with_split("test") for row in _stage(listing, source, observer)]
        diagnostics.raise_problems()
        rows = group_rows(
            rows,
            [row.image_hash for row in rows],
            {},
            bool(settings.group_column),
            _has_group_folders(listing),
        )
        _warn_of_unscored(listing, rows, diagnostics)
        issues = find_copies(rows, [row.image_hash for row in rows], diagnostics)
        issues += find_damage(rows, diagnostics)
        return _finish(_write_splits(rows, reading, source), issues, _Plan(reading, {}, {}, {}), source)


def _read_settings(given: dict[str, Any], diagnostics: Diagnostics) -> ConvertSettings:
    settings = read_settings(ConvertSettings, given, diagnostics, joiner="-")
    with diagnostics.collecting():
        check_templates(settings.template)
    return settings


def _plan(source: Source, earlier: EarlierDataset, observer: Observer) -> _Plan:
    """Read the source and the corrections, and raise an InputError of every problem so far."""
    settings = source.settings
    diagnostics = source.diagnostics
    try:
        reading = read_source(source, observer)
    except InputError as error:
        diagnostics.problems += error.problems
        held_out_fractions(set(), settings, diagnostics)
        raise InputError(diagnostics.problems) from None
    if not settings.skip_empty_classes:
        check_empty_classes(reading.listing, reading.listing.records, diagnostics)
    kept_names = earlier.kept_names(reading.classes, reading.listing.class_names)
    if kept_names:
        names = {entry.label: entry.name for entry in reading.classes}
        reading = replace(
            reading, classes=name_classes(list(names), {**names, **kept_names}, settings.template, diagnostics)
        )
    warn_of_codes(reading.classes, diagnostics)
    fractions = held_out_fractions(reading.listing.given_splits, settings, diagnostics)
    corrections = {}
    if settings.corrections:
        with diagnostics.collecting():
            corrections = read_corrections(Path(settings.corrections), reading, settings.encoding, diagnostics)
    diagnostics.raise_problems()
    return _Plan(reading, fractions, corrections, kept_names)


def _stage(listing: Listing, source: Source, observer: Observer) -> list[Staged]:
    if source.settings.dry_run:
        rows, unreadable = survey_records(listing.records)
    else:
        source.workspace.begin()
        rows, unreadable = stage_records(listing.records, source.workspace, source.settings, observer)
    listing.skipped += unreadable
    check_skipped_share(listing, len(rows), source.settings.max_skipped, source.diagnostics)
    return merge_folder_copies(rows, listing)


def _group_copies(rows: Sequence[Staged], settings: ConvertSettings) -> dict[str, str]:
    """The group of copies of each content hash."""
    hashes = [row.image_hash for row in rows]
    signatures = None
    if settings.duplicates == "near" and not settings.dry_run:
        signatures = [row.signature for row in rows]
    return dict(zip(hashes, copy_groups(hashes, signatures)))


def _has_group_folders(listing: Listing) -> bool:
    return listing.kind == "classes" and not listing.has_tags


def _may_train_on_valid(plan: _Plan, settings: ConvertSettings) -> bool:
    return "valid" in plan.fractions and settings.valid_fraction is None


def _as_trained(rows: Sequence[Staged], plan: _Plan, settings: ConvertSettings) -> Sequence[Staged]:
    """The rows with the splits that a run which cross-validates gives them."""
    if not _may_train_on_valid(plan, settings):
        return rows
    return [row.with_split("train") if row.record.split == "valid" else row for row in rows]


def _prompts(reading: Reading) -> Prompts:
    return {entry.label: entry.prompts for entry in reading.classes}


def _write_splits(rows: Sequence[Staged], reading: Reading, source: Source) -> dict[str, SplitContents]:
    """Write the shards into the draft. A dry run only counts."""
    splits: dict[str, SplitContents] = {}
    for name in SPLITS:
        members = [row for row in rows if row.record.split == name]
        if not members:
            continue
        counts = Counter(label for row in members for label in row.record.labels)
        shards: tuple[Shard, ...] = ()
        if not source.settings.dry_run:
            shards = write_split(source.workspace.begin(), name, members, _prompts(reading))
        splits[name] = SplitContents(samples=len(members), classes=dict(sorted(counts.items())), shards=shards)
    return splits


def _finish(splits: Mapping[str, SplitContents], issues: Sequence[DataIssue], plan: _Plan, source: Source) -> Manifest:
    """Write the manifest and findings.csv into the draft. A dry run only builds the manifest."""
    listing = plan.reading.listing
    settings = source.settings
    labels: set[str] = set()
    for contents in splits.values():
        labels.update(contents.classes)
    manifest = Manifest(
        source=str(source.path),
        kind=listing.kind,
        image_size=settings.image_size,
        frames=settings.frames,
        held_out=plan.fractions,
        templates=settings.template,
        classes=tuple(entry for entry in plan.reading.classes if entry.label in labels),
        splits=dict(splits),
        skipped=(*listing.skipped, *listing.left_out),
        ignored=dict(listing.ignored),
        warnings=tuple(source.diagnostics.warnings),
        fit=settings.fit,
        corrections=tuple(plan.corrections.values()),
        class_names=given_names(plan.reading.classes, listing.class_names),
        has_tags=listing.has_tags,
        may_train_on_valid=_may_train_on_valid(plan, settings),
    )
    if not settings.dry_run:
        draft = source.workspace.begin()
        write_findings(draft / FINDINGS_NAME, listing, issues)
        manifest.write(draft / MANIFEST_NAME)
    return manifest


def _samples(rows: Sequence[Staged], prompts: Prompts) -> list[SamplePair]:
    """A few pairs from all through the source, as they are stored."""
    samples = []
    for record in evenly_spaced([row.record for row in rows], _SAMPLES_SHOWN):
        captions = stored_captions(record, prompts)
        samples.append(SamplePair(image_id=record.image_id, label=record.label, captions=list(captions)))
    return samples


def _warn_of_unscored(listing: Listing, rows: Sequence[Staged], diagnostics: Diagnostics) -> None:
    if listing.skipped:
        diagnostics.warning(
            "files-not-evaluated",
            "Left out, because they cannot be used ({count}): {files}. Correct or remove them.",
            count=counted(len(listing.skipped), "file"),
            files=with_reasons(listing.skipped, limit=5, separator="; "),
        )
    present = {label for row in rows for label in row.record.labels}
    if empty := [label for label in listing.class_places if label not in present]:
        diagnostics.warning(
            "classes-not-evaluated",
            "These classes have no usable image, and are left out: {labels}. Add images to them.",
            labels=some(empty, limit=20),
        )
