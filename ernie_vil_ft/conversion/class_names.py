"""From labels to the words that the model reads."""

from __future__ import annotations

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from ernie_vil_ft.conversion.records import Listing
from ernie_vil_ft.conversion.sense import require_short_label
from ernie_vil_ft.conversion.source import Source
from ernie_vil_ft.core.errors import Diagnostics, InputError, input_error
from ernie_vil_ft.core.messages import Message, message, some
from ernie_vil_ft.core.prompts import ClassPrompts, name_from_label
from ernie_vil_ft.core.text import shortened
from ernie_vil_ft.files.reading import read_text
from ernie_vil_ft.tables.delimited import Row, split_rows, trial_rows
from ernie_vil_ft.tables.json_rows import json_values
from ernie_vil_ft.tables.table import line_place

_DELIMITERS = ",\t;|，="
_LABEL_HEADINGS = ("folder", "directory", "dir", "文件夹", "目录", "label", "class", "类别", "标签", "id", "编号")
_NAME_HEADINGS = ("name", "zh", "chinese", "名称", "名字", "中文", "中文名")
_CODE = re.compile(
    r"[\W_]*(?:[a-z]|class|label|cls|id|category|batch|part|类别?|分类)?[\W_]*\d[\d\W_]*|[\W_]+|[a-z]", re.IGNORECASE
)
_NUMBER = re.compile(r"[0-9]{1,18}")
_WHOLE_NUMBER = re.compile(r"([0-9]{1,18})(\.0+)?")
_MOST_CLASHES_SHOWN = 10


def read_class_names(
    path: Path, labels: Collection[str], encoding: str | None, diagnostics: Diagnostics
) -> dict[str, str]:
    """The name for each label, from the file that --class-names gives."""
    spellings = _spellings(labels)
    names: dict[str, str] = {}
    for line, cells in _without_heading(_rows(path, encoding, diagnostics), set(labels)):
        place = line_place(path, line) if line else str(path)
        written, name = [*cells, ""][:2]
        written = unicodedata.normalize("NFC", written)
        label = spellings.get(written) or spellings.get(_loosely(written), written)
        name = " ".join(unicodedata.normalize("NFC", name).split())
        require_short_label(name, place)
        if not label or not name or any(cells[2:]):
            diagnostics.error(
                "class-name-not-a-pair",
                '{place}: "{values}" is not a folder and a name.',
                fix=_pairs_fix(),
                place=place,
                values=some(map(shortened, cells)),
            )
        elif names.setdefault(label, name) != name:
            diagnostics.error(
                "class-named-twice",
                '{place}: "{label}" is named both "{first}" and "{second}".',
                fix="keep one of them.",
                place=place,
                label=label,
                first=names[label],
                second=name,
            )
    _check_coverage(path, names, labels, diagnostics)
    return names


def merge_spellings(listing: Listing, source: Source) -> None:
    """Make one class of the labels that the model reads alike, such as cat, CAT and ｃａｔ, under the commonest."""
    alike = defaultdict(list)
    for label in listing.class_places:
        # A lone A beside a is a letter, whose case is its meaning.
        if len(label) > 1 or not label.isascii():
            alike[as_read(name_from_label(label))].append(label)
    clashes = [labels for labels in alike.values() if len(labels) > 1]
    if not clashes:
        return
    names = given_names(listing, source)
    uses = Counter(label for record in listing.records for label in record.labels)
    merged: dict[Any, str] = {}
    for labels in clashes:
        if len({names[label] for label in labels if label in names}) < 2:
            kept = max(labels, key=lambda label: (label in names, uses[label], label == as_read(label), label))
            merged.update({label: kept for label in labels if label != kept})
    if not merged:
        return
    records = []
    for record in listing.records:
        tags = record.tags and tuple(sorted({merged.get(tag, tag) for tag in record.tags}))
        records.append(record._replace(label=merged.get(record.label, record.label), tags=tags))
    listing.records = records
    issues = []
    for issue in listing.issues:
        first = merged.get(issue.label, issue.label)
        second = merged.get(issue.other_label, issue.other_label)
        if issue.finding != "listed under two classes" or first != second:
            issues.append(issue._replace(label=first, other_label=second))
    listing.issues = issues
    for label in merged:
        del listing.class_places[label]
    source.diagnostics.warning(
        "spellings-merged",
        "These labels read alike, so they are one class: {pairs}. To keep two apart, name both with --class-names.",
        pairs=some(f'"{label}" = "{kept}"' for label, kept in merged.items()),
    )


def as_read(name: str) -> str:
    """A name as the tokenizer sees it, without letter case, width or invisible characters."""
    visible = "".join(letter for letter in name if unicodedata.category(letter) != "Cf")
    return " ".join(unicodedata.normalize("NFKC", visible).lower().split())


def given_names(listing: Listing, source: Source) -> dict[str, str]:
    """The names that the source and --class-names have for labels, for the checks that come before naming."""
    names = dict(listing.class_names)
    settings = source.settings
    if settings.class_names:
        found = Diagnostics()
        with suppress(InputError):  # It is reported when the classes are named.
            names.update(read_class_names(Path(settings.class_names), listing.class_places, settings.encoding, found))
        source.diagnostics.add_warnings(warning for warning in found.warnings if warning.code == "guessed-encoding")
    return names


def name_classes(
    labels: Sequence[str], names: Mapping[str, str], templates: Sequence[str], diagnostics: Diagnostics
) -> tuple[ClassPrompts, ...]:
    """Each class with its name and its prompts. Two classes with one name are an error."""
    classes = []
    namesakes = defaultdict(list)
    for label in labels:
        name = names.get(label) or name_from_label(label)
        classes.append(ClassPrompts.from_templates(label, name, templates))
        namesakes[as_read(name)].append(label)
    clashes = [(name, same) for name, same in namesakes.items() if len(same) > 1]
    for name, same in clashes[:_MOST_CLASHES_SHOWN]:
        diagnostics.error(
            "classes-with-one-name",
            'The classes {labels} all read as "{name}", so the model could not tell them apart.',
            fix="merge them, or give them different names in the file for --class-names.",
            labels=some(same),
            name=name,
        )
    return tuple(classes)


