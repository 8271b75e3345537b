"""Finds the dataset that a path refers to, ours or upstream's, opens its splits, and checks its shards."""

from __future__ import annotations

import sys
from dataclasses import dataclass
from pathlib import Path

from ernie_vil_ft.core.errors import Diagnostics, InputError, Problem, input_error
from ernie_vil_ft.core.messages import Message, message, some
from ernie_vil_ft.core.observer import Observer
from ernie_vil_ft.core.parallel import map_ahead
from ernie_vil_ft.data.fix_hints import convert_command, convert_nearby_photos, holds_class_folders
from ernie_vil_ft.data.split import Sample, Split
from ernie_vil_ft.data.upstream_arrow import open_upstream, upstream_files
from ernie_vil_ft.files.reading import sha256_of
from ernie_vil_ft.formats.dataset_folder import DataFolder
from ernie_vil_ft.formats.manifest import SHARD_NAME, Manifest, Shard, split_called
from ernie_vil_ft.settings.defaults import DEFAULT_DATASET
from ernie_vil_ft.system.hardware import available_cores
from ernie_vil_ft.tables.arrow_files import read_batches

# What can be checksummed in well under a second, so that the checks before training stay quick.
QUICK_CHECK_BYTES = 256 << 20
_METADATA = ("image_id", "image_hash", "label", "captions")


@dataclass(frozen=True)
class Dataset:
    """Our shards, with their `manifest`, or else the `upstream` converter's files, by split."""

    folder: DataFolder
    manifest: Manifest | None
    upstream: dict[str, Path]
    # Set when the path was one file, which then stands for its split.
    named_split: str | None = None

    @property
    def split_names(self) -> list[str]:
        """The splits that it has."""
        if self.manifest:
            return list(self.manifest.splits)
        return list(self.upstream)

    def open(self, name: str) -> Split:
        """Open a split, with the quick checks. Raises InputError."""
        name = self.named_split or name
        if name not in self.split_names:
            raise self._missing_split(name)
        if self.manifest:
            return open_shards(self.folder, self.manifest, name)
        return open_upstream(self.upstream[name], name)

    def _missing_split(self, name: str) -> InputError:
        if name == "train":
            fix = message("pass-training-dataset", "pass the dataset that holds the training images.")
        else:
            fix = message(
                "use-another-split",
                "use a split that it has, or convert again with --{split}-fraction 0.1.",
                split=name,
            )
        return input_error(
            "split-missing",
            "{folder} has no {split} split, only {splits}.",
            fix=fix,
            folder=self.folder.path,
            split=name,
            splits=some(self.split_names),
        )


def find_dataset(path: Path, flag: str) -> Dataset:
    """Find the dataset that `path` holds, itself or under arrow/, or of which it is one file. Raises InputError.

    A manifest wins over upstream's files. `flag` is how the user named the path, for messages.
    """
    if path.is_file():
        return _dataset_of_file(path, flag)
    folders = [DataFolder(path), DataFolder(path / "arrow")]
    diagnostics = Diagnostics()
    for folder in folders:
        with diagnostics.collecting():
            if folder.has_manifest():
                return Dataset(folder, manifest=folder.manifest(), upstream={})
    diagnostics.raise_problems()
    for folder in folders:
        files = upstream_files(folder.path)
        if files:
            return Dataset(folder, manifest=None, upstream=files)
    raise _why_no_data(path, flag)


def _dataset_of_file(path: Path, flag: str) -> Dataset:
    if path.suffix != ".arrow":
        raise input_error(
            "not-a-dataset-file",
            "{flag} {path} is not a folder or an Arrow file.",
            fix="pass the folder that convert wrote.",
            flag=flag,
            path=path,
        )
    folder = DataFolder(path.parent)
    split = split_called(path.stem.split("-")[0])
    if split and (folder.has_manifest() or SHARD_NAME.fullmatch(path.name)):
        return Dataset(folder, manifest=folder.manifest(), upstream={}, named_split=split)
    name = split or path.stem
    return Dataset(folder, manifest=None, upstream={name: path}, named_split=name)


def _why_no_data(path: Path, flag: str) -> InputError:
    output = path / "arrow"
    if path.name == "arrow" or flag in ("--train_data", "--val_data"):
        output = path
    if not path.exists():
        return input_error(
            "dataset-not-found",
            "{flag} {path} does not exist (looked for {absolute}).",
            fix="check the path, or make the dataset: {command}",
            flag=flag,
            path=path,
            absolute=path.absolute(),
            command=convert_nearby_photos(output),
        )
    for folder in (path, path / "arrow"):
        shards = DataFolder(folder).unlisted_shards()
        if shards:
            return input_error(
                "shards-without-manifest",
                "{flag} {folder} holds shards ({shards}) but no manifest.json.",
                fix="copy the manifest that belongs to them, or convert again into an empty folder.",
                flag=flag,
                folder=folder,
                shards=some(shards, 2),
            )
    if holds_class_folders(path):
        return input_error(
            "photos-not-converted",
            "{flag} {path} holds photos that are not converted yet.",
            fix="{command}\nThen leave out {flag}.",
            flag=flag,
            path=path,
            command=convert_command(path, Path(DEFAULT_DATASET)),
        )
    return input_error(
        "no-dataset",
        "{flag} {path} holds no dataset: no manifest.json or train.arrow, here or under arrow/.",
        fix=convert_nearby_photos(output),
        flag=flag,
        path=path,
    )


