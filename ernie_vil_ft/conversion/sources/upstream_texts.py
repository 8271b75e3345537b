"""Reads the <split>_texts.jsonl of PaddleNLP's example and of Chinese-CLIP, with image files or <split>_imgs.tsv."""

from __future__ import annotations

import base64
import binascii
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import IO, NamedTuple

from ernie_vil_ft.conversion.records import Fetch, Listing, Record
from ernie_vil_ft.conversion.source import Contents, Source
from ernie_vil_ft.conversion.sources.pairs import NOT_LISTED, Pairs
from ernie_vil_ft.core.errors import input_error
from ernie_vil_ft.core.messages import Message, counted, message, some
from ernie_vil_ft.files.reading import read_texts, unreadable_file
from ernie_vil_ft.files.walk import Parts
from ernie_vil_ft.formats.manifest import Skipped, split_called
from ernie_vil_ft.media.kinds import is_video_name
from ernie_vil_ft.media.unreadable import MAX_FILE_BYTES, UnreadableMedia, read_range
from ernie_vil_ft.tables.cells import BadRow, captions_in, ids_of
from ernie_vil_ft.tables.columns import split_meant
from ernie_vil_ft.tables.json_rows import json_rows
from ernie_vil_ft.tables.media_paths import IdIndex, likely_reason
from ernie_vil_ft.tables.table import TableRow, line_place

TEXTS_NAME = re.compile(r"(.+)_texts\.jsonl", re.IGNORECASE)

_ID_WITHIN = 1024


def split_of_texts(name: str) -> str | None:
    """The split of a file called <split>_texts.jsonl."""
    found = TEXTS_NAME.fullmatch(name)
    return split_called(found[1]) if found else None


def read_upstream(files: Mapping[Path, str | None], source: Source, contents: Contents) -> Listing:
    """Read files of texts, each given with its split. `contents` are those of the folder that has the images."""
    return _TextsReader(source, contents).read(files)


@dataclass
class _Images:
    """The images that ids may refer to: those of a folder, or of one TSV, where `lines` tells namesakes apart."""

    origin: Path
    names: list[Parts]
    media: Sequence[Path | Fetch]
    lines: Sequence[int] = ()
    used: set[int] = field(default_factory=set)

    @cached_property
    def _index(self) -> IdIndex:
        return IdIndex(self.names, Path(os.path.abspath(self.origin)).parts)

    def fitting(self, image_id: str, split: str | None) -> list[int]:
        found = self._index.candidates(image_id)
        if len(found) < 2 or self.lines:
            return found
        # train/1.jpg and valid/1.jpg are no rivals for a line of train_texts.jsonl. Nor are two links to one file.
        in_split = [position for position in found if split and split in map(split_meant, self.names[position][:-1])]
        by_real_path = {os.path.realpath(str(self.media[position])): position for position in in_split or found}
        return list(by_real_path.values())

    def shown(self, position: int) -> str:
        if self.lines:
            return line_place(self.origin.name, self.lines[position])
        return "/".join(self.names[position])


