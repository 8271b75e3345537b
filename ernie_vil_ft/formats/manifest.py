"""manifest.json: what a converted dataset holds. docs/formats.md describes it."""

from __future__ import annotations

import re
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from ernie_vil_ft.core.errors import input_error
from ernie_vil_ft.core.messages import Message, message, translations_of
from ernie_vil_ft.core.names import FitChoice, TaskName
from ernie_vil_ft.core.prompts import ClassPrompts, name_from_label
from ernie_vil_ft.files.json_files import read_versioned_json, write_json
from ernie_vil_ft.formats.image_settings import fit_called
from ernie_vil_ft.formats.results.common import SkippedFile, warned
from ernie_vil_ft.formats.results.dataset import ClassSummary, DatasetSummary, SplitSummary

MANIFEST_NAME = "manifest.json"
FINDINGS_NAME = "findings.csv"
FORMAT = "ernie-ft-dataset"
# Version 3 added groups, tags, `fit` "auto", `class_names`, `may_train_on_valid` and the corrections' hashes.
FORMAT_VERSION = 3
SPLITS = ("train", "valid", "test")
SHARD_NAME = re.compile(r"(train|valid|test)-\d{5}-of-\d{5}\.arrow")
_SPLIT_ALIASES = {
    "train": ("training", "训练", "训练集"),
    "valid": ("val", "validation", "dev", "验证", "验证集"),
    "test": ("testing", "测试", "测试集"),
}


def split_called(name: str) -> str | None:
    """The split that people mean by `name`, if any."""
    word = name.strip().lower()
    for split in SPLITS:
        if word == split or word in _SPLIT_ALIASES[split]:
            return split
    return None


@dataclass(frozen=True)
class Shard:
    """One Arrow file of a split."""

    file: str
    rows: int
    bytes: int
    sha256: str


@dataclass(frozen=True)
class SplitContents:
    """A split's number of samples, in all and by label, and its files."""

    samples: int
    classes: dict[str, int]
    shards: tuple[Shard, ...]


@dataclass(frozen=True)
class Skipped:
    """A file or a row of the source that is not in the dataset."""

    path: str
    reason: Message


@dataclass(frozen=True)
class AppliedCorrection:
    """A line of --corrections. `action` is keep, relabel or drop, and only relabel has a `label`, or a cell of tags."""

    image_id: str
    action: str
    label: str | None
    # Of the picture that it was applied to. Empty before version 3.
    image_hash: str = field(default="", compare=False)


