"""The settings of `convert`."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypedDict, get_args

from ernie_vil_ft.core.messages import message
from ernie_vil_ft.core.prompts import DEFAULT_TEMPLATES
from ernie_vil_ft.files.reading import is_encoding
from ernie_vil_ft.settings.defaults import DEFAULT_FRAMES
from ernie_vil_ft.settings.readers import (
    BadValue,
    below_one,
    boolean,
    integer,
    one_of,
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
KINDS = get_args(Kind)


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


@dataclass(frozen=True)
class ConvertSettings:
    """The flags of `ernie-ft convert`."""

    kind: Kind = setting(one_of(*KINDS), f"What SOURCE is: {', '.join(KINDS)}.", "auto")  # noqa: RUF009
    image_dir: str | None = setting(path, "Folder that the annotations' paths or ids refer to.")
    image_column: str | None = setting(text, "The table's column of images, if its name is unusual.")
    video_column: str | None = setting(text, "Its column of videos.")
    caption_column: tuple[str, ...] = setting(texts, "Its column of captions; repeatable.", ())
    label_column: str | None = setting(text, "Its column of classes.")
    split_column: str | None = setting(text, "Its column of splits.")
    encoding: str | None = setting(encoding, "Encoding of its text, such as big5: UTF-8, UTF-16 or GBK if left out.")
    frames: int = setting(integer(1, 256), "Frames to store of each video.", DEFAULT_FRAMES)
    video_timeout: float = setting(positive, "Seconds after which a video is given up.", 60)
    duplicates: Literal["near", "exact"] = setting(
        one_of("near", "exact"), "Which copies stay on one side of a split: near or exact.", "near"
    )
    image_size: int | None = setting(_stored_side, 'Stored shorter side in pixels, or "original".', 256)
    fit: Literal["crop", "pad"] = setting(one_of("crop", "pad"), "How a picture becomes square: crop or pad.", "crop")
    valid_fraction: float | None = setting(
        below_one, f"Share of each class to validate on: {DEFAULT_VALID_FRACTION} if the source has no splits, else 0."
    )
    test_fraction: float = setting(below_one, "Share of each class to test on.", 0.0)
    template: tuple[str, ...] = setting(texts, "Caption with {} for the class name; repeatable.", DEFAULT_TEMPLATES)
    class_names: str | None = setting(path, "File that maps folders to names: folder,name rows or a JSON object.")
    corrections: str | None = setting(path, "CSV of image_id,action,label to apply, as audit.html saves it.")
    skip_empty_classes: bool = setting(boolean, "Leave out classes with no training image.", False)
    max_skipped: float = setting(share, "Largest share of unusable files to accept.", DEFAULT_MAX_SKIPPED)
    workers: int | None = setting(integer(0, 256), "Decoding threads: one a core if left out.")
    dry_run: bool = setting(boolean, "Show how SOURCE is read, and write nothing.", False)

    @property
    def columns(self) -> dict[str, tuple[str, ...]]:
        """The columns that were named, by role."""
        columns: dict[str, tuple[str, ...]] = {}
        for role in ("image", "video", "label", "split"):
            if name := getattr(self, f"{role}_column"):
                columns[role] = (name,)
        if self.caption_column:
            columns["caption"] = self.caption_column
        return columns


class ReadingKeywords(TypedDict, total=False):
    """The keywords that say how a source is read. None stands for the default, and a share may be text: "10%"."""

    kind: Kind | None
    image_dir: str | os.PathLike[str] | None
    image_column: str | None
    video_column: str | None
    caption_column: str | Sequence[str] | None
    label_column: str | None
    split_column: str | None
    encoding: str | None
    class_names: str | os.PathLike[str] | None
    max_skipped: float | str | None


class ConvertKeywords(ReadingKeywords, total=False):
    """The keywords of `ernie_vil_ft.convert`."""

    frames: int | None
    video_timeout: float | None
    duplicates: Literal["near", "exact"] | None
    image_size: int | Literal["original"] | None
    fit: Literal["crop", "pad"] | None
    valid_fraction: float | str | None
    test_fraction: float | str | None
    template: str | Sequence[str] | None
    corrections: str | os.PathLike[str] | None
    skip_empty_classes: bool | None
    workers: int | None
    dry_run: bool | None


# The fixes of a source's errors may advise any of these, so every command that reads a source offers them.
READING_SETTINGS = tuple(ReadingKeywords.__annotations__)
