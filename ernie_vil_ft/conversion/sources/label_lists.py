"""Reads lists with a path and a text on each line: PaddleClas's labels, or captions as Flickr8k gives them."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from ernie_vil_ft.conversion.records import Listing, Record
from ernie_vil_ft.conversion.sense import is_file_name, word_count
from ernie_vil_ft.conversion.source import Contents, Source
from ernie_vil_ft.conversion.sources.media_search import FolderSearch, MediaFinder
from ernie_vil_ft.conversion.sources.pairs import Pairs
from ernie_vil_ft.core.errors import input_error
from ernie_vil_ft.core.messages import message, some
from ernie_vil_ft.files.reading import read_text, read_texts
from ernie_vil_ft.media.kinds import MEDIA_SUFFIXES, is_video_name
from ernie_vil_ft.tables.cells import BadRow, captions_in
from ernie_vil_ft.tables.table import line_place

LIST_SUFFIXES = (".txt", ".token", ".tsv", ".list", ".lst")
_NAME_FILES = ("label_list.txt", "labels.txt", "label.txt", "label_map.txt", "classes.txt", "classnames.txt")
_SUFFIX = "(?:" + "|".join(map(re.escape, sorted(MEDIA_SUFFIXES))) + ")"
# Flickr8k numbers a picture's captions as 1.jpg#0, and its Chinese translations as 1.jpg#zhc#0.
_NUMBERED_CAPTION = re.compile(rf'"?([^\s#]+|.+?{_SUFFIX})(?:#[a-z]+)?#\d+"?\s+(.+)', re.IGNORECASE)
# Both the path and the text may hold spaces, so the path ends at its suffix.
_LINE_FORMS = (
    _NUMBERED_CAPTION,
    re.compile(rf'"?([^\t]+{_SUFFIX})"? *\t\s*(.+)', re.IGNORECASE),
    re.compile(rf'"?(.+{_SUFFIX})"?\s+(.+)', re.IGNORECASE),
    re.compile(rf'"?(.+{_SUFFIX})"?()', re.IGNORECASE),
)
# How a spreadsheet saves a cell that has a comma or a quote.
_QUOTED = re.compile(r'"((?:[^"]|"")*)"')
_NUMBERS = re.compile(r"\d+([,\s]\s*\d+)+")
_JOINED_TAGS = re.compile(r"[^;|.。]{1,30}([;|][^;|.。]{1,30})+")
_NUMBERED_NAME = re.compile(r"(?P<number>\d{1,18})[\s,:，：=]+(?P<name>.+)")
_NAME_AND_NUMBER = re.compile(r"(?P<name>.*[^\s,:，：=])[\s,:，：=]+(?P<number>\d{1,18})")
_BACKGROUND = re.compile(r"_*(background|背景)_*", re.IGNORECASE)
_LINES_LOOKED_AT = 20


class _Line(NamedTuple):
    """A line of a list. `path` is empty if it names no file."""

    number: int
    path: str = ""
    text: str = ""
    is_numbered: bool = False


def is_list(text: str) -> bool:
    """Whether a text starts with a path, and most of its first lines have something after their path."""
    start = _first_lines(text)
    return bool(start and start[0].path) and 2 * sum(bool(line.text) for line in start) > len(start)


def has_numbered_captions(text: str) -> bool:
    """Whether the lines of a text are as Flickr8k's: 1.jpg#0, and a caption."""
    return is_list(text) and _first_lines(text)[0].is_numbered


def read_lists(files: Mapping[Path, str | None], source: Source, contents: Contents | None) -> Listing:
    """Read lists, each given with the split of its name. `contents` are the files to account for."""
    folder = next(iter(files)).parent
    names_file = _names_file(folder, source)
    texts = read_texts(filter(None, [*files, names_file]), source.settings.encoding, source.diagnostics)
    lines = {path: [_parsed(*line) for line in _filled_lines(texts[path])] for path in files}
    are_captions = _are_captions(lines.values(), source)
    if are_captions:
        listing = Listing("captions", message("layout-caption-list", 'a list of "path caption" lines'))
        if len(files) == 1:
            files = dict.fromkeys(files)  # As with a table, one file is the whole data, whatever it is called.
    else:
        listing = Listing("list", message("layout-label-list", 'a PaddleClas list of "path label" lines'))
    pairs = Pairs(listing)
    search = FolderSearch(source, source.path if source.path.is_dir() else folder)
    for path, split in files.items():
        pairs.note_annotations(path)
        examples = [line.path for line in lines[path][:50] if line.path]
        finder = MediaFinder(path, examples, search, source)
        for line in lines[path]:
            place = line_place(path, line.number)
            try:
                pairs.add(_record(line, are_captions, finder, source)._replace(split=split, place=place))
            except BadRow as error:
                pairs.skip(line.path, error.reason, place)
    if names_file and not are_captions:
        pairs.note_annotations(names_file)
    pairs.finish(contents, source.diagnostics)
    finder.advise(listing)
    if not are_captions and not any(map(is_file_name, listing.class_places)):
        command = source.command(kind="captions")
        listing.other_readings = [message("if-captions", "If they are captions: {command}", command=command)]
    if names_file and not are_captions:
        name_numbered_classes(listing, names_file, texts[names_file], source)
    return listing


