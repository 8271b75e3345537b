"""Reads tables of images or videos with captions or labels."""

from __future__ import annotations

import hashlib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from ernie_vil_ft.conversion.garbled import require_no_slip
from ernie_vil_ft.conversion.records import Listing, Record, with_reasons, without_meaning
from ernie_vil_ft.conversion.source import Contents, Source, choose_from
from ernie_vil_ft.conversion.sources.layouts import LEFT_OUT, NOTHING_CHOSEN, adapt, unannotated
from ernie_vil_ft.conversion.sources.media_search import FolderSearch, MediaFinder
from ernie_vil_ft.conversion.sources.pairs import Pairs
from ernie_vil_ft.core.errors import InputError, input_error
from ernie_vil_ft.core.messages import Message, counted, message, some
from ernie_vil_ft.core.text import shortened
from ernie_vil_ft.media.kinds import MEDIA_SUFFIXES, is_video_name
from ernie_vil_ft.settings.readers import is_boolean, is_true
from ernie_vil_ft.tables.cells import BadRow, Unlabelled, captions_in, cell_text, groups_in, labels_in, unpacked
from ernie_vil_ft.tables.columns import (
    Columns,
    check_chosen,
    find_columns,
    flagged_split,
    is_split_flag,
    plain_name,
    split_meant,
    warn_of_rivals,
)
from ernie_vil_ft.tables.in_memory import TablesInMemory
from ernie_vil_ft.tables.media_cells import embedded_bytes, embedded_id, is_embedded, media_in, shown_name, written_path
from ernie_vil_ft.tables.table import Table, TableRow
from ernie_vil_ft.tables.table_files import open_together
from ernie_vil_ft.tables.workbooks import require_no_pasted_pictures

_ROWS_LOOKED_AT = 50
_COLUMNS_SUGGESTED = 3
_NO_LABEL = "-1"
# The reasons for which a row holds no pair, though it is sound. #N/A is what a look-up gives for no annotation.
_SOUND_ROWS = ("spreadsheet-error", "not-annotated")


def read_tables(files: Mapping[Path, str | None], source: Source, contents: Contents | None) -> Listing:
    """Read tables, each given with the split of its name or folder. `contents` are the files to account for."""
    opened = open_together(list(files), source.settings.columns, source.settings.encoding, source.diagnostics)
    parts = []
    for path, split in files.items():
        for table in opened[path]:
            parts.append(_Part(table, path, split or (split_meant(table.sheet) if len(opened[path]) > 1 else None)))
    return _read_parts(parts, source, contents)


def read_tables_in_memory(given: TablesInMemory, source: Source) -> Listing:
    """Read a DataFrame or a Dataset, as a table in the current folder would be read."""
    return _read_parts([_Part(table, given.path, split) for table, split in given.tables], source, None)


class _Part(NamedTuple):
    """A table, the file that it is in, and the split of its rows that name none."""

    table: Table
    path: Path
    split: str | None


def _read_parts(parts: Sequence[_Part], source: Source, contents: Contents | None) -> Listing:
    search = FolderSearch(source, source.path if source.path.is_dir() else source.path.parent)
    pairs = Pairs(Listing("table", message("layout-table", "a table")))
    descriptions: dict[Message, None] = {}
    finder = None
    for published, path, split in parts:
        pairs.note_annotations(path)
        adapted = adapt(published, source.settings.columns)
        table = adapted.table
        pairs.listing.has_several_annotators |= "annotator" in published.columns
        head = first_rows(table)
        columns = _columns(table, head, path, source)
        descriptions[_description(adapted.layout, columns)] = None
        if columns.label and not adapted.layout:
            pairs.listing.other_readings = [_as_captions(columns.label, source)]
        finders = {name: MediaFinder(path, written_names(head, name), search, source) for name in columns.media}
        finder = finders[columns.media[0]]
        reader = _RowReader(columns, split, finders, pairs, source)
        for row in table.rows:
            reader.add(row)
    pairs.listing.description = message("layouts", "{layouts}", layouts=some(descriptions, separator="; "))
    pairs.leave_out_test_class(_NO_LABEL, unannotated())
    _warn_of_unannotated(pairs.listing, source)
    listing = pairs.finish(contents, source.diagnostics)
    if not source.settings.group_column:
        listing.records = _without_groups_that_are_classes(listing.records)
    if finder:
        finder.advise(listing)
    return listing


def first_rows(table: Table) -> list[TableRow]:
    """Enough of a table's rows to tell what its columns hold."""
    return list(islice(table.rows, _ROWS_LOOKED_AT))


def written_names(rows: Sequence[TableRow], column: str) -> list[str]:
    """The paths or ids in a column of media, apart from those that come with their bytes."""
    names = []
    for row in rows:
        for media in media_in(row, column):
            if not is_embedded(media):
                with suppress(BadRow):  # It is reported when its row is read.
                    names.append(written_path(media))
    return names


