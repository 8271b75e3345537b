"""Opens our own shards, and checks them against the manifest."""

from __future__ import annotations

from pathlib import Path

from ernie_vil_ft.core.errors import Diagnostics, input_error
from ernie_vil_ft.core.messages import Message, some
from ernie_vil_ft.data.fix_hints import convert_command
from ernie_vil_ft.data.split import Sample, Split
from ernie_vil_ft.files.reading import sha256_of
from ernie_vil_ft.formats.dataset_folder import DataFolder
from ernie_vil_ft.formats.manifest import Manifest, Shard
from ernie_vil_ft.tables.arrow_files import read_batches

# What can be checksummed in well under a second, so that the checks before training stay quick.
QUICK_CHECK_BYTES = 256 << 20
_METADATA = ("image_id", "image_hash", "label", "captions")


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
    )


def _fit_flags(manifest: Manifest) -> list[str]:
    if manifest.fit == "crop":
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
        for row, (image_id, image_hash, label, captions) in enumerate(zip(*columns)):
            samples.append(Sample(image_id, image_hash, label, tuple(captions), file=path, batch=batch, row=row))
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
