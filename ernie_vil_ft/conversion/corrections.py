"""Applies the decisions that were saved from the audit page: keep, relabel or drop."""

from __future__ import annotations

import unicodedata
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from ernie_vil_ft.conversion.class_names import as_read
from ernie_vil_ft.conversion.reading import Reading
from ernie_vil_ft.conversion.records import DataIssue, Listing
from ernie_vil_ft.conversion.staging import Staged
from ernie_vil_ft.core.errors import Diagnostics, InputError, input_error
from ernie_vil_ft.core.messages import counted, message, some
from ernie_vil_ft.core.prompts import labels_in, tags_as_cell, tags_in_cell
from ernie_vil_ft.core.text import shortened
from ernie_vil_ft.files.spreadsheet import unguarded
from ernie_vil_ft.formats.manifest import AppliedCorrection, Skipped
from ernie_vil_ft.formats.results.dataset import CorrectionCounts
from ernie_vil_ft.tables.cells import BadRow, cell_text
from ernie_vil_ft.tables.columns import plain_name
from ernie_vil_ft.tables.table import TableRow
from ernie_vil_ft.tables.table_files import open_tables

_ACTIONS = ("keep", "relabel", "drop")
_MOST_ERRORS_SHOWN = 20


def read_corrections(
    path: Path, reading: Reading, encoding: str | None, diagnostics: Diagnostics
) -> dict[str, AppliedCorrection]:
    """The corrections in a table of image_id, action and label, by image id. Raises InputError for bad rows."""
    id_counts = Counter(record.image_id for record in reading.listing.records)
    labels = {entry.name: entry.label for entry in reading.classes}
    labels.update({entry.label: entry.label for entry in reading.classes})
    corrections: dict[str, AppliedCorrection] = {}
    unknown = []
    faults = Diagnostics()
    for row in _rows(path, encoding, diagnostics):
        with faults.collecting():
            correction = _read_row(row, id_counts, labels, reading.listing.has_tags)
            image_id = correction.image_id
            if image_id not in id_counts:
                unknown.append(image_id)
            elif id_counts[image_id] > 1 or corrections.setdefault(image_id, correction) != correction:
                raise input_error(
                    "ambiguous-correction",
                    '{place}: "{image_id}" has another correction, or is the id of several pictures.',
                    fix="remove that line.",
                    place=row.place,
                    image_id=image_id,
                )
    if faults.problems:
        raise InputError(faults.problems[:_MOST_ERRORS_SHOWN])
    _check_unknown(path, unknown, corrections, id_counts, diagnostics)
    return corrections


def on_record(
    corrections: Mapping[str, AppliedCorrection], rows: Sequence[Staged], reading: Reading
) -> dict[str, AppliedCorrection]:
    """The corrections with the hashes of their pictures. Raises InputError for one whose class is gone."""
    labels = {entry.label for entry in reading.classes}
    recorded = dict(corrections)
    for row in rows:
        correction = corrections.get(row.record.image_id)
        if correction is None:
            continue
        if correction.label is not None and not labels.issuperset(
            labels_in(correction.label, reading.listing.has_tags)
        ):
            raise input_error(
                "corrected-class-gone",
                'The earlier dataset relabelled {image_id} as "{label}", which is no longer a class of the source.',
                fix="give it another line in a file for --corrections, or forget all corrections with --reset.",
                image_id=correction.image_id,
                label=correction.label,
            )
        recorded[correction.image_id] = replace(correction, image_hash=row.image_hash)
    return recorded


def apply_corrections(
    rows: Sequence[Staged], corrections: Mapping[str, AppliedCorrection], listing: Listing
) -> tuple[list[Staged], CorrectionCounts]:
    """Correct rows that have their splits already, so that none moves. Each change is added to `listing`."""
    counts = CorrectionCounts(relabelled=0, dropped=0)
    corrected = []
    for row in rows:
        record = row.record
        correction = corrections.get(record.image_id)
        old_label = tags_as_cell(sorted(record.labels)) if listing.has_tags else record.label
        if correction and correction.action == "drop":
            reason = message("dropped-by-correction", "dropped by --corrections")
            listing.left_out.append(Skipped(record.image_id, reason))
            counts["dropped"] += 1
        elif correction and correction.action == "relabel" and correction.label != old_label:
            relabelled = record._replace(label=correction.label)
            if listing.has_tags:
                relabelled = record.with_tags(tags_in_cell(str(correction.label)))
            corrected.append(row._replace(record=relabelled))
            listing.issues.append(
                DataIssue("relabelled", record.image_id, correction.label, record.split, other_label=old_label)
            )
            counts["relabelled"] += 1
        else:
            corrected.append(row)
    return corrected, counts