def column_choices(table: Table, path: Path, source: Source) -> list[Message]:
    """A command for each way in which the columns of a table could be meant."""
    head = first_rows(table)
    columns = find_columns(table.columns, source.settings.columns)
    flags = {}
    media = next(iter(columns.media), None)
    with_suffixes = [name for name in table.columns if _holds_file_names(head, name)]
    if with_suffixes and media not in with_suffixes:
        media = with_suffixes[0]
        flags["image_column"] = media
    # Without a header, the first row's file name passes for a column's.
    if not media or media.lower().endswith(tuple(MEDIA_SUFFIXES)):
        return []
    if columns.has_meaning:
        command = source.command(path, **flags)
        return [message("if-image-column", 'If "{column}" names the files: {command}', column=media, command=command)]
    choices = []
    others = [name for name in table.columns if name and name not in (media, columns.split)]
    for name in others[:_COLUMNS_SUGGESTED]:
        command = source.command(path, **flags, label_column=name)
        choices.append(
            message("if-label-column", 'If "{column}" holds classes: {command}', column=name, command=command)
        )
        choices.append(_as_captions(name, source, path, **flags))
    return choices


@dataclass(frozen=True)
class _RowReader:
    """Adds the rows of one table to `pairs`. `split` is that of the rows that name none."""

    columns: Columns
    split: str | None
    finders: Mapping[str, MediaFinder]
    pairs: Pairs
    source: Source

    def add(self, row: TableRow) -> None:
        images = media_in(row, self.columns.image)
        videos = media_in(row, self.columns.video)
        names = [shown_name(media) for media in images or videos] or [""]
        if LEFT_OUT in row.cells and not (self._are_tags and row.cells.get(NOTHING_CHOSEN)):
            self.pairs.leave_out(names[0], row.cells[LEFT_OUT], row.place)
            return
        try:
            _require_one_medium(row, images, videos)
            template = self._meaning(row)
        except BadRow as error:
            report = self.pairs.leave_out if error.reason.code in _SOUND_ROWS else self.pairs.skip
            for name in names:
                report(name, error.reason, row.place)
            return
        for media, name in zip(images or videos, names):
            try:
                self._add_media(media, template._replace(is_video=bool(videos)), row)
            except BadRow as error:
                self.pairs.skip(name, error.reason, row.place)

    @property
    def _are_tags(self) -> bool:
        return self.source.settings.task == "tags"

    def _meaning(self, row: TableRow) -> Record:
        """The row's record, but for its media."""
        captions = captions_in(*(unpacked(row.cells.get(column)) for column in self.columns.captions))
        labels = labels_in(_cell(row, self.columns.label))
        split = _split(cell_text(_cell(row, self.columns.split)) or self.split)
        if self.columns.split_flags and split in (None, "train"):
            split = flagged_split({column: is_true(_mark(row, column)) for column in self.columns.split_flags})
        if not captions and not labels:
            if isinstance(_cell(row, self.columns.label), Unlabelled):
                raise BadRow(unannotated())
            if not self._are_tags:
                # Published test splits often withhold their labels.
                raise BadRow(unannotated() if split == "test" else without_meaning())
        group = self.pairs.join_groups(groups_in(_cell(row, self.columns.group)))
        return Record("", Path(), captions=captions, split=split, place=row.place, group=group).with_labels(labels)

    def _add_media(self, media: Any, template: Record, row: TableRow) -> None:
        if not is_embedded(media):
            column = self.columns.video if template.is_video else self.columns.image
            image_id, path = self.finders[str(column)].find(written_path(media))
            is_video = is_video_name(path.name, otherwise=template.is_video)
            self.pairs.add(template._replace(image_id=image_id, media=path, is_video=is_video))
            return
        data = embedded_bytes(media)
        digest = hashlib.sha256(data).hexdigest()
        name = shown_name(media)
        record = template._replace(
            image_id=embedded_id(media, row) or digest[:16],
            media=self.source.workspace.keep(data),
            is_video=is_video_name(name, otherwise=template.is_video),
        )
        self.pairs.add_embedded(record, digest)


def _columns(table: Table, head: Sequence[TableRow], path: Path, source: Source) -> Columns:
    require_no_pasted_pictures(table)
    if not table.columns:
        raise input_error(
            "empty-table", "{table} has no rows.", fix="list an image and its caption on each row.", table=table.name
        )
    chosen = source.settings.columns
    check_chosen(table.columns, chosen, table.name)
    columns = find_columns(table.columns, chosen)
    if not columns.media or not columns.has_meaning:
        require_no_slip(dict.fromkeys(table.columns, table.name), source)
        raise _lacking_columns(table, columns, path, source)
    warn_of_rivals(table.columns, chosen, table.name, source.diagnostics)
    unused = [name for name in table.columns if name not in columns.used]
    if not columns.split:
        # The first rows of a sorted column of vehicles could all be trains, so look at all where that is cheap.
        rows = table.rows if isinstance(table.rows, list) else head
        columns = replace(columns, split=next((name for name in unused if _holds_splits(rows, name)), None))
    if columns.split and is_split_flag(columns.split) and not _holds_splits(head, columns.split):
        return replace(columns, split=None, split_flags=(columns.split,))
    if not columns.split:
        return replace(columns, split_flags=tuple(name for name in unused if _marks_a_split(table, name)))
    return columns