def warn_of_codes(classes: Sequence[ClassPrompts], diagnostics: Diagnostics) -> None:
    """Warn of class names such as 001."""
    codes = [entry.name for entry in classes if _CODE.fullmatch(entry.name)]
    if codes:
        diagnostics.warning(
            "meaningless-class-names",
            "These class names mean nothing to the model: {names}. It learns better from words: "
            'name them in a file for --class-names, with lines such as "001,苹果".',
            names=some(codes),
        )


def _pairs_fix() -> Message:
    return message(
        "write-class-name-pairs",
        'write one "folder,name" pair a line, such as "001,苹果". Put quotes around a name with commas.',
    )


def _check_coverage(path: Path, names: Mapping[str, str], labels: Collection[str], diagnostics: Diagnostics) -> None:
    known = set(labels)
    unknown = [label for label in names if label not in known]
    unnamed = [label for label in labels if label not in names]
    if len(unknown) == len(names):
        raise input_error(
            "class-names-fit-nothing",
            "--class-names {path} names none of the class folders.",
            detail="It names [{named}], and the classes are [{labels}].",
            fix=_pairs_fix(),
            path=path,
            named=some(map(shortened, unknown)),
            labels=some(labels),
        )
    if _is_off_by_one(names, labels):
        raise input_error(
            "class-names-off-by-one",
            "--class-names {path} counts from another number than the labels, so every name would be shifted by one.",
            detail="It names [{named}], and the classes are [{labels}].",
            fix="number its lines as the labels are numbered.",
            path=path,
            named=some(names),
            labels=some(labels),
        )
    if unknown:
        diagnostics.warning(
            "names-of-no-class",
            "{path} names folders that do not exist: {labels}. Check their spelling, or remove those lines.",
            path=path,
            labels=some(map(shortened, unknown)),
        )
    if unnamed:
        diagnostics.warning(
            "classes-without-names",
            "{path} has no name for {labels}, so the folder name is used. Add a line for each.",
            path=path,
            labels=some(unnamed),
        )


def _is_off_by_one(named: Collection[str], labels: Collection[str]) -> bool:
    if not all(map(_NUMBER.fullmatch, [*named, *labels])):
        return False
    numbers = set(map(int, labels))
    return any({int(label) + shift for label in named} == numbers for shift in (-1, 1))


def _loosely(label: str) -> str:
    plain = as_read(label)
    if number := _WHOLE_NUMBER.fullmatch(plain):
        return str(int(number[1]))
    return plain


def _spellings(labels: Collection[str]) -> dict[str, str]:
    """Each label by the ways to write it: in another letter case, or as a spreadsheet turns 001 into 1 or 1.0."""
    alike = defaultdict(list)
    for label in labels:
        alike[_loosely(label)].append(label)
    spellings = {spelling: same[0] for spelling, same in alike.items() if len(same) == 1}
    spellings.update({label: label for label in labels})
    return spellings


def _rows(path: Path, encoding: str | None, diagnostics: Diagnostics) -> list[Row]:
    text = read_text(path, encoding, diagnostics)
    if text.lstrip().startswith("{"):
        return _json_pairs(text, path)
    delimiter = max(_DELIMITERS, key=lambda delimiter: sum(len(cells) > 1 for cells in trial_rows(text, delimiter)))
    rows = split_rows(text, delimiter, path)
    if all(len(cells) == 1 for _, cells in rows):
        return [(line, cells[0].split(maxsplit=1)) for line, cells in rows]
    margin = min(_empty_cells_before(cells) for _, cells in rows)
    return [(line, cells[margin:]) for line, cells in rows]


def _empty_cells_before(cells: list[str]) -> int:
    return next(index for index, cell in enumerate(cells) if cell)


def _json_pairs(text: str, path: Path) -> list[Row]:
    rows = []
    # As pairs, so that a key that is repeated shows.
    for document in json_values(text, path, object_hook=tuple):
        pairs = document if isinstance(document, tuple) else [(str(document), "")]
        for label, name in pairs:
            rows.append((0, [label.strip(), name.strip() if isinstance(name, str) else ""]))
    return rows


def _is_title(cells: list[str]) -> bool:
    """Whether a row has one cell, or is the line by which Excel names its delimiter."""
    return not any(cells[1:]) or cells[0].startswith("sep=")


def _without_heading(rows: list[Row], labels: Collection[str]) -> list[Row]:
    """Drop titles, comments and the header, and take the columns that the header names."""
    rows = [(line, cells) for line, cells in rows if cells[0] in labels or not cells[0].startswith("#")]
    for index, (_, cells) in enumerate(rows):
        if cells[0] in labels:
            return [row for row in rows[:index] if not _is_title(row[1])] + rows[index:]
        headings = [cell.lower() for cell in cells]
        label_column = next((headings.index(usual) for usual in _LABEL_HEADINGS if usual in headings), None)
        others = [column for column, heading in enumerate(headings) if heading and column != label_column]
        if label_column is None or not others:
            continue
        name_column = next((column for column in others if headings[column] in _NAME_HEADINGS), others[0])
        width = max(label_column, *others) + 1
        body = []
        for line, row in rows[index + 1 :]:
            padded = row + [""] * width
            body.append((line, [padded[label_column], padded[name_column], *filter(None, row[width:])]))
        return body
    return rows
