"""Turns the layouts in which datasets are published into plain tables of image, video, caption, label and split.

Each adapter only reshapes rows. What follows is the same for all tables.
"""

from __future__ import annotations

import json
import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, islice
from typing import Any
from urllib.parse import parse_qs

from ernie_vil_ft.core.errors import InputError, input_error
from ernie_vil_ft.core.messages import Message, message
from ernie_vil_ft.core.text import shortened
from ernie_vil_ft.media.kinds import MEDIA_SUFFIXES
from ernie_vil_ft.tables.cells import BadRow, labels_in, listed
from ernie_vil_ft.tables.columns import Chosen, find_columns, is_split_flag, label_columns, names_meaning, plain_name
from ernie_vil_ft.tables.table import StreamedRows, Table, TableRow, item_place

Cells = dict[str, Any]
# A row that is sound and holds no pair has the reason under this key, which no file's column can have.
LEFT_OUT = "\0left out"
# True for such a row where someone looked at the picture, and chose nothing.
NOTHING_CHOSEN = "\0nothing chosen"
_NUMBERED_LABEL = re.compile(r"(label|tag|class|标签|类别)\d+")
_ROWS_LOOKED_AT = 50
_ASSISTANTS = ("gpt", "assistant")
_ANSWERS = (("q", "a"), ("Q", "A"), ("question", "answer"))
# A result of Label Studio with one of these keys is about a region, even if it is a choice or a text.
_REGION_KEYS = {
    *("rectanglelabels", "polygonlabels", "keypointlabels", "brushlabels", "ellipselabels"),
    *("x", "points", "rle", "sequence", "ranges"),
}
_TRUTH_VALUES = {"true": 1.0, "false": 0.0, "": 0.0, "none": 0.0}
_MARKS = {"yes": 1.0, "y": 1.0, "是": 1.0, "有": 1.0, "√": 1.0, "✓": 1.0, "no": 0.0, "n": 0.0, "否": 0.0, "无": 0.0}


@dataclass(frozen=True)
class Adapted:
    """A table in the plain layout. `layout` names the one that it came in, if that was another."""

    table: Table
    layout: Message | None = None


def adapt(table: Table, chosen: Chosen) -> Adapted:
    """Recognize a table's layout by its first rows. A flag for the captions or labels keeps it as it is."""
    if len(chosen.get("label", ())) > 1:
        return _with_joined_columns(table, label_columns(table.columns, chosen))
    if chosen.get("caption") or chosen.get("label"):
        return Adapted(table)
    head = [row.cells for row in islice(table.rows, _ROWS_LOOKED_AT) if not row.fault]
    if len(head) == 1 and _objects(head[0].get("images")) and _objects(head[0].get("annotations")):
        return Adapted(_coco(table, head[0], chosen), message("layout-coco", "COCO annotations"))
    if any(_sentences(cells) for cells in head):
        layout = message("layout-karpathy", "Karpathy's captions and splits")
        columns = ["image", "caption", "split", *_group_column(head, chosen)]
        return Adapted(_reshaped(table, columns, _karpathy), layout)
    if _is_label_studio(table, head):
        layout = message("layout-label-studio", "a Label Studio export")
        reshape = partial(_label_studio, table.name)
        columns = ["image", "caption", "label", *_group_column(map(_task_inputs, head), chosen)]
        return Adapted(_reshaped(table, columns, reshape), layout)
    if not names_meaning(table.columns, chosen) and _is_dialogue(table):
        layout = message("layout-dialogues", "dialogues, with the assistant's first turn as the caption")
        columns = [*table.columns, "caption"]
        if "video_id" in columns and "video" not in columns:
            columns.append("video")
        media = find_columns(columns, chosen).media
        return Adapted(_reshaped(table, columns, partial(_dialogue, media)), layout)
    if classes := _one_hot_classes(table, head, chosen):
        layout = message("layout-one-hot", "a table with a column of 0 and 1 for each class")
        others = sorted(set(table.columns) - set(classes), key=table.columns.index)
        return Adapted(_reshaped(table, [*others, "label"], partial(_one_hot, classes)), layout)
    numbered = [column for column in table.columns if _NUMBERED_LABEL.fullmatch(plain_name(column))]
    if len(numbered) > 1 and not label_columns(table.columns, chosen):
        return _with_joined_columns(replace(table, columns=[*table.columns, "label"]), ["label", *numbered])
    return Adapted(table)


def _with_joined_columns(table: Table, columns: list[str]) -> Adapted:
    """The table with the labels of all these columns in the first. A column of yes and no stands for its own name."""
    values: dict[str, set[str]] = {column: set() for column in columns}
    for row in table.rows:
        for column, found in values.items():
            found.add(str(row.cells.get(column)).strip().lower())
    marks = {column for column, found in values.items() if all(_mark(value) in (0, 1) for value in found - {"nan"})}

    def joined(cells: Cells) -> Cells:
        labels = []
        for column in columns:
            for label in labels_in(cells.get(column)):
                if column in marks:
                    labels += [column] if _mark(label.lower()) else []
                elif label.isdecimal() and not _NUMBERED_LABEL.fullmatch(plain_name(column)):
                    labels.append(f"{column} {label}")  # Size 2 is not grade 2.
                else:
                    labels.append(label)
        return {**cells, **dict.fromkeys(columns[:1], labels)}

    layout = message("layout-label-columns", "a table with several columns of labels")
    return Adapted(_reshaped(table, table.columns, joined), layout)