def _marks_a_split(table: Table, column: str) -> bool:
    """An is_valid that is true of most rows says that they are sound, and not that they are held out."""
    if not is_split_flag(column):
        return False
    marks = [is_true(_mark(row, column)) for row in table.rows if is_boolean(_mark(row, column))]
    if plain_name(column) == "isvalid":
        return 0 < 2 * sum(marks) <= len(marks)
    return any(marks)


def _mark(row: TableRow, column: str) -> str:
    return str(row.cells.get(column)).strip().removesuffix(".0")


def _lacking_columns(table: Table, columns: Columns, path: Path, source: Source) -> InputError:
    by_hand = message(
        "name-the-columns",
        "Otherwise name the columns with --image-column or --video-column, and --label-column or --caption-column, "
        "or add a header row such as image,caption.",
    )
    fix = choose_from([*column_choices(table, path, source), by_hand])
    names = some(map(shortened, filter(None, table.columns)), limit=15)
    if columns.media:
        return input_error(
            "no-meaning-column",
            "{table} has no column of captions or labels.",
            detail="Its columns are: {columns}.",
            fix=fix,
            table=table.name,
            columns=names,
        )
    return input_error(
        "no-media-column",
        "{table} has no column of images or videos.",
        detail="Its columns are: {columns}.",
        fix=fix,
        table=table.name,
        columns=names,
    )


def _without_groups_that_are_classes(records: list[Record]) -> list[Record]:
    """Where most classes are one product each, its id only names the class, and must not keep all of it in train."""
    groups = defaultdict(set)
    for record in records:
        if record.label is not None and record.group:
            groups[record.label].add(record.group)
    of_one_product = {label for label, found in groups.items() if len(found) == 1}
    if 2 * len(of_one_product) <= len(groups):
        return records
    return [record._replace(group="") if record.label in of_one_product else record for record in records]


def _holds_splits(rows: Sequence[TableRow], column: str) -> bool:
    cells = [row.cells[column] for row in rows if row.cells.get(column)]
    splits = [cell for cell in cells if isinstance(cell, str) and len(cell) < 30 and split_meant(cell)]
    return 2 * len(splits) > len(cells)


def _holds_file_names(rows: Sequence[TableRow], column: str) -> bool:
    names = written_names(rows, column)
    return 2 * sum(name.lower().endswith(tuple(MEDIA_SUFFIXES)) for name in names) > len(rows)


def _as_captions(column: str, source: Source, path: Path | None = None, **flags: str) -> Message:
    command = source.command(path, **flags, label_column=None, caption_column=column)
    return message("if-caption-column", 'If "{column}" holds captions: {command}', column=column, command=command)


def _description(layout: Message | None, columns: Columns) -> Message:
    if layout:
        return layout
    roles = []
    if columns.image:
        roles.append(message("role-image", 'image "{column}"', column=columns.image))
    if columns.video:
        roles.append(message("role-video", 'video "{column}"', column=columns.video))
    if columns.captions:
        roles.append(message("role-caption", 'caption "{column}"', column="+".join(columns.captions)))
    if columns.label:
        roles.append(message("role-label", 'label "{column}"', column=columns.label))
    if splits := columns.split or "+".join(columns.split_flags):
        roles.append(message("role-split", 'split "{column}"', column=splits))
    if columns.group:
        roles.append(message("role-group", 'group "{column}"', column=columns.group))
    return message("layout-table-with", "a table, with {roles}", roles=some(roles))


def _warn_of_unannotated(listing: Listing, source: Source) -> None:
    if listing.left_out:
        source.diagnostics.warning(
            "rows-without-pair",
            "Left out {count} with no picture or no annotation: {rows}. To use them, complete them.",
            count=counted(len(listing.left_out), "row"),
            rows=with_reasons(listing.left_out, limit=3, separator="; "),
        )


def _require_one_medium(row: TableRow, images: Sequence[Any], videos: Sequence[Any]) -> None:
    if row.fault:
        raise BadRow(row.fault)
    if images and videos:
        raise BadRow(message("row-with-both-media", "the row has both an image and a video"))
    if not images and not videos:
        raise BadRow(message("row-without-media", "the row has neither an image nor a video"))


def _cell(row: TableRow, column: str | None) -> Any:
    return row.cells.get(column) if column else None


def _split(name: str | None) -> str | None:
    if not name:
        return None
    split = split_meant(name[:100])
    if not split:
        reason = message("unknown-split-name", 'the split "{name}" is not train, valid or test', name=shortened(name))
        raise BadRow(reason)
    return split