@dataclass(frozen=True)
class Manifest:
    """A dataset's contents, and the settings that shaped it."""

    source: str
    kind: str
    image_size: int | None
    frames: int
    held_out: dict[str, float]
    templates: tuple[str, ...]
    classes: tuple[ClassPrompts, ...]
    splits: dict[str, SplitContents]
    skipped: tuple[Skipped, ...]
    ignored: dict[str, int]
    warnings: tuple[Message, ...]
    fit: FitChoice = "auto"
    # The source never changes, so the next audit has to carry these on.
    corrections: tuple[AppliedCorrection, ...] = ()
    # The names that the user gave, by label.
    class_names: dict[str, str] = field(default_factory=dict)
    # Nobody asked for the validation split, so a run that cross-validates may train on it too.
    may_train_on_valid: bool = False
    has_groups: bool = True
    # Whether its classes are tags, of which a picture has any number.
    has_tags: bool = False

    @property
    def task(self) -> TaskName:
        """What a model learns from it first."""
        if self.has_tags:
            return "tags"
        return "classes" if self.classes else "captions"

    @property
    def shards(self) -> list[Shard]:
        """The files of all splits."""
        shards: list[Shard] = []
        for split in self.splits.values():
            shards += split.shards
        return shards

    def write(self, path: Path) -> None:
        """Write it, in FORMAT_VERSION."""
        content = {"format": FORMAT, "format_version": FORMAT_VERSION, **asdict(self), **warned(self.warnings)}
        content["skipped"] = [_skipped_to_json(skipped) for skipped in self.skipped]
        content["warning_details"] = [warning.to_json() for warning in self.warnings]
        write_json(path, content)

    @classmethod
    def read(cls, path: Path) -> Manifest:
        """Read any version up to FORMAT_VERSION. Raises InputError."""
        fix = message(
            "convert-again-elsewhere", "move {path} and its shards away, and run ernie-ft convert again.", path=path
        )
        content = read_versioned_json(path, FORMAT, FORMAT_VERSION, fix)
        try:
            return cls(
                source=content["source"],
                kind=content["kind"],
                image_size=content["image_size"],
                frames=int(content["frames"]),
                held_out=dict(content["held_out"]),
                templates=tuple(content["templates"]),
                classes=tuple(map(ClassPrompts.from_json, content["classes"])),
                splits={name: _split_from_json(split) for name, split in content["splits"].items()},
                skipped=tuple(map(_skipped_from_json, content["skipped"])),
                ignored=dict(content["ignored"]),
                warnings=_warnings_from_json(content),
                fit="auto" if content.get("fit") == "auto" else fit_called(content.get("fit", "crop")),
                class_names=_class_names_from_json(content),
                may_train_on_valid=bool(content.get("may_train_on_valid", "valid" in content["held_out"])),
                has_tags=bool(content.get("has_tags")),
                has_groups=bool(content.get("has_groups")),
                corrections=tuple(AppliedCorrection(**line) for line in content.get("corrections", ())),
            )
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            raise input_error(
                "manifest-damaged",
                "{path} is damaged ({kind}: {cause}).",
                fix=fix,
                path=path,
                kind=type(error).__name__,
                cause=error,
            ) from error

    def summary(self, folder: Path) -> DatasetSummary:
        """What `convert` and `inspect` report."""
        splits = {}
        for name, contents in self.splits.items():
            splits[name] = SplitSummary(samples=contents.samples, classes=contents.classes)
        warnings = warned(self.warnings)
        return DatasetSummary(
            output_dir=str(folder),
            kind=self.kind,
            task=self.task,
            splits=splits,
            classes=[class_summary(entry) for entry in self.classes],
            skipped=[SkippedFile(path=file.path, reason=file.reason.text) for file in self.skipped],
            ignored=sum(self.ignored.values()),
            ignored_kinds=self.ignored,
            warnings=warnings["warnings"],
            warning_details=warnings["warning_details"],
        )


def class_summary(entry: ClassPrompts) -> ClassSummary:
    """A class as a result shows it."""
    return ClassSummary(label=entry.label, name=entry.name, prompts=list(entry.prompts))


def _class_names_from_json(content: dict[str, Any]) -> dict[str, str]:
    if "class_names" in content:
        return dict(content["class_names"])
    classes = map(ClassPrompts.from_json, content["classes"])
    return {entry.label: entry.name for entry in classes if entry.name != name_from_label(entry.label)}


def _stored_text(text: str) -> Message:
    """A manifest of version 1 may hold sentences with no codes."""
    return message("stored-warning", "{text}", text=text)


def _skipped_to_json(skipped: Skipped) -> dict[str, Any]:
    reason = skipped.reason
    return {
        "path": skipped.path,
        "reason": reason.text,
        "code": reason.code,
        "params": reason.params,
        "translations": translations_of(reason.text),
    }


def _skipped_from_json(content: dict[str, Any]) -> Skipped:
    if "code" not in content:
        return Skipped(content["path"], _stored_text(content["reason"]))
    return Skipped(content["path"], Message.from_json({**content, "text": content["reason"]}))


def _warnings_from_json(content: dict[str, Any]) -> tuple[Message, ...]:
    if "warning_details" in content:
        return tuple(Message.from_json(detail) for detail in content["warning_details"])
    return tuple(map(_stored_text, content["warnings"]))


def _split_from_json(content: dict[str, Any]) -> SplitContents:
    shards = []
    for shard in content["shards"]:
        # A later convert deletes the files listed here, so they must be ours.
        if not SHARD_NAME.fullmatch(shard["file"]):
            raise ValueError(f"{shard['file']!r} is not the name of a shard")
        shards.append(Shard(shard["file"], int(shard["rows"]), int(shard["bytes"]), shard["sha256"]))
    return SplitContents(int(content["samples"]), dict(content["classes"]), tuple(shards))