def _mark(text: str) -> float:
    return _MARKS.get(text, _number(text))


def _reshaped(table: Table, columns: list[str], reshape: Callable[[Cells], Cells]) -> Table:
    def rows() -> Iterator[TableRow]:
        for row in table.rows:
            try:
                yield row if row.fault else row._replace(cells=reshape(row.cells))
            except BadRow as error:
                yield row._replace(cells={}, fault=error.reason)

    return replace(table, columns=columns, rows=StreamedRows(rows))


def _group_column(rows: Iterable[Cells], chosen: Chosen) -> list[str]:
    """The key of `rows` that holds their groups, if one does."""
    group = find_columns(list(dict.fromkeys(chain.from_iterable(rows))), chosen).group
    return [group] if group else []


def _objects(value: Any) -> list[Cells]:
    """The objects in a JSON array. Anything else has none."""
    if not isinstance(value, list):
        return []
    return [item for item in value if isinstance(item, dict)]


def detection_error(table_name: str) -> InputError:
    """The error for annotations that are all of parts of pictures."""
    return input_error(
        "detection-annotations",
        "{table} holds detection annotations: boxes or outlines, and no class or caption for a whole picture.",
        fix="pass a file of captions or classes, or cut out the boxes into a folder for each class.",
        table=table_name,
    )


def unannotated() -> Message:
    """The reason to leave out a picture that nobody has annotated."""
    return message("not-annotated", "it has no annotation")


def _coco(table: Table, document: Cells, chosen: Chosen) -> Table:
    """Captions, or classes as iNaturalist gives them, are listed apart from the images that they name by id."""
    names = {str(category.get("id")): category.get("name") for category in _objects(document.get("categories"))}
    files = {str(image.get("id")): image for image in _objects(document["images"])}
    annotations = _objects(document["annotations"])
    has_captions = any("caption" in annotation for annotation in annotations)
    if not has_captions and any({"bbox", "segmentation", "segments_info"} & set(item) for item in annotations):
        raise detection_error(table.name)
    column = "caption" if has_captions else "label"
    values = defaultdict(list)
    for annotation in annotations:
        value = annotation.get("caption") if has_captions else names.get(str(annotation.get("category_id")))
        values[str(annotation.get("image_id"))].append(value)
    rows = []
    for number, image_id in enumerate({**files, **values}, 1):
        place = item_place(table.name, number)
        if image_id not in files:
            fault = message("unknown-coco-id", 'no entry of "images" has the id {image_id}', image_id=image_id)
            rows.append(TableRow(place, {}, fault, number))
            continue
        cells = {**files[image_id], "image": files[image_id].get("file_name"), column: values.get(image_id)}
        if image_id not in values:
            cells[LEFT_OUT] = unannotated()
        rows.append(TableRow(place, cells, None, number))
    return replace(table, columns=["image", column, *_group_column(files.values(), chosen)], rows=rows)


def _karpathy(cells: Cells) -> Cells:
    path = "/".join(str(cells[key]) for key in ("filepath", "filename") if cells.get(key))
    captions = []
    for sentence in _sentences(cells):
        captions += listed(sentence.get("raw"))
    # On Hugging Face, the rows hold the pictures themselves.
    return {**cells, "image": cells.get("image") or path, "caption": captions}


def _sentences(cells: Cells) -> list[Cells]:
    return _objects(listed(cells.get("sentences")))


def _is_dialogue(table: Table) -> bool:
    columns = set(table.columns)
    return bool(columns & {"conversations", "messages"}) or any(columns >= set(keys) for keys in _ANSWERS)


def _dialogue(media_columns: list[str], cells: Cells) -> Cells:
    """LLaVA's conversations, OpenAI's messages, and VideoChatGPT's one question and answer."""
    answers = [cells[answer] for _, answer in _ANSWERS if answer in cells]
    for turn in _objects(cells.get("conversations")) + _objects(cells.get("messages")):
        if str(turn.get("from", turn.get("role"))).lower() in _ASSISTANTS:
            content = turn.get("value", turn.get("content"))
            answers.append([part.get("text") for part in _objects(content)] or content)
    reshaped = {**cells, "caption": next(iter(answers), None)}
    if not any(map(cells.get, media_columns)):
        reshaped["video"] = cells.get("video_id")
    if not any(map(reshaped.get, media_columns)):
        reshaped[LEFT_OUT] = message("text-only-dialogue", "the dialogue has no image or video")
    return reshaped


def _is_label_studio(table: Table, head: list[Cells]) -> bool:
    if {"data", "annotations"} <= set(table.columns):
        return any(isinstance(cells.get("data"), dict) for cells in head)
    return {"annotation_id", "annotator"} <= set(table.columns) and find_columns(table.columns, {}).has_meaning


