"""What the reader of a source hands to the rest of `convert`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Callable, Literal, NamedTuple

from ernie_vil_ft.core.messages import Excerpt, Message, message
from ernie_vil_ft.formats.manifest import Skipped
from ernie_vil_ft.settings.convert import Kind

# Fetches the bytes of an image or a video that lies inside another file.
Fetch = Callable[[], bytes]
Finding = Literal[
    "skipped",
    "duplicate",
    "leak",
    "two classes",
    "small class",
    "partly damaged",
    "unreadable metadata",
    "listed under two classes",
    "listed in two splits",
    "relabelled",
]


class Record(NamedTuple):
    """One image or clip. `split` is None where the source leaves it to us, and `place` is the line that lists it."""

    image_id: str
    media: Path | Fetch
    is_video: bool = False
    label: str | None = None
    captions: tuple[str, ...] = ()
    split: str | None = None
    place: str = ""
    # What a table says it belongs to, such as a visit or a product. Empty where it says nothing.
    group: str = ""
    # In place of `label`. Until the task is settled, a reader puts here the labels of a picture that has not just one.
    tags: tuple[str, ...] | None = None

    @property
    def labels(self) -> tuple[str, ...]:
        """Its tags, or its class."""
        if self.tags is not None:
            return self.tags
        return () if self.label is None else (self.label,)

    def with_labels(self, labels: Sequence[str]) -> Record:
        """The record with the labels that a reader found."""
        if len(labels) > 1:
            return self._replace(label=None, tags=tuple(labels))
        return self._replace(label=next(iter(labels), None), tags=None)

    def with_tags(self, tags: Iterable[str]) -> Record:
        """The record with these tags, each once and in order."""
        return self._replace(label=None, tags=tuple(sorted(set(tags))))

    @property
    def may_train(self) -> bool:
        """Whether it is in train, or in no split yet."""
        return self.split in (None, "train")


class DataIssue(NamedTuple):
    """A row of findings.csv."""

    finding: Finding
    path: str = ""
    label: str | None = None
    split: str | None = None
    other_path: str = ""
    other_label: str | None = None
    other_split: str | None = None
    detail: str = ""


def issue_between(finding: Finding, first: Record, second: Record, detail: str) -> DataIssue:
    """A finding about two records."""
    return DataIssue(
        finding=finding,
        path=first.image_id,
        label=first.label,
        split=first.split,
        other_path=second.image_id,
        other_label=second.label,
        other_split=second.split,
        detail=detail,
    )


def skipped_at(name: str, reason: Message, place: str) -> Skipped:
    """A skipped file, with the line that lists it after the reason. With no `name`, the line itself is skipped."""
    if not name:
        return Skipped(place, reason)
    if not place:
        return Skipped(name, reason)
    return Skipped(name, Message(reason.code, with_note(reason, place).text, {**reason.params, "place": str(place)}))


def with_reasons(skipped: Sequence[Skipped], limit: int = 20, separator: str = "\n") -> Excerpt:
    """The first few skipped files with their reasons."""
    shown = [
        message("path-with-reason", "{path}: {reason}", path=entry.path, reason=entry.reason)
        for entry in skipped[:limit]
    ]
    return Excerpt(shown=tuple(shown), more=len(skipped) - len(shown), separator=separator)


def without_meaning() -> Message:
    """The reason to skip a row that says nothing of its picture."""
    return message("row-without-meaning", "the row has no caption or label")


def with_note(subject: object, note: object) -> Message:
    """Something with a note in brackets: "cat (3)"."""
    return message("subject-with-note", "{subject} ({note})", subject=subject, note=note)


@dataclass
class Listing:
    """Every file or row of a source, each in one of `records`, `skipped`, `left_out` and `ignored`."""

    kind: Kind
    # Completes "Reading SOURCE as".
    description: Message
    records: list[Record] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)
    # Reported as skipped too, but sound, so --max-skipped does not count them.
    left_out: list[Skipped] = field(default_factory=list)
    ignored: Counter[str] = field(default_factory=Counter)
    # Where each class is declared. One with no record is an empty class.
    class_places: dict[str, str] = field(default_factory=dict)
    given_splits: set[str] = field(default_factory=set)
    # Names for the labels, where the source has its own.
    class_names: dict[str, str] = field(default_factory=dict)
    issues: list[DataIssue] = field(default_factory=list)
    # The real paths of the annotation files that were read.
    annotations: set[str] = field(default_factory=set)
    # Why files may be missing, to show if too many are.
    advice: Message | None = None
    # What else the source could mean, each with its command, to show if the classes make no sense.
    other_readings: list[Message] = field(default_factory=list)
    # Then two rows for a picture may be two opinions.
    has_several_annotators: bool = False
    has_tags: bool = False

    @property
    def is_of_folders(self) -> bool:
        """Whether the names of folders or files are the labels."""
        return self.kind in ("classes", "subfolders", "names")
