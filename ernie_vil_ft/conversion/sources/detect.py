"""Recognizes the kind of a source, and hands it to its reader. Annotations win over class folders."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from ernie_vil_ft.conversion.records import Listing
from ernie_vil_ft.conversion.source import Contents, Source
from ernie_vil_ft.conversion.sources.annotation_files import AnnotationFiles
from ernie_vil_ft.conversion.sources.class_folders import read_class_folders, read_file_names, read_subfolders
from ernie_vil_ft.conversion.sources.label_lists import LIST_SUFFIXES, is_list, read_lists
from ernie_vil_ft.conversion.sources.labelme import has_flags, read_flags
from ernie_vil_ft.conversion.sources.sidecars import caption_files, hold_boxes, read_sidecars
from ernie_vil_ft.conversion.sources.tables import read_tables, read_tables_in_memory
from ernie_vil_ft.conversion.sources.upstream_texts import TEXTS_NAME, read_upstream, split_of_texts
from ernie_vil_ft.conversion.sources.webdataset import TAR_SUFFIXES, is_shard, read_webdataset
from ernie_vil_ft.core.errors import Diagnostics, input_error
from ernie_vil_ft.core.messages import counted, message, some
from ernie_vil_ft.files.reading import read_text
from ernie_vil_ft.files.walk import Parts, walk
from ernie_vil_ft.media.kinds import kind_of
from ernie_vil_ft.tables.arrow_files import is_saved_dataset, saved_files
from ernie_vil_ft.tables.columns import names_media
from ernie_vil_ft.tables.in_memory import TablesInMemory
from ernie_vil_ft.tables.table_files import open_tables, table_format

_OTHER_ARCHIVES = (".rar", ".7z", ".gz", ".bz2", ".xz")
_MOST_PICTURES_BESIDE_SHARDS = 10
_FOLDER_READERS = {"classes": read_class_folders, "subfolders": read_subfolders, "names": read_file_names}
_KINDS_WITHOUT_PATHS = (*_FOLDER_READERS, "sidecars", "webdataset")


def list_source(source: Source) -> Listing:
    """Every file or row of a source, as the reader for its kind lists it."""
    _check_paths(source)
    if isinstance(source.given, TablesInMemory):
        listing = read_tables_in_memory(source.given, source)
    elif source.path.is_dir():
        listing = _list_folder(source)
    else:
        listing = _list_file(source)
    idle_flags = []
    if listing.kind != "table":
        idle_flags = [f"--{role}-column" for role in source.settings.columns]
    if source.image_dir and listing.kind in _KINDS_WITHOUT_PATHS:
        idle_flags.append("--image-dir")
    if idle_flags:
        source.diagnostics.error(
            "flag-does-not-apply",
            "{flags} cannot apply: the source is {kind}.",
            fix="leave it out.",
            flags=some(idle_flags),
            kind=listing.description,
        )
    return listing


def _check_paths(source: Source) -> None:
    if isinstance(source.given, Path) and not source.given.exists():
        raise input_error(
            "source-not-found",
            "The source {path} does not exist (looked for {absolute}).",
            fix="check the path.",
            path=source.path,
            absolute=source.path.absolute(),
        )
    if source.image_dir and not source.image_dir.is_dir():
        raise input_error(
            "image-dir-not-found",
            "--image-dir {path} does not exist or is not a folder (looked for {absolute}).",
            fix="pass the folder that holds the images.",
            settings=["image_dir"],
            path=source.image_dir,
            absolute=source.image_dir.absolute(),
        )
    output = source.workspace.folder.path
    if source.path.resolve() == output.resolve():
        raise input_error(
            "output-is-source", "-o {output} is the source itself.", fix="pass another folder as -o.", output=output
        )


def _list_file(source: Source) -> Listing:
    path = source.path
    kind = source.settings.kind
    if kind == "webdataset" or path.name.lower().endswith(TAR_SUFFIXES):
        return read_webdataset({path: None}, source, None)
    if path.suffix.lower() in (*_OTHER_ARCHIVES, ".zip"):
        raise input_error(
            "unsupported-archive", "The source {path} is an archive.", fix="unpack it, and pass the folder.", path=path
        )
    if kind in _KINDS_WITHOUT_PATHS or kind_of(path):
        raise input_error(
            "source-is-one-file",
            "The source {path} is one file.",
            fix="pass the folder that holds your class folders.",
            path=path,
        )
    if kind == "upstream" or (kind == "auto" and _is_upstream_file(source)):
        split = "train" if split_of_texts(path.name) == "train" else None
        return read_upstream({path: split}, source, source.contents(source.image_dir or path.parent))
    if kind in ("list", "captions") or (kind == "auto" and _is_list_file(source)):
        return read_lists({path: None}, source, None)
    return read_tables({path: None}, source, None)


def _is_upstream_file(source: Source) -> bool:
    """Upstream's lines name ids, where a table's name paths."""
    if source.settings.columns or source.path.suffix.lower() not in (".jsonl", ".json"):
        return False
    columns = open_tables(source.path, {}, source.settings.encoding, Diagnostics())[0].columns
    others = [name for name in columns if name != "image_id"]
    return "text" in columns and not names_media(others, {}) and bool({"image_ids", "image_id"} & set(columns))


def _is_list_file(source: Source) -> bool:
    if source.path.suffix.lower() not in LIST_SUFFIXES or table_format(source.path) != "text":
        return False
    return is_list(read_text(source.path, source.settings.encoding, None))


def _list_folder(source: Source) -> Listing:
    contents = source.contents(source.path)
    annotations = AnnotationFiles(source, contents)
    kind = source.settings.kind
    listing = _list_annotated(source, contents, annotations)
    if listing:
        annotations.warn_of_unused(listing)
    elif kind not in ("auto", *_FOLDER_READERS):
        raise input_error(
            "no-annotations-of-kind",
            "--kind {kind}: {folder} has no annotations of that kind.",
            fix="leave --kind out.",
            settings=["kind"],
            kind=kind,
            folder=source.path,
        )
    else:
        _require_output_apart(source, contents)
        if kind == "auto":
            annotations.require_none_unused()
        listing = _FOLDER_READERS.get(kind, read_class_folders)(source, contents)
    if contents.tree.clutter_files:
        listing.ignored["hidden or system"] = contents.tree.clutter_files
    return listing


def _list_annotated(source: Source, contents: Contents, annotations: AnnotationFiles) -> Listing | None:
    """Try each kind of annotations in turn, or the one that --kind names."""
    kind = source.settings.kind
    if kind in ("auto", "upstream") and (files := _upstream_files(source, contents)):
        return read_upstream(files, source, source.contents(source.image_dir or source.path))
    if kind in ("auto", "table") and is_saved_dataset(source.path):
        return _list_saved_dataset(source)
    if kind in ("auto", "webdataset") and (shards := _tar_shards(source, contents)):
        return read_webdataset(annotations.by_split(shards), source, contents)
    if kind in ("auto", "table") and (files := annotations.tables()):
        return read_tables(files, source, contents)
    if kind in ("auto", "list", "captions") and (files := annotations.lists()):
        return read_lists(files, source, contents)
    if kind in ("auto", "sidecars") and has_flags(source, contents):
        _require_output_apart(source, contents)
        return read_flags(source, contents)
    if kind in ("auto", "sidecars") and _has_sidecars(source, contents):
        _require_output_apart(source, contents)
        return read_sidecars(source, contents)
    return None


def _upstream_files(source: Source, contents: Contents) -> dict[Path, str | None]:
    texts = [parts for parts in contents.other_files if len(parts) <= 2 and TEXTS_NAME.fullmatch(parts[-1])]
    texts = [parts for parts in texts if len(parts) == 1] or texts
    splits = {contents.tree.path(parts): split_of_texts(parts[-1]) for parts in texts}
    files: dict[Path, str | None] = {path: split for path, split in splits.items() if split}
    # The upstream converter leaves <split>_updata_texts.jsonl, its own filtered copy, beside the real ones.
    others = [path.name for path in splits if path not in files and "_updata_" not in path.name]
    if files and others:
        source.diagnostics.warning(
            "texts-of-no-split",
            "These are not named after train, valid or test, and were not read: {files}. To use one, rename it.",
            files=some(others),
        )
    return files


def _tar_shards(source: Source, contents: Contents) -> list[Parts]:
    """Beside loose pictures, other than the few of a README, a tar file is more likely their backup."""
    tars = [parts for parts in contents.other_files if parts[-1].lower().endswith(TAR_SUFFIXES)]
    if not tars or not contents.media or source.settings.kind == "webdataset":
        return tars
    if len(contents.media) <= _MOST_PICTURES_BESIDE_SHARDS and is_shard(contents.tree.path(tars[0])):
        return tars
    return []


def _list_saved_dataset(source: Source) -> Listing:
    files = saved_files(source.path)
    if not files:
        raise input_error(
            "empty-saved-dataset", "{folder} is a saved dataset with no rows.", fix="save it again.", folder=source.path
        )
    listing = read_tables(files, source, None)
    description = message("layout-saved-dataset", "a dataset saved by datasets: {layout}", layout=listing.description)
    return replace(listing, description=description)


def _has_sidecars(source: Source, contents: Contents) -> bool:
    texts = list(map(contents.tree.path, caption_files(contents).values()))
    if not texts:
        return False
    if source.settings.kind == "sidecars" or (2 * len(texts) >= len(contents.media) and not hold_boxes(texts)):
        return True
    source.diagnostics.warning(
        "text-files-not-captions",
        "{count} beside images were not taken for captions, being few or holding boxes. "
        "Pass --kind sidecars if they are.",
        count=counted(len(texts), ".txt file"),
    )
    return False


def _require_output_apart(source: Source, contents: Contents) -> None:
    """The output folder is not read, so pictures in it would be lost with no word."""
    output = source.workspace.folder.path
    if not contents.tree.holds_excluded or not output.is_dir():
        return
    inside = walk(output)
    pictures = [inside.name(parts) for parts in inside.files if kind_of(inside.path(parts))]
    if pictures:
        raise input_error(
            "output-is-part-of-source",
            "-o {output} is a part of the source, and its images would be left out: {paths}.",
            fix="pass a folder that holds no images as -o.",
            output=output,
            paths=some(pictures, limit=3),
        )
