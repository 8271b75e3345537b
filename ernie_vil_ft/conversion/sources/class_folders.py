"""Reads classes from the names of folders or files: cat/1.jpg, train/cat/1.jpg, cat/train/1.jpg or cat.1.jpg."""

from __future__ import annotations

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePath
from typing import NamedTuple

from ernie_vil_ft.conversion.records import Listing, Record
from ernie_vil_ft.conversion.source import Contents, Source, choose_from, otherwise_annotate
from ernie_vil_ft.core.errors import input_error
from ernie_vil_ft.core.messages import Message, counted, message, some
from ernie_vil_ft.files.walk import Parts
from ernie_vil_ft.formats.manifest import Skipped
from ernie_vil_ft.tables.columns import first_split, split_in_name, split_meant

# What is left of cat.12, 007_cat or "red fox (3)" without its numbers.
_NAME_BEFORE_NUMBER = re.compile(r"[\W\d_]*([^\W\d_](?:\D*[^\W\d_])?)[\W\d_]*")
# Where `predict --sort-into` puts the photos that it gives no class.
_UNSORTED_FOLDERS = ("_unsure", "_unknown")
# Where CVAT, Roboflow, FiftyOne and people put those that nobody has labelled.
_UNLABELLED_FOLDER = re.compile(r"_?(no[_ -]?label|un(labell?ed|tagged|annotated))|未标[注记]|待标注", re.IGNORECASE)
_LABELLED_FOLDER = re.compile(r"((with|has)[_ -]?)?label(l?ed)?|tagged", re.IGNORECASE)


class _Position(NamedTuple):
    """What a folder's path says of the pictures in it. `below` are the folders between the class and them."""

    label: str | None = None
    split: str | None = None
    below: Parts = ()


@dataclass(frozen=True)
class _Layout:
    """Where the splits and the classes are. Paths are readable names."""

    # Folders that only wrap the split folders, as data/ does in a Hugging Face repository.
    wrapper: Parts = ()
    # The split of each split folder, by its name.
    splits: Mapping[str, str] = field(default_factory=dict)
    has_splits_in_classes: bool = False

    def position(self, folder: Parts) -> _Position:
        if folder[: len(self.wrapper)] != self.wrapper:
            return _Position()
        names = folder[len(self.wrapper) :]
        if names and names[0] in _UNSORTED_FOLDERS:
            return _Position()
        split = None
        if self.splits:
            if not names or names[0] not in self.splits:
                return _Position()
            split = self.splits[names[0]]
            # Unpacking seg_train.zip into a folder of its own gives seg_train/seg_train/.
            is_doubled = names[1:2] == names[:1] and names[0].lower() != "train"
            names = names[2:] if is_doubled else names[1:]
        if not names:
            return _Position(split=split)
        if self.has_splits_in_classes and len(names) > 1:
            return _Position(_label(names[0]), split_meant(names[1]), names[2:])
        return _Position(_label(names[0]), split, names[1:])


def read_class_folders(source: Source, contents: Contents) -> Listing:
    """Read SOURCE/<class>/..., with split folders above or below the classes."""
    tree = contents.tree
    layout = _find_layout(source, contents)
    listing = Listing("classes", message("layout-classes", "class folders"), given_splits=set(layout.splits.values()))
    if layout.splits:
        listing.description = message(
            "layout-classes-under", "class folders under {splits}", splits=some(layout.splits)
        )
    positions = {parts: layout.position(tree.readable(parts)) for parts in [(), *tree.folders]}
    positions = _without_unlabelled(positions)
    for parts, position in positions.items():
        is_class_folder = position.label is not None and not position.below
        if is_class_folder and (position.label not in listing.class_places or position.split == "train"):
            listing.class_places[str(position.label)] = str(tree.path(parts))
    _add_records(listing, {parts: positions[parts[:-1]] for parts in contents.media}, source, contents)
    holders = {parts[:-1] for parts in contents.media}
    _check_nesting({parts: positions[parts] for parts in sorted(holders)}, source, contents)
    return listing


def read_subfolders(source: Source, contents: Contents) -> Listing:
    """Take the folder that holds a picture for its class, however deep it lies."""
    positions = {}
    for parts in contents.media:
        folders = contents.tree.readable(parts[:-1])
        positions[parts] = _Position()
        if folders and folders[0] not in _UNSORTED_FOLDERS:
            positions[parts] = _Position(_label(folders[-1]), first_split(folders[:-1]))
    listing = Listing("subfolders", message("layout-subfolders", "class folders, the innermost ones"))
    _add_records(listing, _without_unlabelled(positions), source, contents)
    return listing