def _rows(path: Path, encoding: str | None, diagnostics: Diagnostics) -> list[TableRow]:
    """The rows, with their cells under plain names."""
    table = open_tables(path, {}, encoding, diagnostics)[0]
    if not {"imageid", "action"} <= set(map(plain_name, table.columns)):
        raise input_error(
            "not-corrections",
            "--corrections {path} lacks the columns image_id and action.",
            detail="Its columns are: {columns}.",
            fix="pass the file that audit.html saves, or start yours with the line image_id,action,label.",
            settings=["corrections"],
            path=path,
            columns=some(map(shortened, table.columns), limit=15),
        )
    rows = []
    for row in table.rows:
        cells = {plain_name(column): cell for column, cell in row.cells.items()}
        rows.append(row._replace(cells=cells))
    return rows


def _read_row(row: TableRow, ids: Collection[str], labels: Mapping[str, str], has_tags: bool) -> AppliedCorrection:
    try:
        if row.fault:
            raise BadRow(row.fault)
        image_id = _as_known(cell_text(row.cells.get("imageid")), ids)
        action = cell_text(row.cells.get("action")).lower()
        cell = cell_text(row.cells.get("label"))
        given = [_as_label(label, labels) for label in labels_in(unguarded(cell) if has_tags else cell, has_tags)]
    except BadRow as error:
        raise input_error(
            "unreadable-correction",
            "{place}: {reason}.",
            fix="correct that line.",
            place=row.place,
            reason=error.reason,
        ) from error
    if not image_id or action not in _ACTIONS:
        raise input_error(
            "unknown-action",
            '{place}: "{image_id}" and "{action}" are not an image id and an action.',
            fix="write an id, and keep, relabel or drop.",
            place=row.place,
            image_id=shortened(image_id),
            action=shortened(action),
        )
    if action != "relabel":
        return AppliedCorrection(image_id, action, None)
    if unknown := [label for label in given if label not in labels]:
        raise input_error(
            "unknown-correction-label",
            '{place}: "{label}" is not a class of the source.',
            detail="Its classes are: {labels}.",
            fix="write one of its classes as the label. To add a class, add it to the source.",
            place=row.place,
            label=shortened(unknown[0]),
            labels=some(dict.fromkeys(labels.values()), limit=20),
        )
    if has_tags:
        return AppliedCorrection(image_id, action, tags_as_cell(sorted({labels[tag] for tag in given})))
    return AppliedCorrection(image_id, action, labels[given[0]])


def _as_label(cell: str, labels: Collection[str]) -> str:
    label = _as_known(cell, labels)
    if not label or label in labels:
        return label
    return next((known for known in labels if as_read(known) == as_read(label)), label)


def _as_known(cell: str, known: Collection[str]) -> str:
    """The known text that a cell stands for, after a trip through a spreadsheet. Otherwise the cell."""
    bare = unguarded(cell)
    spellings = [cell, bare, bare.replace("\\", "/"), unicodedata.normalize("NFC", bare), cell.removeprefix("'")]
    return next((spelling for spelling in spellings if spelling in known), cell)


def _check_unknown(
    path: Path, unknown: Sequence[str], matched: Collection[str], ids: Collection[str], diagnostics: Diagnostics
) -> None:
    if unknown and not matched:
        raise input_error(
            "corrections-fit-nothing",
            "--corrections {path} names no picture of this source.",
            detail="It names {named}, and the source has {ids}.",
            fix="pass the source and the flags that made the dataset which was audited.",
            settings=["corrections"],
            path=path,
            named=some(map(shortened, unknown), limit=3),
            ids=some(ids, limit=3),
        )
    if unknown:
        diagnostics.warning(
            "corrections-of-no-picture",
            "{path} has {count} for pictures that the source lacks: {ids}. Correct those ids, or remove the lines.",
            path=path,
            count=counted(len(unknown), "line"),
            ids=some(map(shortened, unknown)),
        )
