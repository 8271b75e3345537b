"""Source to shards: list, check, decode, split, write."""

from __future__ import annotations

import errno
import tempfile
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

from ernie_vil_ft.core.convert_settings import DEFAULT_VALID_FRACTION, ConvertSettings
from ernie_vil_ft.core.errors import Findings, InputError, refusal
from ernie_vil_ft.core.files import require_writable_folder
from ernie_vil_ft.core.machine import available_cores
from ernie_vil_ft.core.manifest import MANIFEST_NAME, SPLITS, Manifest, Skipped, SplitContents
from ernie_vil_ft.core.observer import Observer
from ernie_vil_ft.core.prompts import ClassPrompts, check_templates
from ernie_vil_ft.core.text import readable_name, some
from ernie_vil_ft.core.values import read_settings
from ernie_vil_ft.data.accounting import check_skipped_share, empty_classes, warn_of_gaps
from ernie_vil_ft.data.class_folders import read_class_folders
from ernie_vil_ft.data.class_names import name_classes, read_class_names
from ernie_vil_ft.data.folder import DataFolder
from ernie_vil_ft.data.records import Listing
from ernie_vil_ft.data.shard_reader import open_shards
from ernie_vil_ft.data.shard_writer import write_split
from ernie_vil_ft.data.splitting import hold_out
from ernie_vil_ft.data.spool import Spooled, spool_records
from ernie_vil_ft.data.walk import walk


def convert_source(source: Path, output: Path, given: dict[str, Any], observer: Observer) -> dict[str, Any]:
    findings = Findings()
    settings = read_settings(ConvertSettings, given, findings, joiner="-")
    folder = DataFolder(output)
    with findings.collecting():
        check_templates(settings.template)
    with findings.collecting():
        require_writable_folder(output, "-o")
        folder.require_replaceable()
    listing = Listing()
    classes: tuple[ClassPrompts, ...] = ()
    with findings.collecting():
        listing = _list_source(source, output, findings)
        classes = _classes(listing, settings, findings)
    fractions = _fractions(listing, settings, findings)
    findings.raise_problems()

    try:
        with folder.replacing() as draft, tempfile.TemporaryFile(dir=draft) as spool:
            kept = _decode(listing, spool, settings, findings, observer)
            kept = _assign_splits(kept, fractions, _earlier_splits(folder, fractions, findings))
            labels = {one.record.label for one in kept}
            classes = tuple(one for one in classes if one.label in labels)
            splits = _write_splits(draft, kept, spool, classes)
            expected = listing.given_splits | set(fractions)
            warn_of_gaps({name: split.classes for name, split in splits.items()}, expected, findings)
            manifest = Manifest(
                source=str(source),
                image_size=settings.image_size,
                held_out=fractions,
                templates=settings.template,
                classes=classes,
                splits=splits,
                skipped=(*listing.skipped, *listing.left_out),
                ignored=dict(listing.ignored),
                warnings=tuple(findings.warnings),
            )
            manifest.write(draft / MANIFEST_NAME)
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        fix = "free some space, lower --image-size, or pass a folder on another disk as -o."
        raise refusal(f"There is no room in {output}: {error.strerror}. Nothing there was changed.", fix) from error
    return manifest.summary(output)


def _list_source(source: Path, output: Path, findings: Findings) -> Listing:
    if not source.is_dir():
        state = "is a file" if source.exists() else f"does not exist (looked for {source.absolute()})"
        raise refusal(f"The source {source} {state}.", "pass the folder that holds your class folders.")
    if source.resolve() == output.resolve():
        raise refusal(f"-o {output} is the source itself.", "pass another folder as -o.")
    tree = walk(source, exclude=output)
    for parts, reason in tree.unreadable.items():
        findings.refuse(f"{tree.path(parts)}: {reason}.", "give yourself access to it, or move it out of the source.")
    if tree.loops:
        links = some(readable_name("/".join(parts)) for parts in tree.loops)
        findings.warn(f"These links lead back to a folder above them, and were not followed: {links}.")
    listing = read_class_folders(tree, findings)
    listing.ignored += tree.ignored
    return listing


