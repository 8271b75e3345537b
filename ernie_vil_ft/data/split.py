"""One split, open for reading: names and captions in memory, pictures memory-mapped."""

from __future__ import annotations

import hashlib
import json
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from PIL import Image

from ernie_vil_ft.core.errors import input_error
from ernie_vil_ft.core.names import FitChoice
from ernie_vil_ft.core.parallel import evenly_spaced, map_ahead
from ernie_vil_ft.core.prompts import ClassPrompts
from ernie_vil_ft.formats.manifest import Shard
from ernie_vil_ft.formats.run_record import FINGERPRINT_DIGITS
from ernie_vil_ft.media.copies import SIGNATURE_BYTES, signature_of
from ernie_vil_ft.media.decode import decode_for_model
from ernie_vil_ft.media.unreadable import UnreadableMedia
from ernie_vil_ft.settings.defaults import DEFAULT_FRAMES
from ernie_vil_ft.system.hardware import available_cores

_PICTURES_MEASURED = 32


class Sample(NamedTuple):
    """A photo or a clip. Its pictures are at `row` of `batch`, which is mapped from `file`."""

    image_id: str
    image_hash: str
    label: str | None
    captions: tuple[str, ...]
    file: Path
    batch: pa.RecordBatch
    row: int
    # Shared by photos that belong together. Empty where the dataset has no groups.
    group: str = ""
    # In place of a label. None where the dataset has no tags, and empty for a photo that none applies to.
    tags: tuple[str, ...] | None = None

    @property
    def all_labels(self) -> tuple[str, ...]:
        """Its class, or its tags."""
        return (self.tags or ()) if self.label is None else (self.label,)

    def with_captions(self, more: tuple[str, ...]) -> Sample:
        """This sample, with those of `more` that it lacks."""
        return self._replace(captions=tuple(dict.fromkeys(self.captions + more)))

    def without_answers(self) -> Sample:
        """This sample as a picture alone, which no task scores."""
        return self._replace(label=None, tags=None, captions=())

    def image_bytes(self) -> bytes:
        """The stored photo, or a clip's first frame."""
        cell = self.batch.column("image")[self.row].as_py()
        if isinstance(cell, dict):
            cell = cell["bytes"]
        return cell or b""

    def stored_frames(self) -> list[bytes]:
        """A clip's frames, or a photo alone."""
        if "frames" in self.batch.schema.names:
            frames = self.batch.column("frames")[self.row].as_py()
            if frames:
                return [frame["bytes"] for frame in frames]
        return [self.image_bytes()]

    @property
    def frame_count(self) -> int:
        """The length of `stored_frames`, without copying them."""
        if "frames" not in self.batch.schema.names:
            return 1
        return max(1, len(self.batch.column("frames")[self.row]))

    def pictures(self, model_side: int = 0) -> list[Image.Image]:
        """Decode `stored_frames` for a model that takes `model_side` pixels. Raises InputError."""
        try:
            return [decode_for_model(data, model_side) for data in self.stored_frames()]
        except UnreadableMedia as error:
            raise input_error(
                "stored-image-unusable",
                '{file}: the image "{image_id}" is unusable ({reason}).',
                fix="convert the photos with ernie-ft convert, which leaves out broken files and lists them.",
                file=self.file,
                image_id=self.image_id,
                reason=error.reason,
            ) from error


