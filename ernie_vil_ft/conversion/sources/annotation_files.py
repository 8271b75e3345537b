"""Finds the annotation files in a folder, and those that name its pictures but went unused."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path, PurePath

from ernie_vil_ft.conversion.records import Listing
from ernie_vil_ft.conversion.source import Contents, Source, choose_from, is_same_file
from ernie_vil_ft.conversion.sources.label_lists import LIST_SUFFIXES, has_numbered_captions, is_list
from ernie_vil_ft.conversion.sources.layouts import adapt
from ernie_vil_ft.conversion.sources.media_search import FolderSearch, MediaFinder
from ernie_vil_ft.conversion.sources.tables import column_choices, first_rows, written_names
from ernie_vil_ft.conversion.sources.webdataset import TAR_SUFFIXES
from ernie_vil_ft.core.errors import Diagnostics, InputError, input_error
from ernie_vil_ft.core.messages import Message, message, some
from ernie_vil_ft.files.names import folded
from ernie_vil_ft.files.reading import read_text
from ernie_vil_ft.files.walk import Parts
from ernie_vil_ft.formats.manifest import MANIFEST_NAME
from ernie_vil_ft.tables.columns import (
    find_columns,
    first_split,
    names_meaning,
    names_media,
    split_in_name,
    split_meant,
)
from ernie_vil_ft.tables.media_paths import media_stem
from ernie_vil_ft.tables.table import Table
from ernie_vil_ft.tables.table_files import TABLE_SUFFIXES, open_tables, table_format

# Each file with the split that its name or folder gives it.
Files = dict[Path, "str | None"]
_SUFFIXES = (*TABLE_SUFFIXES, *LIST_SUFFIXES, ".xml", ".xls")
# Hugging Face's and Roboflow's names for the table of the pictures beside it.
_FOLDER_TABLES = ("metadata", "_classes")
_ANNOTATION_FOLDERS = re.compile(r"annotations?|annos?|data|meta|metadata|labels?|captions?|标注|.*[_-]text", re.I)
# The stems of files that name pictures, and do not annotate them. Some are what ernie-ft writes.
_NOT_ANNOTATIONS = re.compile(
    r"readme.*|licen[sc]es?|md5.*|sha\d.*|checksums?|credits|attributions?|sample_?submission|.*_updata_texts"
    r"|findings|audit|report_examples"
)
_SHARD_NUMBER = re.compile(r"[0-9a-f]{4,}|\d+")
# COCO's other files, which are large.
_COCO_DETECTION = re.compile(r"(instances|person_keypoints|panoptic|stuff|image_info)_.*\.json")
_WORD_GAPS = re.compile(r"""[\s,;|"'#<>\[\]{}，：:=]+""")
_CHARACTERS_LOOKED_AT = 200_000
_MOST_FILES_LOOKED_AT = 50


