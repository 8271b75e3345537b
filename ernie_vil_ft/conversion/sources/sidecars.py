"""Reads images and videos that each have a .txt file of the same name, with one caption a line."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path, PurePath

from ernie_vil_ft.conversion.records import Listing, Record
from ernie_vil_ft.conversion.source import Contents, Source
from ernie_vil_ft.conversion.sources.pairs import Pairs
from ernie_vil_ft.core.errors import InputError
from ernie_vil_ft.core.messages import Message, message
from ernie_vil_ft.files.reading import decode_text, read_bytes, shared_encoding
from ernie_vil_ft.files.walk import Parts
from ernie_vil_ft.tables.cells import BadRow, captions_in

# Detection tools put "0 0.5 0.5 0.2 0.3" or "Car 10,20,50,60" in files of the same name.
_BOX = re.compile(rb"\s*(\w+[\s,]+)?(-?[\d.]+(e-?\d+)?[\s,]+){3}-?[\d.]+")
_FILES_LOOKED_AT = 20
# Where a picture has both, the later one wins.
_SUFFIXES = (".caption", ".txt")


def caption_files(contents: Contents) -> dict[Parts, Parts]:
    """The a.jpg.txt, a.txt or a.caption of each image or video that has one."""
    texts = {}
    for suffix in _SUFFIXES:
        for parts in contents.other_files:
            if parts[-1].lower().endswith(suffix):
                texts[(*parts[:-1], parts[-1][: -len(suffix)])] = parts
    files = {}
    for parts in contents.media if texts else ():
        if text := texts.get(parts) or texts.get((*parts[:-1], PurePath(parts[-1]).stem)):
            files[parts] = text
    return files


def hold_boxes(paths: Sequence[Path]) -> bool:
    """Whether most of the first of these files that are not empty hold the coordinates of boxes."""
    starts = []
    for path in filter(Path.is_file, paths[:_FILES_LOOKED_AT]):
        with suppress(OSError), path.open("rb") as file:  # If it is read as a caption, that reports it.
            starts.append(file.read(200).strip())
    starts = list(filter(None, starts))
    return 2 * sum(bool(_BOX.match(start)) for start in starts) > len(starts)


def read_sidecars(source: Source, contents: Contents) -> Listing:
    """Read each picture's caption file. The files share one encoding."""
    tree = contents.tree
    files = caption_files(contents)
    pairs = Pairs(Listing("sidecars", message("layout-sidecars", "images with .txt captions of the same name")))
    raws = {}
    faults = {}
    for path in map(tree.path, files.values()):
        pairs.note_annotations(path)
        try:
            raws[str(path)] = read_bytes(path)
        except InputError as error:
            faults[str(path)] = _unreadable(error)
    texts = {**decode_captions(raws, source), **faults}
    splits = contents.folder_splits()
    for parts, is_video in contents.media.items():
        path = tree.path(parts)
        caption_path = tree.path(files[parts]) if parts in files else path.with_suffix(".txt")
        try:
            captions = captions_of(texts.get(str(caption_path)))
        except BadRow as error:
            pairs.skip(tree.name(parts), error.reason, caption_path.name)
            continue
        split = splits[parts]
        pairs.add(Record(tree.name(parts), path, is_video, captions=captions, split=split))
    return pairs.finish(contents, source.diagnostics)


def decode_captions(raws: Mapping[str, bytes], source: Source) -> dict[str, str | Message]:
    """The text of each caption file, by its place, or the reason why it has none."""
    encoding = shared_encoding(raws, source.settings.encoding, source.diagnostics)
    texts: dict[str, str | Message] = {}
    for place, raw in raws.items():
        try:
            texts[place] = decode_text(place, raw, encoding)
        except InputError as error:
            texts[place] = _unreadable(error)
    return texts


def captions_of(text: str | Message | None) -> tuple[str, ...]:
    """The captions in an entry of `decode_captions`. Raises BadRow if it has none."""
    if text is None:
        raise BadRow(message("caption-file-missing", "its caption file is missing"))
    if isinstance(text, Message):
        raise BadRow(text)
    captions = captions_in(text.split("\n"))
    if not captions:
        raise BadRow(message("caption-file-empty", "its caption file is empty"))
    return captions


def _unreadable(error: InputError) -> Message:
    problem = error.problems[0]
    return message(
        "caption-file-unreadable",
        "its caption file is unreadable: {what} Fix: {fix}",
        what=problem.what,
        fix=problem.fix,
    )