def read_file_names(source: Source, contents: Contents) -> Listing:
    """Take a picture's name without its number for its class, as in Kaggle's cat.12.jpg."""
    positions = {}
    for parts in contents.media:
        names = contents.tree.readable(parts)
        positions[parts] = _Position(_class_in_name(names[-1]), first_split(names[:-1]))
    # Beside unlabelled test photos, train/ is all the data there is, and a valid split can be held out of it.
    if {position.split for position in positions.values() if position.label} <= {None, "train"}:
        positions = {parts: _Position(position.label) for parts, position in positions.items()}
    listing = Listing("names", message("layout-names", "classes in the names of the files"))
    _add_records(listing, positions, source, contents)
    return listing


def _without_unlabelled(positions: dict[Parts, _Position]) -> dict[Parts, _Position]:
    """no_label/ is no class, unless it stands beside with_label/, as in a check of bottles."""
    labels = {position.label for position in positions.values() if position.label}
    if any(map(_LABELLED_FOLDER.fullmatch, labels)):
        return positions
    unlabelled = set(filter(_UNLABELLED_FOLDER.fullmatch, labels))
    return {parts: _Position() if position.label in unlabelled else position for parts, position in positions.items()}


def _label(name: str) -> str:
    # macOS and Windows spell accented names with different code points.
    return unicodedata.normalize("NFC", name)


def _class_in_name(name: str) -> str | None:
    found = _NAME_BEFORE_NUMBER.fullmatch(PurePath(name).stem)
    return _label(found[1]) if found else None


def _add_records(listing: Listing, positions: Mapping[Parts, _Position], source: Source, contents: Contents) -> None:
    tree = contents.tree
    listing.ignored.update(contents.other_suffixes())
    if not positions:
        raise input_error(
            "no-images-in-source",
            "{folder} holds no images.",
            detail=_other_files(listing.ignored),
            fix="give each class a folder, as in images/cat/1.jpg, or list the files in metadata.csv.",
            folder=tree.root,
        )
    no_class = message("not-in-class-folder", "not in a class folder")
    if listing.kind == "names":
        no_class = message("no-class-in-name", "its name is not a class and a number")
    for parts, position in positions.items():
        if position.label is None:
            listing.left_out.append(Skipped(tree.name(parts), no_class))
            continue
        path = tree.path(parts)
        listing.records.append(
            Record(tree.name(parts), path, contents.media[parts], position.label, (), position.split)
        )
        listing.class_places.setdefault(position.label, str(path.parent))
        if position.split:
            listing.given_splits.add(position.split)
    listing.other_readings = _other_readings(listing, source, contents)
    if not listing.records:
        raise input_error(
            "no-class-folders",
            "{folder} holds {count}, but none is in a class folder.",
            detail="They are {paths}.",
            fix=choose_from([*listing.other_readings, otherwise_annotate()]),
            folder=tree.root,
            count=counted(len(positions), "image"),
            paths=some((entry.path for entry in listing.left_out), limit=3),
        )
    if listing.left_out:
        source.diagnostics.warning(
            "images-without-class",
            "Left out {count} with no class: {paths}. To use them, move or rename them into classes.",
            count=counted(len(listing.left_out), "image"),
            paths=some(entry.path for entry in listing.left_out),
        )


def _other_files(suffixes: Counter[str]) -> Message | str:
    if not suffixes:
        return ""
    kinds = some(f"{count} {suffix}" for suffix, count in suffixes.most_common())
    return message("only-other-files", "It has only other files: {kinds}.", kinds=kinds)


def _other_readings(listing: Listing, source: Source, contents: Contents) -> list[Message]:
    if listing.kind != "classes":
        return []
    readings = []
    in_names = Counter(_class_in_name(contents.tree.name(parts[-1:])) for parts in contents.media)
    del in_names[None]
    if len(in_names) > 1 and 2 * len(in_names) <= sum(in_names.values()):
        readings.append(
            message(
                "if-classes-in-names",
                "If the file names give the classes ({labels}): {command}",
                labels=some(in_names),
                command=source.command(kind="names"),
            )
        )
    innermost = sorted({contents.tree.name(parts[-2:-1]) for parts in contents.media if len(parts) > 2})
    if len(innermost) > 1 and not set(innermost) <= set(listing.class_places):
        readings.append(_if_subfolders(innermost, source))
    return readings


def _if_subfolders(names: Collection[str], source: Source) -> Message:
    return message(
        "if-subfolders-are-classes",
        "If the innermost folders are the classes ({labels}): {command}",
        labels=some(names),
        command=source.command(kind="subfolders"),
    )


def _find_layout(source: Source, contents: Contents) -> _Layout:
    images = [contents.tree.readable(parts) for parts in contents.media]
    folders = [contents.tree.readable(parts) for parts in contents.tree.folders]
    nested = [parts for parts in images if len(parts) > 1]
    wrapper: Parts = ()
    while nested:
        depth = len(wrapper)
        children = [parts[-1] for parts in folders if parts[:-1] == wrapper]
        if splits := _split_folders(children, [parts[depth:] for parts in nested], source):
            return _Layout(wrapper, splits)
        holders = {parts[depth] for parts in nested}
        nested = [parts for parts in nested if len(parts) > depth + 2]
        if len(holders) > 1:
            break
        wrapper = (*wrapper, *holders)
    # None stands for a picture that is not in a split folder of its class.
    inner_splits = {split_meant(parts[1]) if len(parts) > 2 else None for parts in images if len(parts) > 1}
    return _Layout(has_splits_in_classes=None not in inner_splits and len(inner_splits) > 1)


