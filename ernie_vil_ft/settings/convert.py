"""The settings of `convert`. After changing one, run scripts/keywords.py."""

from __future__ import annotations

from dataclasses import dataclass, fields
from typing import Any, Literal, get_args

from ernie_vil_ft.core.messages import message
from ernie_vil_ft.core.names import FitChoice, TaskName
from ernie_vil_ft.core.prompts import DEFAULT_TEMPLATES
from ernie_vil_ft.files.reading import is_encoding
from ernie_vil_ft.settings.defaults import DEFAULT_FRAMES
from ernie_vil_ft.settings.readers import (
    BadValue,
    OneOf,
    Reader,
    below_one,
    boolean,
    integer,
    path,
    positive,
    setting,
    share,
    text,
    texts,
)

DEFAULT_VALID_FRACTION = 0.1
DEFAULT_MAX_SKIPPED = 0.05
Kind = Literal[
    "auto", "classes", "subfolders", "names", "table", "upstream", "list", "captions", "sidecars", "webdataset"
]
Duplicates = Literal["near", "exact"]


def encoding(value: Any) -> str:
    """Read the name of a text encoding."""
    if not is_encoding(str(value)):
        raise BadValue(message("use-encoding", "use the name of a text encoding, such as gbk, big5 or cp1252."))
    return str(value)


def _stored_side(value: Any) -> int | None:
    if value == "original":
        return None
    try:
        return integer(8)(value)
    except BadValue:
        raise BadValue(message("use-stored-side", 'use a number of pixels from 8 up, or "original".')) from None


def _reading(read: Reader, about: str, default: Any = None) -> Any:
    """A setting that says how a source is read."""
    return setting(read, about, default, reading=True)


@dataclass(frozen=True)
class ConvertSettings:
    """The flags of `ernie-ft convert`."""

    kind: Kind = _reading(OneOf(Kind), f"What SOURCE is: {', '.join(get_args(Kind))}.", "auto")
    task: TaskName | None = _reading(
        OneOf(TaskName), "What the labels are: classes, tags or captions. Found if left out."
    )
    image_dir: str | None = _reading(path, "Folder that the annotations' paths or ids refer to.")
    image_column: str | None = _reading(text, "The table's column of images, if its name is unusual.")
    video_column: str | None = _reading(text, "Its column of videos.")
    caption_column: tuple[str, ...] = _reading(texts, "Its column of captions; repeatable.", ())
    label_column: tuple[str, ...] = _reading(texts, "Its column of classes; repeatable, for tags.", ())
    split_column: str | None = _reading(text, "Its column of splits.")
    group_column: str | None = _reading(text, "Its column of groups, such as visits, that each stay in one split.")
    encoding: str | None = _reading(encoding, "Encoding of its text, such as big5: UTF-8, UTF-16 or GBK if left out.")
    frames: int = setting(integer(1, 256), "Frames to store of each video.", DEFAULT_FRAMES)
    video_timeout: float = setting(positive, "Seconds after which a video is given up.", 60)
    duplicates: Duplicates = setting(
        OneOf(Duplicates), "Which copies stay on one side of a split: near or exact.", "near"
    )
    image_size: int | None = setting(_stored_side, 'Stored shorter side in pixels, or "original".', 256)
    fit: FitChoice = setting(
        OneOf(FitChoice), "How a picture becomes square: crop, pad, or auto for what the data needs.", "auto"
    )
    valid_fraction: float | None = setting(
        below_one, f"Share of each class to validate on: {DEFAULT_VALID_FRACTION} unless the source has its own."
    )
    test_fraction: float = setting(below_one, "Share of each class to test on.", 0.0)
    template: tuple[str, ...] = setting(texts, "Caption with {} for the class name; repeatable.", DEFAULT_TEMPLATES)
    class_names: str | None = _reading(path, "File that maps folders to names: folder,name rows or a JSON object.")
    corrections: str | None = setting(path, "CSV of image_id,action,label to apply, as audit.html saves it.")
    reset: bool = setting(
        boolean, "Forget the corrections, names, templates, fit and splits of the earlier dataset.", False
    )
    skip_empty_classes: bool = setting(boolean, "Leave out classes with no training image.", False)
    max_skipped: float = _reading(share, "Largest share of unusable files to accept.", DEFAULT_MAX_SKIPPED)
    workers: int | None = setting(integer(0, 256), "Decoding threads: one a core if left out.")
    dry_run: bool = setting(boolean, "Show how SOURCE is read, and write nothing.", False)

    @property
    def columns(self) -> dict[str, tuple[str, ...]]:
        """The columns that were named, by role."""
        columns: dict[str, tuple[str, ...]] = {}
        for role in ("image", "video", "split", "group"):
            if name := getattr(self, f"{role}_column"):
                columns[role] = (name,)
        if self.label_column:
            columns["label"] = self.label_column
        if self.caption_column:
            columns["caption"] = self.caption_column
        return columns


# The fixes of a source's errors may advise any of these, so every command that reads a source offers them.
READING_SETTINGS = tuple(field.name for field in fields(ConvertSettings) if field.metadata.get("reading"))
