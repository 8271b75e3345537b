"""Keeps a picture with several labels from making a class of its own, such as "cat,dog"."""

from __future__ import annotations

import math
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from itertools import chain

from ernie_vil_ft.conversion.records import Listing, skipped_at, with_reasons
from ernie_vil_ft.conversion.source import Source, choose_from
from ernie_vil_ft.core.errors import InputError, input_error
from ernie_vil_ft.core.messages import Message, message, some
from ernie_vil_ft.core.text import shortened
from ernie_vil_ft.formats.manifest import Skipped
from ernie_vil_ft.settings.convert import DEFAULT_MAX_SKIPPED

_PUNCTUATION = re.compile(r"\s*[,;|，；、｜\n]\s*")
# These also stand inside single names: "orange juice", "salt & pepper".
_SIGNS = re.compile(r"\s*[/+&\\／＋＆]\s*")
_SIGNS_AND_SPACES = re.compile(rf"{_SIGNS.pattern}|\s+")
_NUMBERS = re.compile(r"\[?\d+([,;|\s]+\d+)+\]?")


def several_labels(labels: Sequence[str]) -> Message:
    """The reason to skip a row that has these labels."""
    return message("several-labels", "several labels ({labels}); give one", labels=some(map(shortened, labels)))


def settle_several_labels(listing: Listing, source: Source) -> None:
    """Raise an InputError for pictures with several labels, unless --max-skipped allows them to be left out."""
    joined = _joined_labels(listing, is_forced=source.settings.kind != "auto")
    may_be_names = bool(joined) and not _joined_labels(listing, is_forced=True)
    for record in listing.records:
        if record.label in joined:
            listing.skipped.append(skipped_at(record.image_id, several_labels(joined[record.label]), record.place))
    listing.records = [record for record in listing.records if record.label not in joined]
    for label in joined:
        del listing.class_places[label]

    rows = [entry for entry in listing.skipped if _has_several_labels(entry)]
    relisted = _relisted(listing)
    if not rows and not relisted:
        return
    total = len(listing.records) + len(listing.skipped)
    limit = source.settings.max_skipped
    # That a label joins several is our inference, so its rows are left out only at the user's word.
    lacks_consent = bool(joined) and limit <= DEFAULT_MAX_SKIPPED
    if lacks_consent or len(rows) + len(relisted) > limit * total:
        raise _refusal(listing, source, rows + relisted, may_be_names)
    if rows:
        source.diagnostics.warning(
            "left-out-several-labels",
            "These have several labels, and were left out: {paths}. To use them, give each one label.",
            paths=some(entry.path for entry in rows),
        )


def _has_several_labels(entry: Skipped) -> bool:
    return isinstance(entry.reason, Message) and entry.reason.code == "several-labels"


def _relisted(listing: Listing) -> list[Skipped]:
    """The pictures that have a row for each of their labels."""
    labels: defaultdict[str, dict[str, None]] = defaultdict(dict)
    for issue in listing.issues:
        if issue.finding == "listed under two classes" and issue.split == issue.other_split:
            labels[issue.path].update(dict.fromkeys([str(issue.label), str(issue.other_label)]))
    return [Skipped(path, several_labels(list(found))) for path, found in labels.items()]


def _joined_labels(listing: Listing, is_forced: bool) -> dict[str, list[str]]:
    """The labels that join several classes, each with its parts.

    "sunglasses, shades" is one name, because its parts appear nowhere else. With --kind, only a list of
    other classes counts.
    """
    labels = listing.class_places
    is_folder = listing.kind in ("classes", "subfolders", "names")
    if is_folder and is_forced:
        return {}
    parts_of = {label: list(filter(None, _PUNCTUATION.split(label))) for label in labels}
    uses = Counter(chain.from_iterable(parts_of.values()))
    first_parts = Counter(parts[0] for parts in parts_of.values() if parts)
    # In "cat,dog" and "dog,bird" a part changes its position. In "apple, red" and "pear, red" none does.
    moving = {part for part, count in first_parts.items() if count < uses[part]}
    joined = {}
    for label, parts in parts_of.items():
        if _are_classes(parts, labels):
            joined[label] = parts
        elif is_forced:
            continue
        elif _are_classes(_SIGNS.split(label), labels):
            joined[label] = _SIGNS.split(label)
        elif is_folder:
            continue
        elif _NUMBERS.fullmatch(label):
            joined[label] = re.findall(r"\d+", label)
        elif _are_classes(_SIGNS_AND_SPACES.split(label), labels):
            joined[label] = _SIGNS_AND_SPACES.split(label)
        elif len(parts) > 1:
            has_a_class = any(part in labels for part in parts)
            all_recur = all(uses[part] > 1 for part in parts)
            if has_a_class or (all_recur and moving):
                joined[label] = parts
    return joined


def _are_classes(parts: Sequence[str], labels: Collection[str]) -> bool:
    return len(parts) > 1 and all(part in labels for part in parts)


def _refusal(listing: Listing, source: Source, rows: Sequence[Skipped], may_be_names: bool) -> InputError:
    total = len(listing.records) + len(listing.skipped)
    lost = max(len(listing.skipped), len(rows)) / total
    percent = min(100, math.floor(100 * max(lost, DEFAULT_MAX_SKIPPED)) + 1)
    readings = [message("give-one-label", "Give each of them one label."), *listing.other_readings]
    if listing.records:
        readings.append(
            message(
                "if-few-have-several-labels",
                "To leave out such rows, or keep the first of a picture's rows: {command}",
                command=source.command(max_skipped=f"{percent}%"),
            )
        )
    if may_be_names:
        readings.append(
            message(
                "if-joined-labels-are-names",
                "If each such label is the name of one class: {command}",
                command=source.command(kind=listing.kind),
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
