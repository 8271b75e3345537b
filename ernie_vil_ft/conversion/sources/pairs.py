"""Gathers annotated pairs into one record for each image, however many lines list it."""

from __future__ import annotations

import os
import re
import unicodedata
from collections import Counter
from collections.abc import Hashable, Sequence
from functools import lru_cache
from pathlib import Path

from ernie_vil_ft.conversion.records import Listing, Record, issue_between, skipped_at, with_note
from ernie_vil_ft.conversion.source import Contents
from ernie_vil_ft.core.errors import Diagnostics
from ernie_vil_ft.core.messages import Message, counted, message, some
from ernie_vil_ft.formats.manifest import SPLITS, Skipped
from ernie_vil_ft.media.kinds import suffix_name

NOT_LISTED = message("not-listed", "no annotation lists it")
_N_HOT = re.compile(r"\[?\s*[01](\.0*)?([,;\s]+[01](\.0*)?)+\s*\]?")


class Pairs:
    """Fills `listing`, a line at a time."""

    def __init__(self, listing: Listing) -> None:
        self.listing = listing
        self._records: dict[Hashable, Record] = {}
        # For the images on several lines. A dict is a set that keeps its order.
        self._captions: dict[Hashable, dict[str, None]] = {}
        # A picture's captions usually follow one another.
        self._real_path = lru_cache(maxsize=16)(os.path.realpath)
        self._id_counts: Counter[str] = Counter()
        # Each group that was joined to another, with that other.
        self._joined_to: dict[str, str] = {}

    def skip(self, name: str, reason: Message, place: str) -> None:
        """Record a line that cannot be used. `name` is the file that it names, if any."""
        self.listing.skipped.append(skipped_at(name, reason, place))

    def leave_out(self, name: str, reason: Message, place: str) -> None:
        """Record a line that is sound, but holds no pair."""
        self.listing.left_out.append(skipped_at(name, reason, place))

    def note_annotations(self, path: Path) -> None:
        """Record that a file was read as annotations."""
        self.listing.annotations.add(os.path.realpath(path))

    def join_groups(self, groups: Sequence[str]) -> str:
        """Make one group of those that share a picture, and return its name. Empty if there are none."""
        names = {self._group_called(group) for group in groups if group}
        first = min(names, default="")
        self._joined_to.update(dict.fromkeys(names - {first}, first))
        return first

    def add_embedded(self, record: Record, key: Hashable) -> None:
        """Add a picture that lies inside another file, and is known by `key`. Such files often repeat a name."""
        if key not in self._records:
            self._id_counts[record.image_id] += 1
            if (count := self._id_counts[record.image_id]) > 1:
                record = record._replace(image_id=f"{record.image_id} ({count})")
        self.add(record, key)

    def add(self, record: Record, key: Hashable = None) -> None:
        """Add a line. A file is known by its real path, and anything else by `key`."""
        if isinstance(record.media, Path):
            key = self._real_path(record.media)
        if record.label is not None:
            record = record._replace(label=unicodedata.normalize("NFC", record.label))
        if record.tags:
            record = record._replace(tags=tuple(unicodedata.normalize("NFC", tag) for tag in record.tags))
        if record.split:
            self.listing.given_splits.add(record.split)
        if key in self._records:
            self._merge(key, record)
        else:
            self._records[key] = record

    def leave_out_test_class(self, label: str, reason: Message) -> None:
        """Leave out the pictures with this label and no caption, if only the test split has the label."""
        labelled = {key: record for key, record in self._records.items() if record.label == label}
        if not labelled or any(record.split != "test" or record.captions for record in labelled.values()):
            return
        for key, record in labelled.items():
            self.leave_out(record.image_id, reason, record.place)
            del self._records[key]
            self._captions.pop(key, None)
        self.listing.given_splits = {record.split for record in self._records.values() if record.split}

    def finish(self, contents: Contents | None, diagnostics: Diagnostics) -> Listing:
        """The whole listing. With `contents`, it also accounts for the files there that no annotation lists."""
        listing = self.listing
        for key, captions in self._captions.items():
            self._records[key] = self._records[key]._replace(captions=tuple(captions))
        for key, record in self._records.items():
            if record.group in self._joined_to:
                self._records[key] = record._replace(group=self._group_called(record.group))
        listing.records = _with_n_hot_read(list(self._records.values()))
        for record in listing.records:
            for label in record.labels:
                listing.class_places.setdefault(label, record.place)
        if contents:
            self._account_for_the_rest(contents, diagnostics)
        unplaced = [record.place or record.image_id for record in listing.records if not record.split]
        if listing.given_splits and unplaced:
            diagnostics.warning(
                "rows-without-split",
                "These have no split, and go to train: {places}. To hold them out, give them a split.",
                places=some(unplaced, limit=3, separator="; "),
            )
        _warn_of_double_listings(listing, diagnostics)
        return listing

    def _group_called(self, group: str) -> str:
        joined = []
        while group in self._joined_to:
            joined.append(group)
            group = self._joined_to[group]
        self._joined_to.update(dict.fromkeys(joined, group))  # So that a long chain is followed once.
        return group

    def _merge(self, key: Hashable, record: Record) -> None:
        first = self._records[key]
        if first.group != record.group:
            first = first._replace(group=self.join_groups([first.group, record.group]))
            self._records[key] = first
        if key not in self._captions:
            self._captions[key] = dict.fromkeys(first.captions)
        self._captions[key].update(dict.fromkeys(record.captions))
        if (first.labels, first.split) == (record.labels, record.split):
            return
        places = _both(first.place, record.place).text
        if first.label and record.label and first.label != record.label:
            self.listing.issues.append(issue_between("listed under two classes", first, record, places))
        if first.split and record.split and first.split != record.split:
            self.listing.issues.append(issue_between("listed in two splits", first, record, places))
        earlier_split = min(filter(None, (first.split, record.split)), key=SPLITS.index, default=None)
        labels = first.labels if first.labels == record.labels else tuple(dict.fromkeys(first.labels + record.labels))
        merged = first.with_labels(labels)._replace(split=earlier_split)
        self._records[key] = merged._replace(label=first.label or merged.label)

    def _account_for_the_rest(self, contents: Contents, diagnostics: Diagnostics) -> None:
        listing = self.listing
        reported = {entry.path for entry in listing.skipped + listing.left_out}
        unlisted = []
        for parts in contents.tree.files:
            path = contents.tree.path(parts)
            name = contents.tree.name(parts)
            real_path = os.path.realpath(path)
            if real_path in listing.annotations:
                listing.ignored["annotations"] += 1
            elif parts not in contents.media:
                if real_path not in self._records:
                    listing.ignored[suffix_name(path)] += 1
            elif real_path not in self._records and name not in reported:
                unlisted.append(name)
        listing.left_out += [Skipped(name, NOT_LISTED) for name in unlisted]
        if unlisted:
            diagnostics.warning(
                "unlisted-files",
                "Left out {count} that no annotation lists: {paths}. To use them, give them labels or captions.",
                count=counted(len(unlisted), "file"),
                paths=some(unlisted),
            )