@dataclass(frozen=True)
class Split:
    """The samples of one split, and what its dataset says about them."""

    name: str
    origin: Path
    samples: list[Sample]
    classes: tuple[ClassPrompts, ...]
    templates: tuple[str, ...]
    is_upstream: bool = False
    frames: int = DEFAULT_FRAMES
    checksums: tuple[str, ...] = ()
    # Shards too large to checksum at once. `verify_fully` does it.
    unverified: tuple[tuple[Path, Shard], ...] = ()
    # Where several datasets were joined, each of them.
    parts: tuple[Split, ...] = ()
    # What it was converted from.
    source: str = ""
    # How a model that trains on it makes a picture square.
    fit: FitChoice = "auto"
    # Whether `convert` held it out, and whether it did so unasked.
    was_held_out: bool = False
    may_be_trained_on: bool = False

    def __len__(self) -> int:
        return len(self.samples)

    @cached_property
    def labels(self) -> list[str | None]:
        """Each sample's class, if it has one."""
        return [sample.label for sample in self.samples]

    @cached_property
    def tags(self) -> list[tuple[str, ...] | None]:
        """Each sample's tags, if its dataset has any."""
        return [sample.tags for sample in self.samples]

    @cached_property
    def has_tags(self) -> bool:
        """Whether its classes are tags."""
        return any(tags is not None for tags in self.tags)

    @cached_property
    def groups(self) -> NDArray[np.intp]:
        """The number of each sample's group. Where the dataset has no groups, each picture is one."""
        return np.unique([sample.group or sample.image_hash for sample in self.samples], return_inverse=True)[1]

    @cached_property
    def signatures(self) -> NDArray[np.uint8]:
        """A row for each sample, by which its copies are known. Each picture is decoded for it."""
        signatures = map_ahead(lambda sample: signature_of(sample.pictures()), self.samples, available_cores())
        return np.frombuffer(b"".join(signatures), np.uint8).reshape(len(self), SIGNATURE_BYTES)

    @cached_property
    def captions(self) -> list[str]:
        """Each distinct caption, once."""
        return list(dict.fromkeys(chain.from_iterable(sample.captions for sample in self.samples)))

    @cached_property
    def true_captions(self) -> list[frozenset[str]]:
        """For each sample, its own captions and those of every copy of its picture."""
        by_picture: defaultdict[str, set[str]] = defaultdict(set)
        for sample in self.samples:
            by_picture[sample.image_hash].update(sample.captions)
        # Equal sets are one object, which matters with a million samples in a few classes.
        shared: dict[frozenset[str], frozenset[str]] = {}
        sets = (frozenset(by_picture[sample.image_hash]) for sample in self.samples)
        return [shared.setdefault(captions, captions) for captions in sets]

    @cached_property
    def prompts(self) -> frozenset[str]:
        """The captions that we wrote for its classes."""
        return frozenset(chain.from_iterable(entry.prompts for entry in self.classes))

    @property
    def has_own_captions(self) -> bool:
        """Whether retrieval is worth evaluating: the captions are more than the prompts that we wrote."""
        return self.is_upstream or not self.prompts.issuperset(self.captions)

    @cached_property
    def is_catalog(self) -> bool:
        """Whether most samples have a caption beside their class, and those tell more apart than the classes do."""
        if self.is_upstream or not self.has_labels:
            return False
        captioned = sum(not self.prompts.issuperset(sample.captions) for sample in self.samples)
        return 2 * captioned > len(self) and len(set(self.captions) - self.prompts) > len(set(self.labels))

    @property
    def has_labels(self) -> bool:
        """Whether any sample has a class."""
        return any(label is not None for label in self.labels)

    @cached_property
    def mean_frames(self) -> float:
        """Frames a sample, from some hundreds of them."""
        sampled = self.samples[:: max(1, len(self) // 500)]
        return sum(sample.frame_count for sample in sampled) / len(sampled)

    @cached_property
    def stored_side(self) -> int:
        """The usual shorter side of its pictures, in pixels."""
        sides = [min(sample.pictures()[0].size) for sample in evenly_spaced(self.samples, _PICTURES_MEASURED)]
        return int(np.median(sides))

    @property
    def captions_repeat(self) -> bool:
        """Whether a batch holds far fewer captions than images, as with classes."""
        return len(self.captions) <= len(self) // 4

    @property
    def has_classes_only(self) -> bool:
        """Whether every sample has a class or tags, and every caption is one of the classes' prompts."""
        is_labelled = all(sample.label is not None or sample.tags is not None for sample in self.samples)
        return is_labelled and self.prompts.issuperset(self.captions)

    def select(self, rows: Iterable[int]) -> Split:
        """The same split with some of its samples."""
        return replace(self, samples=[self.samples[row] for row in rows])

    def with_class_prompts(self) -> Split:
        """Add each sample's class prompts to its own captions, so that training teaches what `predict` will ask."""
        if not self.classes or not self.has_own_captions:
            return self
        prompts = {entry.label: entry.prompts for entry in self.classes}
        samples = []
        for sample in self.samples:
            own_prompts = chain.from_iterable(prompts.get(label, ()) for label in sample.all_labels)
            samples.append(sample.with_captions(tuple(own_prompts)))
        return replace(self, samples=samples)

    def without_class_prompts(self) -> Split:
        """Leave each sample only its own captions, if it has any."""
        samples = []
        for sample in self.samples:
            own = tuple(caption for caption in sample.captions if caption not in self.prompts)
            samples.append(sample._replace(captions=own or sample.captions))
        return replace(self, samples=samples)

    def fingerprint(self) -> str:
        """A hash of all that a run learns from. Checkpoints hold it, so it must stay as it is."""
        digest = hashlib.sha256("".join(self.checksums).encode())
        for sample in self.samples:
            digest.update(json.dumps([sample.image_id, sample.image_hash, sample.label, sample.captions]).encode())
        if self.has_tags:
            digest.update(json.dumps(self.tags).encode())
        if self.fit == "pad":
            digest.update(self.fit.encode())
        return digest.hexdigest()[:FINGERPRINT_DIGITS]