def verify_fully(split: Split, observer: Observer) -> None:
    """Run the slow checks: large checksums, and upstream's images, which nobody decoded. Raises InputError."""
    diagnostics = Diagnostics()
    title = message("verifying-split", "Verifying {split}", split=split.name).text
    if split.unverified:
        fix = message("copy-dataset-again", "copy the dataset again, or run ernie-ft convert again.")
        with observer.progress(title, len(split.unverified), "shard") as advance:
            for path, shard in split.unverified:
                with diagnostics.collecting():
                    require_checksum(path, shard, fix)
                advance(1)
    if split.is_upstream:
        with observer.progress(title, len(split), "image") as advance:
            for problems in map_ahead(_decoding_problems, split.samples, available_cores()):
                diagnostics.problems.extend(problems)
                advance(1)
    diagnostics.raise_problems()


def _decoding_problems(sample: Sample) -> tuple[Problem, ...]:
    try:
        sample.pictures()
    except InputError as error:
        return error.problems
    return ()


def open_shards(folder: DataFolder, manifest: Manifest, name: str) -> Split:
    """Map a split's shards, and checksum as many as is quick. Raises InputError with all the damage found."""
    contents = manifest.splits[name]
    fix = convert_command(Path(manifest.source), folder.path, *_fit_flags(manifest))
    diagnostics = Diagnostics()
    samples: list[Sample] = []
    unverified = []
    budget = QUICK_CHECK_BYTES
    for shard in contents.shards:
        path = folder.file(shard.file)
        with diagnostics.collecting():
            _require_size(path, shard, fix)
            budget -= shard.bytes
            if budget >= 0:
                require_checksum(path, shard, fix)
            else:
                unverified.append((path, shard))
            samples += _read_shard(path, shard, fix)
    diagnostics.raise_problems()
    if not samples or len(samples) != contents.samples:
        raise input_error(
            "split-rows-differ",
            "The {split} split of {folder} has {rows} rows, and its manifest lists {listed}.",
            fix=fix,
            split=name,
            folder=folder.path,
            rows=len(samples),
            listed=contents.samples,
        )
    return Split(
        name=name,
        origin=folder.path,
        samples=samples,
        classes=manifest.classes,
        templates=manifest.templates,
        frames=manifest.frames,
        checksums=tuple(shard.sha256 for shard in contents.shards),
        unverified=tuple(unverified),
        source=manifest.source,
        fit=manifest.fit,
        may_be_trained_on=name == "valid" and manifest.may_train_on_valid,
        was_held_out=name in manifest.held_out,
    )


def _fit_flags(manifest: Manifest) -> list[str]:
    if manifest.fit != "pad":
        return []
    return ["--fit", manifest.fit]


def _require_size(path: Path, shard: Shard, fix: Message) -> None:
    if not path.is_file():
        raise input_error("shard-missing", "{path} is listed in the manifest, but is missing.", fix=fix, path=path)
    size = path.stat().st_size
    if size != shard.bytes:
        raise input_error(
            "shard-size-differs",
            "{path} has {size:,} bytes, but the manifest says {listed:,}.",
            fix=fix,
            path=path,
            size=size,
            listed=shard.bytes,
        )


def require_checksum(path: Path, shard: Shard, fix: Message) -> None:
    """Raise InputError if the file is not the one that the manifest lists."""
    if sha256_of(path) != shard.sha256:
        raise input_error(
            "shard-checksum-differs",
            "{path} does not match its checksum in the manifest: it is damaged or was replaced.",
            fix=fix,
            path=path,
        )


def _read_shard(path: Path, shard: Shard, fix: Message) -> list[Sample]:
    schema, batches = read_batches(path, fix)
    missing = sorted({"image", "frames", *_METADATA} - set(schema.names))
    if missing:
        raise input_error(
            "shard-columns-missing", "{path} lacks the columns {columns}.", fix=fix, path=path, columns=some(missing, 6)
        )
    samples = []
    for batch in batches:
        columns = [batch.column(name).to_pylist() for name in _METADATA]
        groups = batch.column("group").to_pylist() if "group" in schema.names else [""] * len(batch)
        tag_lists = batch.column("tags").to_pylist() if "tags" in schema.names else [None] * len(batch)
        for row, (image_id, image_hash, label, captions, group, listed) in enumerate(zip(*columns, groups, tag_lists)):
            tags = None if listed is None else tuple(map(sys.intern, listed))
            samples.append(
                Sample(image_id, image_hash, label, tuple(captions), path, batch, row, sys.intern(group), tags)
            )
    if len(samples) != shard.rows:
        raise input_error(
            "shard-rows-differ",
            "{path} has {rows:,} rows, but the manifest says {listed:,}.",
            fix=fix,
            path=path,
            rows=len(samples),
            listed=shard.rows,
        )
    return samples