class AnnotationFiles:
    """The files of a source folder that could be annotations. Those named after one picture are not among them."""

    def __init__(self, source: Source, contents: Contents) -> None:
        self._source = source
        self._contents = contents
        self._tree = contents.tree
        self._search = FolderSearch(source, source.path)
        self._errors: dict[Parts, InputError] = {}
        # Tables whose bare ids find pictures, and whose other columns are not known.
        self._with_ids: set[Parts] = set()

    def tables(self) -> Files:
        """The tables to read: those beside their pictures, else at the top, else in an annotation folder."""
        candidates = self._with_suffix(TABLE_SUFFIXES)
        beside = [parts for parts in candidates if _stem(parts) in _FOLDER_TABLES]
        # metadata.json is a common name for notes about a dataset.
        beside = [parts for parts in beside if not parts[-1].lower().endswith(".json") or self._is_table(parts)]
        if beside:
            return {self._tree.path(parts): first_split(self._tree.readable(parts[:-1])) for parts in beside}
        at_top = [parts for parts in candidates if len(parts) == 1]
        # Kaggle's Flickr8k calls its CSV file captions.txt.
        as_text = [parts for parts in self._with_suffix([".txt"]) if parts[-1].lower() == "captions.txt"]
        below = [parts for parts in candidates if len(parts) > 1 and self._is_placed_as_annotations(parts)]
        for group in (at_top + as_text, below):
            if found := list(filter(self._is_table, group)):
                return self.by_split(found)
        return {}

    def lists(self) -> Files:
        """The lists to read: those named after splits, else any that is called a list or has numbered captions."""
        at_top = [parts for parts in self._with_suffix(LIST_SUFFIXES) if len(parts) == 1]
        named = [parts for parts in at_top if split_in_name(_stem(parts)) or "list" in _stem(parts)]
        if self._source.settings.kind != "auto":
            named = named or at_top
        found = [parts for parts in named if is_list(self._start(parts))]
        # PaddleClas datasets often carry further lists, such as train_extra_list.txt.
        if usual := [parts for parts in found if split_meant(_stem(parts).removesuffix("_list"))]:
            return {self._tree.path(parts): split_in_name(_stem(parts)) for parts in usual}
        others = self._with_suffix(LIST_SUFFIXES)[:_MOST_FILES_LOOKED_AT]
        return self.by_split(found or [parts for parts in others if has_numbered_captions(self._start(parts))])

    def by_split(self, files: Sequence[Parts]) -> Files:
        """One file, or the shards of one, is the whole data. Other files must each be named after a split."""
        splits = {parts: self._split_of(parts) for parts in files}
        if len(files) < 2 or (_are_shards(files) and not any(splits.values())):
            return dict.fromkeys(map(self._tree.path, files))
        # en/train.parquet and zh/train.parquet are two datasets.
        homes = {tuple(name for name in parts[:-1] if not split_meant(name)) for parts in files}
        if all(splits.values()) and len(homes) == 1:
            return {self._tree.path(parts): split for parts, split in splits.items()}
        choices = [parts[:-1] for parts in files] if all(splits.values()) else files
        readings = [self._if_the_source(parts) for parts in list(dict.fromkeys(choices))[:5] if parts]
        raise input_error(
            "several-annotation-files",
            "{folder} holds several annotation files: {files}.",
            fix=choose_from([*readings, _name_after_splits(), self._if_class_folders()]),
            folder=self._source.path,
            files=some(map(self._tree.name, files)),
        )

    def unused(self, read: Iterable[str]) -> list[Parts]:
        """The files that say something of several pictures, and whose real paths are not among those `read`."""
        read = set(read)
        others = [parts for parts in self._candidates if os.path.realpath(self._tree.path(parts)) not in read]
        others = [parts for parts in others if parts[-1] != MANIFEST_NAME]
        return list(filter(self._annotates_pictures, sorted(others, key=len)[:_MOST_FILES_LOOKED_AT]))

    def require_none_unused(self) -> None:
        """Raise an InputError if there are annotations, before the folders are taken for the classes."""
        unused = self.unused([]) or self._own_captions_or_labels()
        if not unused:
            self._warn_of_unreadable()
            return
        readings: list[Message] = []
        for parts in unused[:3]:
            readings += self._ways_to_read(parts)
        faults = [self._errors[parts].problems[0].what for parts in unused if parts in self._errors]
        raise input_error(
            "annotations-not-understood",
            "{folder} has files that name its pictures, but could not be read as classes or captions: {files}.",
            detail="{faults}",
            fix=choose_from([*readings, self._if_class_folders()]),
            folder=self._source.path,
            files=some(map(self._tree.name, unused)),
            faults=some(faults, separator="\n"),
        )

    def warn_of_unused(self, listing: Listing) -> None:
        """Warn of annotations beside those that `listing` was read from."""
        if unused := self.unused(listing.annotations):
            self._source.diagnostics.warning(
                "annotations-not-read",
                "These files name pictures too, and were not read: {files}. To use one, pass it as the source.",
                files=some(map(self._tree.name, unused)),
            )

    @cached_property
    def _candidates(self) -> list[Parts]:
        settings = self._source.settings
        stems = {(*parts[:-1], media_stem(parts[-1])) for parts in self._contents.media}
        candidates = []
        for parts in self._contents.other_files:
            name = parts[-1]
            owner = (*parts[:-1], media_stem(PurePath(name).stem))
            if not name.lower().endswith(_SUFFIXES) or _NOT_ANNOTATIONS.fullmatch(_stem(parts)):
                continue
            if owner in stems and not name.lower().endswith((".csv", ".tsv", ".xlsx", ".jsonl", ".parquet")):
                continue
            path = self._tree.path(parts)
            is_a_flag = is_same_file(path, settings.class_names) or is_same_file(path, settings.corrections)
            if path.is_file() and not is_a_flag and not _holds_corrections(path):
                candidates.append(parts)
        return candidates

    def _own_captions_or_labels(self) -> list[Parts]:
        """The first JSON file that is named after a picture, if most pictures have one and it has a meaning."""
        files = set(self._contents.other_files)
        own = [(*parts[:-1], media_stem(parts[-1]) + ".json") for parts in self._contents.media]
        own = [parts for parts in own if parts in files]
        if 2 * len(own) <= len(self._contents.media):
            return []
        with suppress(InputError):  # Then nothing shows that it holds annotations.
            (table,) = open_tables(self._tree.path(own[0]), {}, self._source.settings.encoding, Diagnostics())
            # A list of labelled boxes, as LabelMe writes, is no meaning for the whole picture.
            if names_meaning(table.columns, {}) and "points" not in table.columns:
                return own[:1]
        return []

    def _with_suffix(self, suffixes: Sequence[str]) -> list[Parts]:
        return [parts for parts in self._candidates if parts[-1].lower().endswith(tuple(suffixes))]

    def _split_of(self, parts: Parts) -> str | None:
        names = self._tree.readable(parts)
        return split_in_name(PurePath(names[-1]).stem) or first_split(names[:-1])

    def _is_placed_as_annotations(self, parts: Parts) -> bool:
        if _COCO_DETECTION.fullmatch(parts[-1]):
            return False
        return bool(not self._contents.media or self._split_of(parts) or _ANNOTATION_FOLDERS.fullmatch(parts[-2]))

    def _open(self, parts: Parts) -> list[Table]:
        settings = self._source.settings
        tables = open_tables(self._tree.path(parts), settings.columns, settings.encoding, Diagnostics())
        return [adapt(table, settings.columns).table for table in tables]

    def _is_table(self, parts: Parts) -> bool:
        """Whether a file has columns of media and of meaning."""
        try:
            return any(self._has_pairs(table, parts) for table in self._open(parts))
        except InputError as error:
            # Going on without a shard would lose its rows.
            if parts[-1].lower().endswith(".parquet"):
                raise
            self._errors[parts] = error
            return False

    def _has_pairs(self, table: Table, parts: Parts) -> bool:
        """A column that is merely called "id" counts only if its values find files."""
        chosen = self._source.settings.columns
        columns = find_columns(table.columns, chosen)
        if table.has_pasted_pictures and not self._contents.media:
            return True  # Reading it says why it cannot be used.
        if not columns.media:
            return False
        names = written_names(first_rows(table), columns.media[0])
        if columns.has_meaning and (names_media(table.columns, chosen) or not names):
            return True
        finder = MediaFinder(self._tree.path(parts), names, self._search, self._source)
        finds_files = 2 * sum(map(finder.finds, names)) > len(names)
        if finds_files and len(table.columns) > 1 and all(map(str.isdecimal, names)):
            self._with_ids.add(parts)
        return finds_files and columns.has_meaning

    def _start(self, parts: Parts) -> str:
        """The start of a file's text, or the cells of its first rows."""
        path = self._tree.path(parts)
        try:
            if table_format(path) != "text":
                rows = first_rows(self._open(parts)[0])
                return "\n".join(",".join(str(cell)[:300] for cell in row.cells.values()) for row in rows)
            if path.stat().st_size < 100 * _CHARACTERS_LOOKED_AT:
                return read_text(path, self._source.settings.encoding, None)[:_CHARACTERS_LOOKED_AT]
        except InputError as error:
            self._errors.setdefault(parts, error)
        # Enough to see the names of files in one that is vast or garbled.
        with suppress(OSError), path.open("rb") as file:
            return file.read(_CHARACTERS_LOOKED_AT).decode("utf-8-sig", "replace")
        return ""

    @cached_property
    def _picture_words(self) -> set[str]:
        """The words by which a text would name a picture. A bare number or a folder's name could be anything."""
        names = {_WORD_GAPS.split(folded(self._tree.name(parts[-1:])))[-1] for parts in self._contents.media}
        stems = {stem for stem in map(media_stem, names) if len(stem) > 1 and not stem.isdecimal()}
        return (names | stems) - self._folder_words

    @cached_property
    def _folder_words(self) -> set[str]:
        return {folded(self._tree.name(parts[-1:])) for parts in self._tree.folders}

    def _annotates_pictures(self, parts: Parts) -> bool:
        """Whether a file names several pictures, with more to say of them than their folders do."""
        if parts in self._with_ids:
            return True
        mentions = 0
        for line in folded(self._start(parts)).replace("\\", "/").split("\n"):
            words = list(filter(None, _WORD_GAPS.split(line)))
            paths = [word for word in words if word.rpartition("/")[2] in self._picture_words]
            others = set(words) - set(paths)
            if others and not (len(paths) == 1 and others & set(paths[0].split("/"))):
                mentions += len(paths)
        return mentions >= max(2, min(10, len(self._contents.media) // 2))

    def _ways_to_read(self, parts: Parts) -> list[Message]:
        path = self._tree.path(parts)
        if parts in self._errors:
            fix = self._errors[parts].problems[0].fix
            return [message("if-file-is-needed", "To use {file}: {fix}", file=self._tree.name(parts), fix=fix)]
        if is_list(self._start(parts)):
            return [self._if_the_source(parts)]
        choices = []
        with suppress(InputError):  # Then there is no command to offer.
            if path.suffix.lower() != ".xml":
                table = self._open(parts)[0]
                is_whole = self._is_table(parts)
                choices = [self._if_the_source(parts)] if is_whole else column_choices(table, path, self._source)
        rewrite = message(
            "rewrite-as-table",
            "To use {file}, write it as a CSV file that starts with the line image,label or image,caption.",
            file=self._tree.name(parts),
        )
        return choices or [rewrite]

    def _warn_of_unreadable(self) -> None:
        top_files = [parts for parts in self._candidates if len(parts) == 1]
        if empty := [parts for parts in top_files if not self._tree.path(parts).stat().st_size]:
            self._source.diagnostics.warning(
                "empty-annotation-files",
                "These files are empty, so the folders are the classes: {files}. Save them again, or remove them.",
                files=some(map(self._tree.name, empty)),
            )
        if at_top := [error.problems[0].what for parts, error in self._errors.items() if _is_top_table(parts)]:
            self._source.diagnostics.warning(
                "file-not-read-as-annotations",
                "A file was not read as annotations: {faults} If it holds them, correct it.",
                faults=some(at_top, separator=" "),
            )

    def _if_the_source(self, parts: Parts) -> Message:
        path = self._tree.path(parts)
        flags = {}
        if len(parts) > 1 and self._contents.media and not self._source.image_dir:
            flags["image_dir"] = self._source.path
        command = self._source.command(path, **flags)
        return message("if-this-file", "To read {file}: {command}", file=self._tree.name(parts), command=command)

    def _if_class_folders(self) -> Message:
        flags = {}
        # A folder that holds only annotations would be an empty class.
        holders = {parts[0] for parts in self._contents.media}
        has_bare_folder = any(len(parts) > 1 and parts[0] not in holders for parts in self._candidates)
        if has_bare_folder and self._source.is_for_training:
            flags["skip_empty_classes"] = True
        command = self._source.command(kind="classes", **flags)
        return message("if-folders-are-classes", "If the folders are the classes: {command}", command=command)


def _stem(parts: Parts) -> str:
    return PurePath(parts[-1].lower()).stem


def _holds_corrections(path: Path) -> bool:
    """Whether the audit page saved this file. It would pass for a table of labels."""
    with suppress(OSError), path.open("rb") as file:  # If it is read as annotations, that reports it.
        return b"image_id,action,label" in file.read(30)
    return False


def _are_shards(files: Sequence[Parts]) -> bool:
    """v1.json and v2.json are versions, but numbered Parquet files are parts of one table, and so are any tars."""
    names = ["/".join(parts).lower() for parts in files]
    if all(name.endswith(".parquet") for name in names):
        return len({_SHARD_NUMBER.sub("", name) for name in names}) == 1
    return all(name.endswith(TAR_SUFFIXES) for name in names)


def _is_top_table(parts: Parts) -> bool:
    return len(parts) == 1 and parts[0].lower().endswith((*TABLE_SUFFIXES, ".xls"))


def _name_after_splits() -> Message:
    return message("name-after-splits", "To read them all, name each after its split: train, valid or test.")