def _label_studio(table_name: str, cells: Cells) -> Cells:
    """A task of the full export, or a row of the short one, as JSON or as CSV."""
    inputs = _task_inputs(cells)
    values = _short_results(cells) if inputs is cells else _full_results(cells)
    of_whole_picture = [value for value in values if not _REGION_KEYS & set(value)]
    if values and not of_whole_picture:
        raise detection_error(table_name)
    labels = []
    captions = []
    for value in of_whole_picture:
        labels += listed(value.get("choices", []))
        labels += [listed(path)[-1] for path in listed(value.get("taxonomy", [])) if path]
        captions += listed(value.get("text", []))
    paths = [_served_path(value) for value in inputs.values() if isinstance(value, str)]
    path = next((path for path in paths if path.lower().endswith(tuple(MEDIA_SUFFIXES))), None)
    reshaped: Cells = {**inputs, "image": path, "label": labels, "caption": captions}
    if not any(labels + captions):
        reshaped[LEFT_OUT] = unannotated()
        reshaped[NOTHING_CHOSEN] = bool(_annotations(cells) or cells.get("annotation_id"))
    return reshaped


def _task_inputs(cells: Cells) -> Cells:
    """What was imported for a task. The short export has it among the results."""
    if isinstance(cells.get("data"), dict):
        return cells["data"]
    return cells


def _annotations(task: Cells) -> list[Cells]:
    return [annotation for annotation in _objects(task.get("annotations")) if not annotation.get("was_cancelled")]


def _full_results(task: Cells) -> list[Cells]:
    values = []
    opinions = set()
    for annotation in _annotations(task):
        own = _objects([result.get("value") for result in _objects(annotation.get("result"))])
        values += own
        choices = [listed(value.get("choices", [])) for value in own if not _REGION_KEYS & set(value)]
        opinions.add(frozenset(map(str, chain.from_iterable(choices))))
    if len(opinions - {frozenset()}) > 1:
        raise BadRow(message("annotators-disagree", "its annotators chose different labels; keep one annotation"))
    return values


def _short_results(cells: Cells) -> list[Cells]:
    """The short export has a column for each control, with a bare value if there is one and JSON if several."""
    columns = find_columns(list(cells), {})
    values = []
    label_column = columns.label or "choice"
    for column in [label_column, *columns.captions]:
        cell = _parsed(cells.get(column))
        if objects := _objects(listed(cell)):
            values += objects
        elif cell is not None:
            values.append({"choices" if column == label_column else "text": cell})
    return values


def _parsed(cell: Any) -> Any:
    if isinstance(cell, str) and cell.startswith(('{"', '[{"', '["')):
        with suppress(ValueError, RecursionError):  # Then it is text.
            return json.loads(cell)
    return cell


def _served_path(address: str) -> str:
    """The file behind an address of Label Studio's own: /data/upload/1/a.jpg, /data/local-files/?d=photos/a.jpg."""
    _, marker, rest = address.partition("/data/local-files/?")
    if marker:
        return "/" + parse_qs(rest).get("d", [""])[0]
    _, marker, rest = address.partition("/data/upload/")
    return marker + rest if marker else address


def _one_hot_classes(table: Table, head: list[Cells], chosen: Chosen) -> list[str]:
    """The columns of 0 and 1, if they are the only meaning that the table has."""
    if label_columns(table.columns, chosen):
        return []
    columns = find_columns(table.columns, chosen)
    taken = {"", *columns.media, columns.split, columns.group}
    classes = [column for column in table.columns if column not in taken and not is_split_flag(column)]
    classes = [column for column in classes if _holds_bits([cells.get(column) for cells in head])]
    with_a_class = [cells for cells in head if any(_number(cells.get(column)) == 1 for column in classes)]
    has_other_meaning = any(column not in classes for column in (*columns.captions, columns.label) if column)
    if len(classes) < 2 or has_other_meaning or 2 * len(with_a_class) <= len(head):
        return []
    return classes


def _number(cell: Any) -> float:
    """The number or truth value in a cell. NaN if it has none."""
    text = str(cell).lower()
    try:
        return _TRUTH_VALUES[text] if text in _TRUTH_VALUES else float(text)
    except ValueError:
        return math.nan


def _holds_bits(cells: list[Any]) -> bool:
    """Whether a column is mostly numbers, and those are all 0 or 1. The odd bad cell costs only its row."""
    numbers = [_number(cell) for cell in cells if cell not in (None, "")]
    finite = list(filter(math.isfinite, numbers))
    return 2 * len(finite) >= len(numbers) and set(finite) <= {0, 1}


def _one_hot(classes: list[str], cells: Cells) -> Cells:
    bits = {column: _number(cells.get(column)) for column in classes}
    if odd := [column for column, bit in bits.items() if bit not in (0, 1)]:
        value = shortened(str(cells[odd[0]]))
        raise BadRow(message("not-one-hot", '"{column}" holds {value}, not 0 or 1', column=odd[0], value=value))
    labels = [column for column, bit in bits.items() if bit]
    # Roboflow's name for the pictures with no class.
    if labels == ["Unlabeled"]:
        return {**cells, LEFT_OUT: unannotated()}
    return {**cells, "label": labels}
