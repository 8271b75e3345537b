"""Checks that the classes of a source make sense, whichever reader found them.

A wrong reading nearly always shows in its classes: they are splits, file names or sentences, or there is one for
each picture. Each error shows what was seen, and gives the command for each thing that it could mean.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Collection

from ernie_vil_ft.conversion.records import Listing
from ernie_vil_ft.conversion.source import Source, choose_from, otherwise_annotate
from ernie_vil_ft.core.errors import input_error
from ernie_vil_ft.core.messages import Excerpt, Message, message, some
from ernie_vil_ft.core.text import shortened
from ernie_vil_ft.media.kinds import MEDIA_SUFFIXES
from ernie_vil_ft.tables.columns import split_in_name, split_meant

MAX_LABEL_CHARACTERS = 1000
_FILE_SUFFIXES = (*MEDIA_SUFFIXES, ".xml", ".json", ".txt", ".npy", ".mat")
# Folders that sort files by what they are, or by what they are for.
_CONTAINER = re.compile(
    r"(jpeg)?images?|imgs?|photos|pictures|pics|videos|data|dataset|uploads?|图片|图像|labels?|annotations?|masks?|gt"
    r"|imagesets|segmentation\w*|标注|标签|pred|predict|unlabell?ed",
    re.IGNORECASE,
)
_CHINESE = re.compile("[\u4e00-\u9fff]")
_FULL_STOPS = ("。", "！", "？", ".", "!", "?")
_FEWEST_PICTURES_TO_JUDGE = 4


def is_file_name(text: str) -> bool:
    """Whether a label or a caption is the name of a file."""
    return text.lower().endswith(_FILE_SUFFIXES)


def word_count(text: str) -> float:
    """Roughly how many words a text has. A Chinese word has about one and a half characters."""
    without_chinese, characters = _CHINESE.subn(" ", text)
    return sum(any(map(str.isalpha, word)) for word in without_chinese.split()) + characters / 1.5


def check_label_lengths(listing: Listing) -> None:
    """Raise an InputError for a label, or a name for it, that is over the limit."""
    for label, place in listing.class_places.items():
        require_short_label(label, place)
        require_short_label(listing.class_names.get(label, ""), place)


def require_short_label(label: str, place: str) -> None:
    """Raise an InputError if `label` is over the limit."""
    if len(label) > MAX_LABEL_CHARACTERS:
        raise input_error(
            "label-too-long",
            '{place}: the class "{label}" has {length:,} characters, and the limit is {limit:,}.',
            fix="shorten it. A longer text can be a caption.",
            place=place,
            label=shortened(label, 30),
            length=len(label),
            limit=MAX_LABEL_CHARACTERS,
        )


def check_classes(listing: Listing, source: Source) -> None:
    """Raise an InputError if the classes show a wrong reading."""
    labels = sorted(listing.class_places)
    if not labels or source.is_forced or source.flags.get("task"):
        return
    used = {label for record in listing.records for label in record.labels}
    if _most(labels, is_file_name):
        raise input_error(
            "labels-are-files",
            "The labels in {source} are file names, so these are detection or segmentation annotations: {labels}.",
            detail="A picture needs one class or a caption. Boxes and masks cannot be used.",
            fix=_readings(listing, source),
            source=source.path,
            labels=_shown(labels),
        )
    if _are_splits(labels) or (listing.kind == "classes" and _most(used, _is_container)):
        raise input_error(
            "classes-are-not-classes",
            "The classes of {source} would be {labels}, which name splits or kinds of file.",
            fix=_readings(listing, source),
            source=source.path,
            labels=_shown(labels),
        )
    pictures = sum(len(record.labels) for record in listing.records)
    is_sparse = source.is_for_training and pictures < 2 * len(labels)
    if _most(labels, _is_sentence) or (is_sparse and _most(labels, lambda label: word_count(label) >= 4)):
        raise input_error(
            "classes-are-sentences",
            "The classes of {source} would be sentences: {labels}.",
            fix=_readings(listing, source),
            source=source.path,
            labels=_shown(labels),
        )
    if source.is_for_training and pictures >= _FEWEST_PICTURES_TO_JUDGE and len(used) > 0.75 * pictures:
        raise input_error(
            "a-class-for-each-picture",
            "{source} would have {classes:,} classes for {pictures:,} pictures: {labels}.",
            fix=_readings(listing, source),
            source=source.path,
            classes=len(used),
            pictures=pictures,
            labels=_shown(labels),
        )


def check_captions(listing: Listing, source: Source) -> None:
    """Raise an InputError if most captions are bare numbers, which are more likely the ids of classes."""
    captions = [record.captions[0] for record in listing.records if record.captions]
    # In a table, the name of the column says that they are captions.
    if source.is_forced or listing.kind in ("table", "upstream") or not _most(captions, str.isdecimal):
        return
    as_classes = message(
        "if-numbers-are-classes", "If they stand for classes, list them in a table with the columns image and label."
    )
    as_captions = message("if-captions", "If they are captions: {command}", command=source.command(kind=listing.kind))
    raise input_error(
        "captions-are-numbers",
        "Most captions of {source} are bare numbers: {captions}.",
        fix=choose_from([as_classes, as_captions]),
        source=source.path,
        captions=_shown(dict.fromkeys(captions)),
    )


def _most(labels: Collection[str], is_so: Callable[[str], bool]) -> bool:
    return 2 * sum(map(is_so, labels)) > len(labels)


def _are_splits(labels: Collection[str]) -> bool:
    """One class may be called train. Two different splits are no chance."""
    if len(set(map(split_meant, labels)) - {None}) > 1:
        return True
    among_words = set(map(split_in_name, labels))
    return None not in among_words and len(among_words) > 1


def _is_container(label: str) -> bool:
    return bool(_CONTAINER.fullmatch(label) or split_meant(label))


def _is_sentence(label: str) -> bool:
    return label.endswith(_FULL_STOPS) and word_count(label) >= 3


def _shown(labels: Collection[str]) -> Excerpt:
    return some(map(shortened, labels))


def _readings(listing: Listing, source: Source) -> Message:
    forced = message(
        "if-real-classes", "If these really are the classes: {command}", command=source.command(kind=listing.kind)
    )
    return choose_from([*listing.other_readings, forced, otherwise_annotate()])