class _TextsReader:
    def __init__(self, source: Source, contents: Contents) -> None:
        self._source = source
        self._contents = contents
        self._diagnostics = source.diagnostics
        self._pairs = Pairs(Listing("upstream", message("layout-upstream", "upstream annotations")))
        self._ambiguous: dict[str, Message] = {}

    def read(self, files: Mapping[Path, str | None]) -> Listing:
        listing = self._pairs.listing
        texts = read_texts(files, self._source.settings.encoding, self._diagnostics)
        origins = []
        for path, split in files.items():
            self._pairs.note_annotations(path)
            images = self._images_for(path)
            origins.append(images.origin)
            self._read_rows(json_rows(texts.pop(path), path), path, split, images)
            unused = [position for position in range(len(images.lines)) if position not in images.used]
            listing.left_out += [Skipped(images.shown(position), NOT_LISTED) for position in unused]
        if self._ambiguous:
            self._diagnostics.error(
                "ambiguous-image-ids",
                "{count} would each fit several images.",
                detail="{ids}",
                fix='write each id as a path, such as "cat/1.jpg". '
                "If the folders are the classes, pass --kind classes.",
                count=counted(len(self._ambiguous), "image id"),
                ids=some(self._ambiguous.values(), separator="\n"),
            )
        listing.description = message(
            "layout-upstream-in",
            "upstream annotations, with the images in {origins}",
            origins=some(dict.fromkeys(origins)),
        )
        return self._pairs.finish(self._contents, self._diagnostics)

    @cached_property
    def _folder_images(self) -> _Images:
        tree = self._contents.tree
        files = list(self._contents.media)
        return _Images(tree.root, list(map(tree.readable, files)), list(map(tree.path, files)))

    def _images_for(self, texts: Path) -> _Images:
        name = re.sub(r"texts\.jsonl$", "imgs.tsv", texts.name, flags=re.IGNORECASE)
        tsv = next(filter(Path.is_file, [self._contents.tree.root / name, texts.with_name(name)]), None)
        if name == texts.name or tsv is None:
            return self._folder_images
        self._pairs.note_annotations(tsv)
        images = _index_base64_tsv(tsv)
        return _Images(
            origin=tsv,
            names=[tuple(image.image_id.split("/")) for image in images],
            media=[image.fetch for image in images],
            lines=[image.line for image in images],
        )

    def _read_rows(self, rows: Sequence[TableRow], path: Path, split: str | None, images: _Images) -> None:
        if not rows:
            self._diagnostics.error(
                "no-upstream-lines",
                "{path} has no lines.",
                fix='write lines such as {{"text": "猫", "image_ids": ["1.jpg"]}}.',
                path=path,
            )
            return
        if split == "test" and all(row.cells.get("image_ids") == [] for row in rows):
            self._leave_out_unanswered(rows, path)
            return
        id_count = 0
        unmatched = []
        for row in rows:
            try:
                captions, ids = _captions_and_ids(row)
            except BadRow as error:
                self._pairs.skip("", error.reason, row.place)
                continue
            id_count += len(ids)
            for image_id in ids:
                record = Record(image_id, path, captions=captions, split=split, place=row.place)
                if not self._add(record, images):
                    unmatched.append(image_id)
        if unmatched:
            self._pairs.listing.advice = likely_reason(unmatched, images.names)
        if unmatched and len(unmatched) == id_count:
            self._diagnostics.error(
                "no-image-id-matches",
                "None of the {count} in {path} matches an image in {origin}.",
                detail="{examples}",
                fix="make each id a file's name, stem or path. If the folders are the classes, pass --kind classes.",
                count=counted(id_count, "image id"),
                path=path,
                origin=images.origin,
                examples=self._pairs.listing.advice,
            )

    def _leave_out_unanswered(self, rows: Sequence[TableRow], path: Path) -> None:
        self._diagnostics.warning(
            "test-without-answers",
            "{path} has no answers (every image_ids is empty), so there is no test split. "
            "To rank images for its texts, use ernie-ft embed and ernie-ft search.",
            path=path,
        )
        for row in rows:
            self._pairs.leave_out("", _no_ids(), row.place)

    def _add(self, record: Record, images: _Images) -> bool:
        """Add the record under the image that its id fits. Returns False if it fits nothing."""
        found = images.fitting(record.image_id, record.split)
        images.used.update(found)
        if not found:
            self._pairs.skip(record.image_id, message("no-image-with-id", "no image has this id"), record.place)
        elif len(found) > 1:
            rivals = some(map(images.shown, found))
            shown = message(
                "id-with-rivals", '"{id}" ({place}): {files}', id=record.image_id, place=record.place, files=rivals
            )
            self._ambiguous.setdefault(record.image_id, shown)
        else:
            name = "/".join(images.names[found[0]])
            record = record._replace(image_id=name, media=images.media[found[0]], is_video=is_video_name(name))
            self._pairs.add(record, key=(images.origin, found[0]))
        return bool(found)


def _no_ids() -> Message:
    return message("line-without-ids", "the line has no image_ids")


def _captions_and_ids(row: TableRow) -> tuple[tuple[str, ...], list[str]]:
    if row.fault:
        raise BadRow(row.fault)
    captions = captions_in(row.cells.get("text", row.cells.get("caption")))
    if not captions:
        raise BadRow(message("line-without-text", "the line has no text"))
    ids = ids_of(row)
    if not ids:
        raise BadRow(_no_ids())
    return captions, ids


class _EncodedImage(NamedTuple):
    """A line of a TSV file of images."""

    image_id: str
    line: int
    fetch: Fetch


def _index_base64_tsv(path: Path) -> list[_EncodedImage]:
    """Note where each "id<TAB>base64" line has its image."""
    images = []
    try:
        with path.open("rb") as file:
            for number, start in enumerate(iter(partial(file.readline, _ID_WITHIN), b""), 1):
                name, tab, rest = start.partition(b"\t")
                offset = file.tell() - len(rest)
                _skip_to_line_end(file, start)
                if tab:
                    image_id = name.decode("utf-8-sig", "backslashreplace").strip()
                    fetch = partial(_read_base64, path, offset, file.tell() - offset)
                    images.append(_EncodedImage(image_id, number, fetch))
                elif start.strip():
                    raise input_error(
                        "tsv-without-tab",
                        "{place}: no tab follows an id ({start}).",
                        fix="write each line as an id, a tab and the image in base64.",
                        place=line_place(path, number),
                        start=repr(start[:30]),
                    )
    except OSError as error:
        raise unreadable_file(path, error) from error
    return images


def _skip_to_line_end(file: IO[bytes], piece: bytes) -> None:
    while piece and not piece.endswith(b"\n"):
        piece = file.readline(1 << 20)


def _read_base64(path: Path, offset: int, size: int) -> bytes:
    if size * 3 // 4 > MAX_FILE_BYTES:
        raise UnreadableMedia(message("base64-too-large", "too large: the limit is 1 GiB"))
    encoded = read_range(path, offset, size).strip()
    try:
        # This takes both alphabets, and spare padding does no harm.
        return base64.urlsafe_b64decode(encoded + b"==")
    except binascii.Error as error:
        raise UnreadableMedia(message("invalid-base64", "not valid base64 in {file}", file=path.name)) from error