def name_numbered_classes(listing: Listing, path: Path, text: str, source: Source) -> None:
    """Name the listing's classes from lines of "0 name" or "name 0", or of names alone in the labels' order."""
    labels = {label: int(label) for label in listing.class_places if label.isdecimal() and len(label) <= 18}
    lines = [line for _, line in _filled_lines(text)]
    if set(listing.class_places) <= set(lines):
        return  # It lists the labels themselves.
    numbered = _numbered_names(lines, set(labels.values()))
    if numbered:
        names = {int(number): name for number, name in numbered.items()}
        listing.class_names = numbered
    else:
        names = dict(enumerate(lines, _first_number(set(labels.values()), lines)))
    listing.class_names.update({label: names[number] for label, number in labels.items() if number in names})
    if not labels:
        return
    # With neither 0 nor the number of names among the labels, they could count from 0 or from 1.
    could_count_from_1 = not numbered and 0 in names and 0 not in labels.values()
    is_ambiguous = could_count_from_1 and not _BACKGROUND.fullmatch(lines[0])
    is_settled = source.settings.kind != "auto" or source.settings.class_names
    if not is_settled and (is_ambiguous or not set(labels.values()) <= set(names)):
        raise input_error(
            "labels-do-not-fit-names",
            "The labels of {source} do not line up with the names in {path}, so classes could get wrong names.",
            detail="The labels are {labels}, and the names are {names}.",
            fix='start each line of that file with its label, as in "1 猫". To use the names as shown: {command}',
            source=source.path,
            path=path,
            labels=some(sorted(labels.values()), limit=10),
            names=some((f"{number} {name[:40]}" for number, name in names.items()), limit=10),
            command=source.command(kind=listing.kind),
        )
    listing.description = message(
        "layout-with-names", "{layout}, with class names from {file}", layout=listing.description, file=path.name
    )


def _numbered_names(lines: Sequence[str], labels: set[int]) -> dict[str, str]:
    """The name for each number, if every line has both."""
    leading = list(filter(None, map(_NUMBERED_NAME.fullmatch, lines)))
    if len(leading) == len(lines):
        return {found["number"]: found["name"] for found in leading}
    trailing = {found["number"]: found["name"] for found in map(_NAME_AND_NUMBER.fullmatch, lines) if found}
    numbers = set(map(int, trailing))
    # In "iPhone 12" and "Pixel 8", or "grade 0" and "grade 1", the number is a part of the name.
    are_labels = labels <= numbers or numbers == set(range(len(lines)))
    if are_labels and len(set(trailing.values())) == len(lines):
        return trailing
    return {}


def _first_number(labels: Collection[int], names: Sequence[str]) -> int:
    """1 if the labels can only be counted from 1, and else 0."""
    return int(0 not in labels and max(labels, default=0) == len(names))


def _names_file(folder: Path, source: Source) -> Path | None:
    texts = {path.name.lower(): path for path in sorted(folder.glob("*.[tT][xX][tT]")) if path.is_file()}
    path = next((texts[name] for name in _NAME_FILES if name in texts), None)
    if path is None:
        return None
    text = read_text(path, source.settings.encoding, None)
    return path if text.strip() and not is_list(text) else None


def _filled_lines(text: str) -> list[tuple[int, str]]:
    numbered = enumerate(map(str.strip, text.split("\n")), 1)
    return [(number, line) for number, line in numbered if line and not line.startswith("# ")]


def _first_lines(text: str) -> list[_Line]:
    return [_parsed(*line) for line in _filled_lines(text[: 1 << 20])[:_LINES_LOOKED_AT]]


def _parsed(number: int, line: str) -> _Line:
    for form in _LINE_FORMS:
        if found := form.fullmatch(line):
            text = found[2]
            if "\t" in line and (quoted := _QUOTED.fullmatch(text)):
                text = quoted[1].replace('""', '"')
            return _Line(number, found[1], text, is_numbered=form is _NUMBERED_CAPTION)
    return _Line(number)


def _are_captions(files: Collection[Sequence[_Line]], source: Source) -> bool:
    """Captions are numbered, or they are phrases that seldom repeat. Labels are short, and repeat."""
    if source.settings.kind != "auto":
        return source.settings.kind == "captions"
    if source.settings.task:
        return source.settings.task == "captions"
    texts = []
    for lines in files:
        if lines and lines[0].is_numbered:
            return True
        texts += [line.text for line in lines if line.text]
    distinct = set(texts)
    phrases = [text for text in distinct if word_count(text) >= 3 and not is_file_name(text)]
    phrases = [text for text in phrases if not _JOINED_TAGS.fullmatch(text)]
    return 2 * len(phrases) > len(distinct) and 2 * len(distinct) > len(texts) > 2


def _record(line: _Line, is_caption: bool, finder: MediaFinder, source: Source) -> Record:
    has_no_tag = source.settings.task == "tags" and bool(line.path)
    if not line.text and not has_no_tag:
        raise BadRow(message("not-a-list-line", 'not "path label"'))
    are_numbers = not is_caption and _NUMBERS.fullmatch(line.text)
    if "\t" in line.text and not are_numbers:
        raise BadRow(message("too-many-tabs", "more than two values; add a header row, so that it is read as a table"))
    image_id, path = finder.find(line.path)
    if is_caption:
        return Record(image_id, path, is_video_name(path.name), captions=captions_in(line.text))
    labels = re.findall(r"\d+", line.text) if are_numbers else list(filter(None, [line.text]))
    return Record(image_id, path, is_video_name(path.name)).with_labels(labels)
