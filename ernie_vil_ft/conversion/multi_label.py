"""Settles whether a source's labels are classes, tags or captions. "cat,dog" never becomes a class unasked."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import chain

from ernie_vil_ft.conversion.records import Listing, Record, skipped_at, with_note, with_reasons, without_meaning
from ernie_vil_ft.conversion.source import Source, choose_from
from ernie_vil_ft.conversion.staging import Staged
from ernie_vil_ft.core.errors import InputError, input_error
from ernie_vil_ft.core.messages import message, some
from ernie_vil_ft.core.text import shortened
from ernie_vil_ft.formats.manifest import Skipped
from ernie_vil_ft.settings.convert import DEFAULT_MAX_SKIPPED

_SEPARATORS = re.compile(r"\s*[;|；、｜\n]\s*")
# These also stand inside single names: "sunglasses, shades", "salt & pepper", "orange juice".
_COMMAS = re.compile(r"\s*[,，]\s*")
_SIGNS = re.compile(r"\s*[/+&\\／＋＆]\s*")
_SPACES = re.compile(r"\s+")
_NUMBERS = re.compile(r"\[\d+([,\s]+\d+)*\]|\d+(\s+\d+)+")
# With fewer different labels, words that recur are no sign of a list.
_MIN_LABELS_OF_WORDS = 8


@dataclass(frozen=True)
class _Joined:
    """The labels that seem to join several, each with its parts. `is_sure` where they can hardly be single names."""

    parts: dict[str, list[str]]
    is_sure: bool = False


def settle_task(listing: Listing, source: Source) -> None:
    """Leave every record with tags, or none. Raises InputError where the labels could be meant either way."""
    task = source.settings.task
    if task == "captions":
        _as_captions(listing)
        return
    if task and not listing.class_places:
        raise input_error(
            "task-without-labels",
            "--task is {task}, but {source} has no labels.",
            fix="name their column with --label-column, or leave --task out.",
            settings=["task"],
            task=task,
            source=source.path,
        )
    joined = _joined_labels(listing, source)
    if task == "tags" or (task is None and _are_plainly_tags(listing, joined, source)):
        _as_tags(listing, joined)
    else:
        _as_classes(listing, joined, source)


def merge_folder_copies(rows: Sequence[Staged], listing: Listing) -> list[Staged]:
    """Where folders give tags, the copies of a file in several of them are one picture with all those tags."""
    if not listing.has_tags or not listing.is_of_folders:
        return list(rows)
    merged: dict[tuple[str, str | None], Staged] = {}
    for row in rows:
        key = (row.image_hash, row.record.split)
        first = merged.setdefault(key, row)
        if first is not row:
            merged[key] = first._replace(record=first.record.with_tags(first.record.labels + row.record.labels))
            reason = message("copy-gives-tag", "a copy of {path}, which has its tag", path=first.record.image_id)
            listing.left_out.append(Skipped(row.record.image_id, reason))
    return list(merged.values())


def _are_plainly_tags(listing: Listing, joined: _Joined, source: Source) -> bool:
    """A few pictures with two labels, among many with one, are more likely slips. --max-skipped says how few."""
    # Only a row of 0s leaves a record with nothing.
    if len(source.settings.label_column) > 1 or not all(record.labels or record.captions for record in listing.records):
        return True
    if listing.is_of_folders or (joined.parts and not joined.is_sure):
        return False
    several = sum(_has_list(record) or record.label in joined.parts for record in listing.records)
    relisted = len(_relisted(listing))
    if relisted > 1 and not listing.has_several_annotators:
        several += relisted
    share_of_slips = min(max(source.settings.max_skipped, DEFAULT_MAX_SKIPPED), 0.5)
    return several > share_of_slips * len(listing.records)


def _has_list(record: Record) -> bool:
    return record.label is None and len(record.labels) > 1


def _relisted(listing: Listing) -> set[str]:
    """The ids of the pictures that have a row for each of their labels."""
    doubles = [issue for issue in listing.issues if issue.finding == "listed under two classes"]
    return {issue.path for issue in doubles if issue.split == issue.other_split}


def _as_captions(listing: Listing) -> None:
    records = []
    for record in listing.records:
        names = [listing.class_names.get(label, label) for label in record.labels]
        if captions := tuple(dict.fromkeys([*record.captions, *names])):
            records.append(record._replace(label=None, tags=None, captions=captions))
        else:
            listing.skipped.append(skipped_at(record.image_id, without_meaning(), record.place))
    listing.records = records
    listing.class_places = {}
    _forget_double_listings(listing)


def _as_tags(listing: Listing, joined: _Joined) -> None:
    def parts_of(label: str) -> list[str]:
        return joined.parts.get(label, [label])

    places: dict[str, str] = {}
    for label, place in listing.class_places.items():
        for tag in parts_of(label):
            places.setdefault(tag, place)
    listing.class_places = places
    records = [record.with_tags(chain.from_iterable(map(parts_of, record.labels))) for record in listing.records]

    # Published test splits often withhold their labels.
    in_test = [record for record in records if record.split == "test"]
    if in_test and not any(record.tags or record.captions for record in in_test):
        reason = message("not-annotated", "it has no annotation")
        listing.left_out += [skipped_at(record.image_id, reason, record.place) for record in in_test]
        listing.given_splits.discard("test")
        records = [record for record in records if record.split != "test"]
    listing.records = records
    listing.has_tags = True
    listing.description = message("layout-with-tags", "{layout}, whose labels are tags", layout=listing.description)
    _forget_double_listings(listing)


def _forget_double_listings(listing: Listing) -> None:
    listing.issues = [issue for issue in listing.issues if issue.finding != "listed under two classes"]


def _as_classes(listing: Listing, joined: _Joined, source: Source) -> None:
    """Raise an InputError for pictures with several labels, unless --max-skipped allows them to be left out."""
    before = {label for record in listing.records for label in record.labels}
    kept = []
    left_out = []
    relisted = []
    relisted_ids = _relisted(listing)
    for record in listing.records:
        labels = joined.parts.get(str(record.label), record.labels)
        if not labels and not record.captions:
            listing.skipped.append(skipped_at(record.image_id, without_meaning(), record.place))
            continue
        if len(labels) > 1:
            reason = message(
                "several-labels", "several labels ({labels}); give one", labels=some(map(shortened, labels))
            )
            if record.label in joined.parts or record.label is None:
                left_out.append(skipped_at(record.image_id, reason, record.place))
                continue
            if record.image_id in relisted_ids:
                relisted.append(Skipped(record.image_id, reason))
        kept.append(record._replace(label=record.label or next(iter(record.labels), None), tags=None))
    listing.records = kept
    listing.skipped += left_out
    for label in before - {record.label for record in kept}:
        del listing.class_places[label]

    limit = source.settings.max_skipped
    # That a label joins several is our inference, so its rows are left out only at the user's word.
    lacks_consent = bool(joined.parts) and limit <= DEFAULT_MAX_SKIPPED
    is_too_many = len(left_out) + len(relisted) > limit * (len(kept) + len(listing.skipped))
    if (left_out and lacks_consent) or is_too_many:
        raise _refusal(listing, source, left_out + relisted, may_be_names=bool(joined.parts))
    if left_out:
        source.diagnostics.warning(
            "left-out-several-labels",
            "These have several labels, and were left out: {paths}. Give each one label, or pass --task tags.",
            paths=some(entry.path for entry in left_out),
        )
    if doubles := _double_listings(listing):
        source.diagnostics.warning(
            "listed-in-two-classes",
            "These are listed under two classes, and keep the first: {paths}. Remove the wrong rows, or pass "
            "--task tags.",
            paths=some(doubles.values()),
        )


def _double_listings(listing: Listing) -> dict[str, object]:
    listed: dict[str, object] = {}
    for issue in listing.issues:
        if issue.finding == "listed under two classes":
            both = message("first-and-second", "{first} and {second}", first=issue.label, second=issue.other_label)
            listed[issue.path] = with_note(issue.path, both)
    return listed


def _joined_labels(listing: Listing, source: Source) -> _Joined:
    """One source has one way to join labels, so the first that fits is taken."""
    labels = listing.class_places
    are_tags = source.settings.task == "tags"
    is_kind_given = source.settings.kind != "auto" and not are_tags
    if source.settings.task == "classes" or (listing.is_of_folders and is_kind_given):
        return _Joined({})
    # A list has said where each label ends.
    has_lists = any(map(_has_list, listing.records))
    if has_lists and len(source.settings.label_column) < 2:
        return _Joined({})

    separated = _split_at(_SEPARATORS, labels)
    if separated and (are_tags or _share_parts(separated, labels)):
        return _Joined(separated, is_sure=True)
    at_commas = _split_at(_COMMAS, labels)
    if is_kind_given:
        return _Joined(_of_other_labels(at_commas, labels), is_sure=True)
    numbers = {label: re.findall(r"\d+", label) for label in labels if _NUMBERS.fullmatch(label)}
    if any(len(parts) > 1 for parts in numbers.values()) and not listing.is_of_folders:
        return _Joined(numbers, is_sure=True)
    has_rows_of_several = any(len(record.labels) > 1 for record in listing.records)
    if at_commas and (_share_parts(at_commas, labels) or (are_tags and not has_rows_of_several)):
        is_list = bool(_of_other_labels(at_commas, labels)) or _parts_move(at_commas)
        return _Joined(at_commas, is_sure=is_list and not has_rows_of_several)
    if has_rows_of_several:
        return _Joined({})

    at_signs = _split_at(_SIGNS, labels)
    if _of_other_labels(at_signs, labels) or (are_tags and _share_parts(at_signs, labels)):
        return _Joined(at_signs)
    at_spaces = {} if listing.is_of_folders else _split_at(_SPACES, labels)
    uses = Counter(chain.from_iterable(at_spaces.values()))
    is_of_few_words = len(at_spaces) >= max(_MIN_LABELS_OF_WORDS, len(uses))
    if _parts_move(at_spaces) and (are_tags or is_of_few_words):
        return _Joined(at_spaces)
    return _Joined(_of_other_labels(at_spaces, labels))


def _split_at(separator: re.Pattern[str], labels: Collection[str]) -> dict[str, list[str]]:
    """The labels that hold the separator, with their parts."""
    parts = {label: list(filter(None, separator.split(label))) for label in labels if separator.search(label)}
    return {label: found for label, found in parts.items() if found}


def _share_parts(joined: dict[str, list[str]], labels: Collection[str]) -> bool:
    """Whether a part stands elsewhere too. "sunglasses, shades" is one name, because neither does."""
    uses = Counter(chain.from_iterable(map(set, joined.values())))
    return any(count > 1 or part in labels for part, count in uses.items())


def _of_other_labels(joined: dict[str, list[str]], labels: Collection[str]) -> dict[str, list[str]]:
    return {label: parts for label, parts in joined.items() if len(parts) > 1 and all(part in labels for part in parts)}


def _parts_move(joined: dict[str, list[str]]) -> bool:
    """In "cat,dog" and "dog,bird" a part changes its position. In "apple, red" and "pear, red" none does."""
    firsts = {parts[0] for parts in joined.values()}
    return any(not firsts.isdisjoint(parts[1:]) for parts in joined.values())


def _refusal(listing: Listing, source: Source, rows: Sequence[Skipped], may_be_names: bool) -> InputError:
    total = len(listing.records) + len(listing.skipped)
    lost = max(len(listing.skipped), len(rows)) / total
    percent = min(100, math.floor(100 * max(lost, DEFAULT_MAX_SKIPPED)) + 1)
    readings = [
        message(
            "if-labels-are-tags", "If a picture can have several tags: {command}", command=source.command(task="tags")
        )
    ]
    if may_be_names:
        readings.append(
            message(
                "if-joined-labels-are-names",
                "If each such label is the name of one class: {command}",
                command=source.command(task="classes"),
            )
        )
    readings += listing.other_readings
    if listing.records:
        readings.append(
            message(
                "if-few-have-several-labels",
                "To leave out such rows, or keep the first of a picture's rows: {command}",
                command=source.command(max_skipped=f"{percent}%"),
            )
        )
    return input_error(
        "multi-label",
        "{source} gives several labels to {count:,} of its {total:,} pictures, and a picture can have only one class.",
        detail="{rows}",
        fix=choose_from(readings),
        source=source.path,
        count=len(rows),
        total=total,
        rows=with_reasons(rows, limit=10),
    )