def _classes(listing: Listing, settings: ConvertSettings, findings: Findings) -> tuple[ClassPrompts, ...]:
    empty = empty_classes(listing, listing.records, settings.skip_empty_classes, findings)
    labels = sorted(listing.class_folders)
    names = read_class_names(Path(settings.class_names), labels, findings) if settings.class_names else {}
    return name_classes([label for label in labels if label not in empty], names, settings.template, findings)


def _fractions(listing: Listing, settings: ConvertSettings, findings: Findings) -> dict[str, float]:
    """The shares to hold out of the training images. Splits that the source gives are kept as they are."""
    valid = settings.valid_fraction
    if valid is None:
        valid = 0.0 if listing.given_splits else DEFAULT_VALID_FRACTION
    fractions = {split: share for split, share in (("valid", valid), ("test", settings.test_fraction)) if share}
    if sum(fractions.values()) >= 1:
        what = f"--valid-fraction {valid} and --test-fraction {settings.test_fraction} leave nothing to train on."
        findings.refuse(what, "lower them until they add up to less than 1.")
    for split in sorted(listing.given_splits & set(fractions)):
        findings.warn(f"--{split}-fraction was not used: the source has its own {split} split.")
        del fractions[split]
    return fractions


def _decode(
    listing: Listing, spool: IO[bytes], settings: ConvertSettings, findings: Findings, observer: Observer
) -> list[Spooled]:
    """The rows to write. Adds every other record to the listing's skipped or left-out files."""
    workers = available_cores() if settings.workers is None else settings.workers
    kept, unreadable = spool_records(listing.records, spool, settings.image_size, workers, observer)
    listing.skipped += unreadable
    check_skipped_share(listing.skipped, len(kept), settings.max_skipped, findings)
    empty = empty_classes(listing, [one.record for one in kept], settings.skip_empty_classes, findings)
    orphans = [one.record for one in kept if one.record.label in empty]
    listing.left_out += [Skipped(record.image_id, "its class has no training image") for record in orphans]
    kept = [one for one in kept if one.record.label not in empty]
    if not findings.problems and not any(one.record.split in (None, "train") for one in kept):
        findings.refuse("No image is left to train on.", "add a train split with images.")
    findings.raise_problems()
    return kept


def _earlier_splits(folder: DataFolder, fractions: dict[str, float], findings: Findings) -> dict[str, str]:
    """Where each picture was in the data set being replaced, if that one was split in the same way."""
    if not fractions or not folder.has_manifest() or (manifest := folder.manifest()).held_out != fractions:
        return {}
    try:
        splits = [open_shards(folder, manifest, name) for name in ("train", *fractions) if name in manifest.splits]
    except InputError:
        findings.warn(f"The earlier data set in {folder.path} was damaged, so the split was made afresh.")
        return {}
    return {sample.image_hash: split.name for split in splits for sample in split.samples}


def _assign_splits(kept: list[Spooled], fractions: dict[str, float], earlier: dict[str, str]) -> list[Spooled]:
    free = [(one.record.label, one.image_hash) for one in kept if one.record.split in (None, "train")]
    chosen = hold_out(free, fractions, earlier)
    return [
        replace(one, record=replace(one.record, split=chosen[one.image_hash]))
        if one.record.split in (None, "train")
        else one
        for one in kept
    ]


def _write_splits(
    draft: Path, kept: Sequence[Spooled], spool: IO[bytes], classes: Sequence[ClassPrompts]
) -> dict[str, SplitContents]:
    prompts = {one.label: one.prompts for one in classes}
    splits = {}
    for name in SPLITS:
        if rows := [one for one in kept if one.record.split == name]:
            counts = Counter(one.record.label for one in rows if one.record.label is not None)
            shards = write_split(draft, name, rows, spool, prompts)
            splits[name] = SplitContents(len(rows), dict(sorted(counts.items())), shards)
    return splits