def _split_folders(names: Sequence[str], images: Sequence[Parts], source: Source) -> dict[str, str]:
    """The folders among `names` that are splits. One called "train" that holds photos itself is a class: trains."""
    direct = Counter(parts[0] for parts in images if len(parts) == 2)
    nested = Counter(parts[0] for parts in images if len(parts) > 2)
    if source.settings.kind == "classes" and not nested:
        return {}
    splits = {name: split for name in names if (split := split_meant(name))}
    holders = [name for name in names if direct[name] or nested[name]]
    others = [name for name in holders if name not in splits]
    if not others:
        return splits
    # cars_train beside cars_test.
    among_words = {name: split for name in holders if (split := split_in_name(name))}
    if len({split for name, split in among_words.items() if nested[name] > direct[name]}) > 1:
        splits = among_words
        others = [name for name in holders if name not in splits]
    if not others:
        return splits
    if not any(nested[name] > direct[name] for name in splits):
        return {}
    raise input_error(
        "splits-beside-other-folders",
        "{folder} mixes split folders ({splits}) with other folders of images ({others}).",
        fix="move the other folders into a split or out of the source, or rename a class that is named like a split.",
        folder=source.path,
        splits=some(splits),
        others=some(others),
    )


def _check_nesting(holders: Mapping[Parts, _Position], source: Source, contents: Contents) -> None:
    """Look at the subfolders of the classes. `holders` are the folders that hold pictures."""
    below: defaultdict[str, list[Parts]] = defaultdict(list)
    class_folders = {}
    for parts, position in holders.items():
        if position.label is not None:
            below[position.label].append(position.below)
            class_folders[position.label] = contents.tree.path(parts[: len(parts) - len(position.below)])
    nesting = [label for label, paths in below.items() if any(paths)]
    if not nesting:
        return
    is_all_nested = all(map(all, below.values()))
    if is_all_nested and len(below) == 1:
        wrapper = class_folders[nesting[0]]
        has_splits = any(position.split for position in holders.values())
        raise input_error(
            "one-wrapping-folder",
            "All the images are in subfolders of {folder}, which would be the only class.",
            fix="{command}",
            folder=wrapper,
            command=source.command(kind="subfolders") if has_splits else source.command(wrapper),
        )
    if not source.is_forced:
        for label in nesting:
            _require_no_splits_inside(class_folders[label], below[label], source)
        if is_all_nested:
            _require_distinct_subfolders(below, source)
    source.diagnostics.warning(
        "subfolders-are-not-classes",
        "Images in subfolders of {labels} count as that class. "
        "If the subfolders are the classes, use --kind subfolders.",
        labels=some(nesting),
    )


def _require_no_splits_inside(folder: Path, subfolders: Sequence[Parts], source: Source) -> None:
    """Taking such a folder for one class would put its test photos into train."""
    splits = {path[0]: split_meant(path[0]) for path in subfolders if path and split_meant(path[0])}
    if len(set(splits.values())) < 2:
        return
    if_dataset = message("if-folder-is-dataset", "If it is the dataset: {command}", command=source.command(folder))
    if_class = message(
        "if-folder-is-class",
        "If it is a class, move every image of every class into a split folder. To ignore the splits: {command}",
        command=source.command(kind="classes"),
    )
    raise input_error(
        "splits-inside-a-class",
        "{folder} would be a class, but it has split folders ({splits}), and other images of the source are in none.",
        fix=choose_from([if_dataset, if_class]),
        folder=folder,
        splits=some(splits),
    )


def _require_distinct_subfolders(below: Mapping[str, Sequence[Parts]], source: Source) -> None:
    """Raise an InputError for shop1/cat, shop1/dog, shop2/cat and shop2/dog."""
    holders: Counter[str] = Counter()
    for paths in below.values():
        holders.update({path[-1] for path in paths})
    shared = sorted(name for name, count in holders.items() if 2 * count > len(below))
    if len(shared) < 2 or 2 * len(shared) < len(holders):
        return
    if_outer = message(
        "if-outer-folders-are-classes",
        "If the outer folders are the classes ({labels}): {command}",
        labels=some(below),
        command=source.command(kind="classes"),
    )
    raise input_error(
        "same-subfolders-everywhere",
        "The folders {labels} of {source} have the same subfolders, {names}, so either could be the classes.",
        fix=choose_from([_if_subfolders(sorted(holders), source), if_outer]),
        labels=some(below),
        source=source.path,
        names=some(shared),
    )