def _with_n_hot_read(records: list[Record]) -> list[Record]:
    """Where every picture has equally many 0s and 1s, its labels are the positions of the 1s. None is left twice."""
    cells = [",".join(record.labels) for record in records]
    if all(_N_HOT.fullmatch(cell) for cell in cells if cell):
        rows = [re.findall(r"([01])(?:\.0*)?", cell) for cell in cells]
        if len(set(map(len, filter(None, rows)))) == 1:
            positions = ([str(number) for number, bit in enumerate(bits) if bit == "1"] for bits in rows)
            return [record.with_labels(labels) for record, labels in zip(records, positions)]
    for number, record in enumerate(records):
        if record.label is None and record.tags:
            records[number] = record.with_labels(list(dict.fromkeys(record.tags)))
    return records


def _both(first: object, second: object) -> Message:
    return message("first-and-second", "{first} and {second}", first=first, second=second)


def _warn_of_double_listings(listing: Listing, diagnostics: Diagnostics) -> None:
    in_two_splits = {}
    for issue in listing.issues:
        if issue.finding == "listed in two splits":
            in_two_splits[issue.path] = with_note(issue.path, _both(issue.split, issue.other_split))
    if in_two_splits:
        diagnostics.warning(
            "listed-in-two-splits",
            "These are listed in two splits, which would leak. Each is stored once, in train if that is one of them, "
            "else in valid: {paths}. Remove the wrong rows.",
            paths=some(in_two_splits.values()),
        )
