"""Finds what would fool the scores, and writes findings.csv."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from ernie_vil_ft.conversion.records import DataIssue, Finding, Listing, issue_between, with_reasons
from ernie_vil_ft.conversion.staging import Staged
from ernie_vil_ft.core.errors import Diagnostics
from ernie_vil_ft.core.messages import Message, counted, message, some
from ernie_vil_ft.files.spreadsheet import write_csv
from ernie_vil_ft.formats.manifest import SPLITS, Skipped

_FEWEST_IMAGES = 5
# More pictures than this under two classes are no slips.
_SLIP_SHARE = 0.05
_EXACT = message("exact-duplicate", "exact duplicate")


def find_copies(rows: Sequence[Staged], groups: Sequence[str], diagnostics: Diagnostics) -> list[DataIssue]:
    """The duplicates, leaks and pictures under two classes, with a warning for each kind."""
    members = defaultdict(list)
    for row, group in zip(rows, groups):
        members[group].append(row)
    issues = []
    for copies in members.values():
        issues += _issues_among(copies)

    leaks = [_with_splits(issue) for issue in issues if issue.finding == "leak"]
    if leaks:
        diagnostics.warning(
            "leak",
            "Leak: {count} duplicated in another split: {pairs}. "
            "Held-out copies of training images are left out of the scores. findings.csv lists all pairs.",
            count=counted(len(leaks), "held-out image"),
            pairs=some(leaks, separator="; "),
        )
    conflicts = [_with_labels(issue) for issue in issues if issue.finding == "two classes"]
    if conflicts:
        diagnostics.warning(
            "picture-in-two-classes",
            "One picture seems to be filed under two classes: {pairs}. Look at each pair in findings.csv, and correct "
            "any class that is wrong. Keep both if they differ in a way that matters, such as a detail or a direction.",
            pairs=some(conflicts, separator="; "),
        )
    are_exact = [issue.detail == _EXACT.text for issue in issues if issue.finding == "two classes"]
    if sum(are_exact) > _SLIP_SHARE * len(rows):
        diagnostics.warning(
            "copies-may-be-tags",
            "If a picture is filed under each label that applies to it, convert again with --task tags.",
        )
    duplicates = [issue for issue in issues if issue.finding == "duplicate"]
    if duplicates:
        diagnostics.warning(
            "duplicates-kept",
            "{count} kept, each in the same split as its original, such as {pair}. "
            "None needs to be removed. findings.csv lists all pairs.",
            count=counted(len(duplicates), "exact or near duplicate"),
            pair=_with_splits(duplicates[0]),
        )
    return issues


def find_small_classes(rows: Sequence[Staged], diagnostics: Diagnostics) -> list[DataIssue]:
    """The classes with very few training images, with a warning."""
    counts = Counter(label for row in rows if row.record.split == "train" for label in row.record.labels)
    small = {label: count for label, count in sorted(counts.items()) if count < _FEWEST_IMAGES}
    if small:
        diagnostics.warning(
            "small-classes",
            "These classes are very small, with under {fewest} training images: {classes}. Add more images.",
            fewest=_FEWEST_IMAGES,
            classes=some((f"{label} ({count})" for label, count in small.items()), limit=20),
        )
    issues = []
    for label, count in small.items():
        detail = message("class-size", "{count}", count=counted(count, "training image"))
        issues.append(DataIssue("small class", label=label, detail=detail.text))
    return issues


def find_damage(rows: Sequence[Staged], diagnostics: Diagnostics) -> list[DataIssue]:
    """The files that were kept in spite of a fault, with a warning."""
    issues = []
    faulty = []
    for row in rows:
        record = row.record
        finding: Finding = "partly damaged" if record.is_video else "unreadable metadata"
        for fault in row.faults:
            issues.append(DataIssue(finding, record.image_id, record.label, record.split, detail=fault.text))
            faulty.append(Skipped(record.image_id, fault))
    if issues:
        diagnostics.warning(
            "kept-with-faults",
            "Kept in spite of a fault: {files}. Look at them, and replace any that is wrong. findings.csv lists all.",
            files=with_reasons(faulty, limit=5, separator="; "),
        )
    return issues


def write_findings(path: Path, listing: Listing, issues: Iterable[DataIssue]) -> None:
    """Write the listing's own issues, then `issues`, and then every skipped file."""
    skipped = listing.skipped + listing.left_out
    skipped_rows = [DataIssue("skipped", entry.path, detail=entry.reason.text) for entry in skipped]
    write_csv(path, DataIssue._fields, [*listing.issues, *issues, *skipped_rows])


def _issues_among(copies: Sequence[Staged]) -> list[DataIssue]:
    original, *others = sorted(copies, key=lambda row: SPLITS.index(row.record.split))
    first_with_hash = {original.image_hash: original}
    issues = []
    for copy in others:
        twin = first_with_hash.setdefault(copy.image_hash, copy)
        is_leak = original.record.split != copy.record.split
        is_conflict = len({original.record.label, copy.record.label} - {None}) > 1
        if is_leak:
            issues.append(_issue("leak", original, copy))
        if is_conflict:
            issues.append(_issue("two classes", original, copy))
        if not is_leak and not is_conflict:
            issues.append(_issue("duplicate", original if twin is copy else twin, copy))
    return issues


def _issue(finding: Finding, first: Staged, second: Staged) -> DataIssue:
    detail = message("near-duplicate", "near duplicate")
    if first.image_hash == second.image_hash:
        detail = _EXACT
    return issue_between(finding, first.record, second.record, detail.text)


def _with_splits(issue: DataIssue) -> Message:
    return _pair(f"{issue.path} ({issue.split})", f"{issue.other_path} ({issue.other_split})")


def _with_labels(issue: DataIssue) -> Message:
    return _pair(f"{issue.path} ({issue.label})", f"{issue.other_path} ({issue.other_label})")


def _pair(first: str, second: str) -> Message:
    return message("first-and-second", "{first} and {second}", first=first, second=second)
