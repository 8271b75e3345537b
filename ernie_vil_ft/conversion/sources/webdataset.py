"""Reads WebDataset: tar shards in which 0001.jpg, 0001.txt, 0001.cls and 0001.json are one sample."""

from __future__ import annotations

import json
import tarfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from io import BufferedReader
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import IO, Any, cast

from ernie_vil_ft.conversion.records import Fetch, Listing, Record
from ernie_vil_ft.conversion.source import Contents, Source
from ernie_vil_ft.conversion.sources.archives import unpacked_limit
from ernie_vil_ft.conversion.sources.label_lists import name_numbered_classes
from ernie_vil_ft.conversion.sources.pairs import Pairs
from ernie_vil_ft.conversion.sources.sidecars import captions_of, decode_captions
from ernie_vil_ft.core.errors import InputError, input_error
from ernie_vil_ft.core.messages import Message, message
from ernie_vil_ft.core.text import sized
from ernie_vil_ft.files.names import readable_name
from ernie_vil_ft.files.reading import read_text
from ernie_vil_ft.files.walk import is_clutter
from ernie_vil_ft.media.kinds import MEDIA_SUFFIXES, is_video_name, suffix_name
from ernie_vil_ft.media.unreadable import MAX_FILE_BYTES, read_range
from ernie_vil_ft.tables.cells import BadRow, captions_in, labels_in, texts_in
from ernie_vil_ft.tables.columns import find_columns

TAR_SUFFIXES = (".tar", ".tar.gz", ".tgz")
MAX_ANNOTATION_BYTES = 1 << 20
_MEMBERS_LOOKED_AT = 10
_CAPTION_SUFFIXES = (".txt", ".text", ".caption")
_ANNOTATION_SUFFIXES = (*_CAPTION_SUFFIXES, ".cls", ".json")


@dataclass
class _Sample:
    """The members of a shard that share a key. Pictures stay on disk."""

    shard: Path
    key: str
    media: dict[str, Fetch] = field(default_factory=dict)
    caption: bytes | None = None
    label: bytes | None = None
    metadata: bytes | None = None
    fault: Message | None = None

    @property
    def place(self) -> str:
        return f"{self.shard}/{self.key}"


@dataclass
class _Allowance:
    """How much the shards may unpack to. A tar declares no total, so each member is counted before it is read."""

    limit: int
    used: int = 0

    def take(self, shard: Path, member: tarfile.TarInfo) -> None:
        self.used += tarfile.BLOCKSIZE + member.size
        if self.used > self.limit:
            raise input_error(
                "tar-too-large",
                "{path} would unpack to at least {size}. The limit for it is {limit}.",
                fix="if you trust it, unpack it yourself and pass the folder.",
                path=shard,
                size=sized(self.used),
                limit=sized(self.limit),
            )


def is_shard(path: Path) -> bool:
    """Whether a tar file starts as a shard does, with a picture beside its annotation."""
    try:
        members = _members(path, _Allowance(unpacked_limit([path])))
        names = [PurePosixPath(member.name) for _, member in islice(members, _MEMBERS_LOOKED_AT)]
    except (InputError, OSError):
        return False
    pictures = {_key(name) for name in names if name.suffix.lower() in MEDIA_SUFFIXES}
    return any(_key(name) in pictures for name in names if name.suffix.lower() in _ANNOTATION_SUFFIXES)


def read_webdataset(shards: Mapping[Path, str | None], source: Source, contents: Contents | None) -> Listing:
    """Read tar shards, each given with the split of its name or folder. Nothing is unpacked."""
    pairs = Pairs(Listing("webdataset", message("layout-webdataset", "WebDataset shards")))
    samples: list[_Sample] = []
    with _damage_reported(next(iter(shards))):
        allowance = _Allowance(unpacked_limit([source.unpacked[1]] if source.unpacked else shards))
    for shard in shards:
        pairs.note_annotations(shard)
        samples += _read_shard(shard, source, pairs.listing, allowance)
    if all(sample.caption is None and sample.label is None and sample.metadata is None for sample in samples):
        raise input_error(
            "tar-without-samples",
            "{path} is an archive, and not a WebDataset shard: no picture has a .txt, .cls or .json of the same name.",
            fix="unpack it, and pass the folder.",
            path=next(iter(shards)),
        )
    texts = decode_captions({sample.place: sample.caption for sample in samples if sample.caption is not None}, source)
    for sample in samples:
        try:
            labels, captions = _meaning(sample, texts.get(sample.place))
            is_annotated = sample.label is not None or sample.metadata is not None
            if not labels and not captions and not (is_annotated and source.settings.task == "tags"):
                raise BadRow(message("sample-without-meaning", "the sample has no caption or label"))
        except BadRow as error:
            pairs.skip(next(iter(sample.media), sample.key), error.reason, str(sample.shard))
            continue
        name, fetch = next(iter(sample.media.items()))
        record = Record(name, fetch, is_video_name(name), None, captions, shards[sample.shard], str(sample.shard))
        pairs.add_embedded(record.with_labels(labels), sample.place)
    names_file = (source.path if contents else source.path.parent) / "classnames.txt"
    if names_file.is_file():
        pairs.note_annotations(names_file)
    listing = pairs.finish(contents, source.diagnostics)
    if names_file.is_file():
        text = read_text(names_file, source.settings.encoding, source.diagnostics)
        name_numbered_classes(listing, names_file, text, source)
    return listing


