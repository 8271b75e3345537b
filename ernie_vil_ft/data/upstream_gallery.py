"""Opens what upstream evaluates on: the images of <split>_img.arrow, and the queries of <split>_texts.jsonl."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from ernie_vil_ft.core.errors import Diagnostics, input_error
from ernie_vil_ft.core.messages import counted, message, some
from ernie_vil_ft.core.prompts import PLACEHOLDER
from ernie_vil_ft.data.fix_hints import convert_command
from ernie_vil_ft.data.split import Sample, Split
from ernie_vil_ft.data.upstream_arrow import quick_hash, upstream_files
from ernie_vil_ft.files.reading import read_text
from ernie_vil_ft.formats.dataset_folder import DataFolder
from ernie_vil_ft.formats.manifest import split_called
from ernie_vil_ft.tables.arrow_files import read_batches
from ernie_vil_ft.tables.cells import BadRow, captions_in, ids_of
from ernie_vil_ft.tables.json_rows import json_rows
from ernie_vil_ft.tables.media_paths import IdIndex, likely_reason

_IMAGES = "_img.arrow"
_TEXTS = "_texts.jsonl"


class Gallery(NamedTuple):
    """The two files of one split, and the encoding of the texts if the user gave it."""

    name: str
    images: Path
    texts: Path
    encoding: str | None = None


class _Query(NamedTuple):
    captions: tuple[str, ...]
    image_ids: list[str]


def find_gallery(path: Path, split: str, encoding: str | None = None) -> Gallery | None:
    """Find the pair of which `path` is either file, or which a folder holds if nothing else there has the split.

    Raises InputError if there is only one of the two.
    """
    if path.is_dir():
        path = _gallery_file_in(path, split) or path
    if not path.is_file() or not path.name.endswith((_IMAGES, _TEXTS)):
        return None
    stem = path.name.removesuffix(_IMAGES).removesuffix(_TEXTS).removesuffix("_updata")
    images = _file_near(path, stem, _IMAGES)
    texts = _file_near(path, stem, _TEXTS)
    if texts is None:
        raise input_error(
            "gallery-without-texts",
            "{path} has no answers to score against: it holds only images, and {name} is not beside it.",
            fix="put that file there. To encode images with no answers, use ernie-ft embed.",
            path=path,
            name=stem + _TEXTS,
        )
    if images is None:
        _read_queries(texts, encoding, Diagnostics())  # It may have no answers at all, and then converting is no use.
        raise input_error(
            "gallery-without-images",
            "{path} names images that are not converted yet: {name} is not beside it.",
            fix="{command}\nThen pass --data {folder}.",
            path=path,
            name=stem + _IMAGES,
            command=convert_command(path.parent, path.parent / "arrow"),
            folder=path.parent,
        )
    return Gallery(name=split_called(stem) or stem, images=images, texts=texts, encoding=encoding)


def _gallery_file_in(root: Path, split: str) -> Path | None:
    folders = [root, root / "arrow"]
    if any(DataFolder(folder).has_manifest() or split in upstream_files(folder) for folder in folders):
        return None
    return _first_file(folders, split + _IMAGES) or _first_file(folders, split + _TEXTS)


def _file_near(path: Path, stem: str, ending: str) -> Path | None:
    if path.name.endswith(ending):
        return path
    folders = [path.parent, path.parent / "arrow"]
    if path.parent.name == "arrow":
        folders.append(path.parent.parent)
    return _first_file(folders, stem + ending)


def _first_file(folders: list[Path], name: str) -> Path | None:
    for folder in folders:
        if (folder / name).is_file():
            return folder / name
    return None


def stored_images(path: Path) -> list[Sample]:
    """The distinct pictures of any Arrow file with `image` and `image_id`, with no captions."""
    fix = message("pass-image-file", "pass upstream's <split>_img.arrow, or a shard of ernie-ft convert.")
    schema, batches = read_batches(path, fix)
    if not any(batch.num_rows for batch in batches):
        raise input_error(
            "image-file-empty", "{path} has 0 rows.", fix="convert the photos again, with ernie-ft convert.", path=path
        )
    has_columns = {"image", "image_id"}.issubset(schema.names)
    is_upstream = has_columns and str(schema.field("image").type).endswith("binary")
    is_shard = has_columns and "image_hash" in schema.names
    if not is_upstream and not is_shard:
        raise input_error(
            "image-columns-missing",
            "{path} lacks the columns image and image_id: it has {columns}.",
            fix=fix,
            path=path,
            columns=some(schema.names, 8),
        )
    samples: dict[tuple[str, str], Sample] = {}
    for batch in batches:
        image_ids = map(str, batch["image_id"].to_pylist())
        for row, key in enumerate(zip(image_ids, _image_hashes(batch, is_upstream))):
            samples.setdefault(key, Sample(*key, label=None, captions=(), file=path, batch=batch, row=row))
    return list(samples.values())


def _image_hashes(batch: pa.RecordBatch, is_upstream: bool) -> list[str]:
    if is_upstream:
        return [quick_hash(image) for image in batch["image"]]
    return batch["image_hash"].to_pylist()


def _read_queries(path: Path, encoding: str | None, diagnostics: Diagnostics) -> list[_Query]:
    """The lines that have answers."""
    queries = []
    for row in json_rows(read_text(path, encoding, diagnostics), path):
        try:
            query = _Query(captions=captions_in(row.cells.get("text")), image_ids=ids_of(row))
            if not query.captions:
                raise BadRow(row.fault or message("query-without-text", "no text"))
            queries.append(query)
        except BadRow as error:
            diagnostics.error(
                "bad-query",
                "{place}: {reason}.",
                fix="correct or remove that line.",
                place=row.place,
                reason=error.reason,
            )
    diagnostics.raise_problems()
    answered = [query for query in queries if query.image_ids]
    if not answered:
        raise input_error(
            "queries-without-answers",
            "{path} has no answers to score against: none of its lines has image_ids.",
            fix="score a split that has answers. To rank images for these texts, use embed and search.",
            path=path,
        )
    if len(answered) < len(queries):
        diagnostics.warning(
            "queries-not-scored",
            "Not scored: {lines} of {path} with no image_ids.",
            lines=counted(len(queries) - len(answered), "line"),
            path=path,
        )
    return answered


def open_gallery(gallery: Gallery, diagnostics: Diagnostics) -> Split:
    """Give each image the texts that list it. Images that no line lists stay in, as wrong answers."""
    queries = _read_queries(gallery.texts, gallery.encoding, diagnostics)
    samples = stored_images(gallery.images)
    names = [tuple(sample.image_id.split("/")) for sample in samples]
    index = IdIndex(names)
    unmatched: dict[str, None] = {}
    for query in queries:
        for image_id in query.image_ids:
            row = _row_of(image_id, index, gallery)
            if row is None:
                unmatched[image_id] = None
            else:
                samples[row] = samples[row].with_captions(query.captions)
    if not any(sample.captions for sample in samples):
        raise input_error(
            "gallery-ids-unmatched",
            "{texts} has no answers to score against: none of its ids is in {images}.",
            fix="pass the two files of one split.",
            detail="{reason}",
            texts=gallery.texts,
            images=gallery.images,
            reason=likely_reason(list(unmatched), names),
        )
    if unmatched:
        diagnostics.warning(
            "gallery-ids-not-scored",
            "Not scored: {count} that {images} lacks: {ids}.",
            count=counted(len(unmatched), "id"),
            images=gallery.images,
            ids=some(unmatched),
        )
    return Split(gallery.name, gallery.images, samples, classes=(), templates=(PLACEHOLDER,), is_upstream=True)


def _row_of(image_id: str, index: IdIndex, gallery: Gallery) -> int | None:
    rows = index.candidates(image_id)
    if not rows:
        return None
    if len(rows) > 1:
        raise input_error(
            "gallery-id-ambiguous",
            '{texts}: the id "{image_id}" fits {count} different images of {images}.',
            fix="give the files different names, and convert them with ernie-ft convert.",
            texts=gallery.texts,
            image_id=image_id,
            count=len(rows),
            images=gallery.images,
        )
    return rows[0]
