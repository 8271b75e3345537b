"""Reads the flags that LabelMe saves for a whole picture, in a .json file of the same name."""

from __future__ import annotations

from pathlib import Path, PurePath
from typing import Any

from ernie_vil_ft.conversion.records import Listing, Record
from ernie_vil_ft.conversion.source import Contents, Source
from ernie_vil_ft.conversion.sources.layouts import detection_error, unannotated
from ernie_vil_ft.conversion.sources.pairs import Pairs
from ernie_vil_ft.core.errors import InputError
from ernie_vil_ft.core.messages import Message, message
from ernie_vil_ft.files.reading import read_text
from ernie_vil_ft.files.walk import Parts
from ernie_vil_ft.tables.json_rows import json_values

_FILES_LOOKED_AT = 20
# LabelMe's own flag for a picture that is not to be used.
_IGNORE = "__ignore__"


def has_flags(source: Source, contents: Contents) -> bool:
    """Whether flags give the classes. Raises InputError for outlines where nothing else could give any."""
    files = list(_json_files(contents).values())
    sample = [_document(path, source) for path in files[:: len(files) // _FILES_LOOKED_AT + 1]]
    documents = [document for document in sample if isinstance(document, dict)]
    flagged = list(filter(None, map(_set_flags, documents)))
    if len({parts[:-1] for parts in contents.media}) == 1:
        if not flagged and any(document.get("shapes") for document in documents):
            raise detection_error(str(files[0]))
        return bool(flagged)
    # Among folders that could be the classes, a flag on a few pictures, or one flag on all, is a remark.
    on_most_pictures = 2 * len(flagged) * len(files) > len(sample) * len(contents.media)
    return on_most_pictures and len(set(flagged)) > 1


def read_flags(source: Source, contents: Contents) -> Listing:
    """Take the flags that are set for a picture's labels."""
    tree = contents.tree
    pairs = Pairs(Listing("sidecars", message("layout-labelme", "images with LabelMe's flags")))
    splits = contents.folder_splits()
    for parts, path in _json_files(contents).items():
        pairs.note_annotations(path)
        name = tree.name(parts)
        document = _document(path, source)
        if not isinstance(document, dict):
            pairs.skip(name, document, path.name)
            continue
        labels = _set_flags(document)
        has_no_tag = source.settings.task == "tags" and bool(document["flags"])
        if _IGNORE in labels or not (labels or has_no_tag):
            pairs.leave_out(name, unannotated(), path.name)
        else:
            record = Record(name, tree.path(parts), contents.media[parts], split=splits[parts], place=str(path))
            pairs.add(record.with_labels(labels))
    return pairs.finish(contents, source.diagnostics)


def _json_files(contents: Contents) -> dict[Parts, Path]:
    others = set(contents.other_files)
    files = {}
    for parts in contents.media:
        own = (*parts[:-1], PurePath(parts[-1]).stem + ".json")
        if own in others:
            files[parts] = contents.tree.path(own)
    return files


def _document(path: Path, source: Source) -> dict[str, Any] | Message:
    """What LabelMe saved in a file, or why it holds nothing of the kind."""
    try:
        values = json_values(read_text(path, source.settings.encoding), path)
    except InputError as error:
        return message("labelme-file-unreadable", "its .json is unreadable: {what}", what=error.problems[0].what)
    if len(values) != 1 or not isinstance(values[0], dict) or not isinstance(values[0].get("flags"), dict):
        return message("not-labelme", "its .json has no flags")
    return values[0]


def _set_flags(document: dict[str, Any]) -> tuple[str, ...]:
    return tuple(name.strip() for name, is_set in document["flags"].items() if is_set is True and name.strip())