def _read_shard(shard: Path, source: Source, listing: Listing, allowance: _Allowance) -> list[_Sample]:
    samples: dict[str, _Sample] = {}
    for archive, member in _members(shard, allowance):
        path = PurePosixPath(readable_name(member.name))
        suffix = path.suffix.lower()
        if any(map(is_clutter, path.parts)) or (suffix not in MEDIA_SUFFIXES and suffix not in _ANNOTATION_SUFFIXES):
            listing.ignored[suffix_name(Path(path.name))] += 1
            continue
        sample = samples.setdefault(_key(path), _Sample(shard, _key(path)))
        limit = MAX_FILE_BYTES if suffix in MEDIA_SUFFIXES else MAX_ANNOTATION_BYTES
        if member.size > limit:
            sample.fault = message(
                "member-too-large", "{name} is over the limit of {limit:,} MiB", name=path.name, limit=limit >> 20
            )
        elif suffix in MEDIA_SUFFIXES and isinstance(archive.fileobj, BufferedReader):
            # Not compressed, so the picture can be read in place.
            sample.media[str(path)] = partial(read_range, shard, member.offset_data, member.size)
        elif suffix in MEDIA_SUFFIXES:
            sample.media[str(path)] = source.workspace.keep(_content(shard, archive, member))
        elif suffix in _CAPTION_SUFFIXES:
            sample.caption = _content(shard, archive, member)
        elif suffix == ".cls":
            sample.label = _content(shard, archive, member)
        else:
            sample.metadata = _content(shard, archive, member)
    return list(samples.values())


def _key(path: PurePosixPath) -> str:
    """WebDataset's key ends at the first dot of the file's name."""
    return str(path.parent / path.name.partition(".")[0])


def _members(shard: Path, allowance: _Allowance) -> Iterator[tuple[tarfile.TarFile, tarfile.TarInfo]]:
    with _damage_reported(shard), tarfile.open(shard) as archive:
        for member in archive:
            if not member.issparse():
                allowance.take(shard, member)
            if member.isreg() and not member.issparse():
                yield archive, member
        # tarfile takes a shard that was cut inside a header for whole.
        stream = cast(IO[bytes], archive.fileobj)
        stream.seek(archive.offset)
        if stream.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
            raise tarfile.ReadError("unexpected end of data")


def _content(shard: Path, archive: tarfile.TarFile, member: tarfile.TarInfo) -> bytes:
    with _damage_reported(shard):
        return cast(IO[bytes], archive.extractfile(member)).read()


@contextmanager
def _damage_reported(shard: Path) -> Iterator[None]:
    try:
        yield
    except (tarfile.TarError, EOFError, OSError, zlib.error) as error:
        raise input_error(
            "damaged-tar",
            "{path} is not a whole tar file.",
            detail="{cause}",
            fix="download it again, or move it away.",
            path=shard,
            cause=error,
        ) from error


def _meaning(sample: _Sample, text: str | Message | None) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The labels and the captions: from the .cls and the .txt, or else from the .json."""
    if sample.fault:
        raise BadRow(sample.fault)
    if len(sample.media) != 1:
        raise BadRow(message("sample-media-count", "the sample has {count} pictures, not 1", count=len(sample.media)))
    labels = texts_in((sample.label or b"").decode("utf-8-sig", "backslashreplace").split("\n"))
    captions: tuple[str, ...] = ()
    if text is not None:
        captions = captions_of(text)
    elif not labels and sample.metadata is not None:
        cells = _metadata(sample.metadata)
        columns = find_columns(list(cells), {})
        captions = captions_in(*map(cells.get, columns.captions))
        labels = labels_in(cells.get(columns.label or ""))
    return labels, captions


def _metadata(raw: bytes) -> dict[str, Any]:
    try:
        cells = json.loads(raw)
    except (ValueError, RecursionError):
        cells = None
    if not isinstance(cells, dict):
        raise BadRow(message("sample-json-invalid", "its .json is not a JSON object"))
    return cells
