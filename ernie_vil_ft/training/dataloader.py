"""Builds training batches ahead of the model, on threads.

Not paddle.io.DataLoader: an error in a dataset hangs it or comes out garbled, its workers need /dev/shm and can
outlive the run, and it has none on Windows or macOS.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain, islice, tee
from typing import Any, Callable, NamedTuple, TypedDict, TypeVar

import numpy as np
from numpy.typing import NDArray

from ernie_vil_ft.core.names import Augment
from ernie_vil_ft.core.parallel import map_ahead
from ernie_vil_ft.core.vectors import Vectors
from ernie_vil_ft.data.sampler import BatchSampler, positive_mask
from ernie_vil_ft.data.split import Split
from ernie_vil_ft.encoders.base import TokenIds
from ernie_vil_ft.media.preprocess import View, crop_to, random_views
from ernie_vil_ft.model.encoder import PaddleEncoder
from ernie_vil_ft.system.ranks import Ranks
from ernie_vil_ft.training.activation_cache import ActivationCache
from ernie_vil_ft.training.callbacks import Throughput

_MOST_ROWS_AHEAD = 256
Item = TypeVar("Item")


class Batch(TypedDict, total=False):
    """One step's data. `matches` spans all processes, and the rest is this process's share."""

    matches: NDArray[np.bool_]
    input_ids: TokenIds
    # One of these two: each row's frames, as bytes or as cached activations, or a frozen tower's embeddings.
    pixel_values: list[NDArray[Any]]
    image_features: Vectors


class _Crop(NamedTuple):
    row: int
    view: View | None


@dataclass(frozen=True)
class TrainingSet:
    """The training split as batches.

    With `image_vectors`, the image tower is frozen and batches carry those in place of pixels. With `activations`,
    their pixel values are what the frozen blocks made of the pixels.
    """

    split: Split
    sampler: BatchSampler
    encoder: PaddleEncoder
    image_vectors: Vectors | None = None
    augment: Augment = "crop"
    ranks: Ranks = field(default_factory=Ranks)
    activations: ActivationCache | None = None

    def __len__(self) -> int:
        return len(self.split)

    def batches(self, epoch: int, first: int = 0, workers: int = 0) -> Iterator[Batch]:
        """The batches of an epoch, from the one numbered `first`, decoded on `workers` threads."""
        rows = self.sampler.epoch(epoch)
        outlines, outlines_ahead = tee(
            self._outline(rows[index].tolist(), epoch, index) for index in range(first, len(rows))
        )
        # Rows, not batches, go to the threads: all of them then work on the next batch, and little waits in memory.
        rows_ahead = min(self.sampler.batch_size // self.ranks.world_size, _MOST_ROWS_AHEAD)
        all_crops = chain.from_iterable(crops for _, crops in outlines_ahead)
        clips = map_ahead(self._frames, all_crops, workers, ahead=1 + rows_ahead // max(workers, 1))
        try:
            for outline, crops in outlines:
                batch = outline.copy()
                if crops:
                    batch["pixel_values"] = list(islice(clips, len(crops)))
                yield batch
        finally:
            clips.close()

    def cheap_vectors(self, rows: list[int]) -> Vectors | None:
        """The vectors of some rows with the weights as they are, where that takes less than the whole image tower."""
        if self.image_vectors is not None:
            return self.image_vectors[rows]
        if self.activations:
            return self.activations.embed(self.encoder, rows)
        return None

    def _outline(self, rows: list[int], epoch: int, index: int) -> tuple[Batch, list[_Crop]]:
        """A batch without its pixels, and the crops that it still needs."""
        # Every process draws for the whole batch, so that their number changes no caption or crop.
        random = self.sampler.random(epoch, index)
        captions, matches = positive_mask(self.split, rows, random)
        batch = Batch(input_ids=self.encoder.input_ids(self._local(captions)), matches=matches)
        if self.image_vectors is not None:
            batch["image_features"] = self.image_vectors[self._local(rows)]
            return batch, []
        views = random_views(len(rows), self.augment, random)
        return batch, self._local([_Crop(row, view) for row, view in zip(rows, views)])

    def _local(self, items: list[Item]) -> list[Item]:
        """This process's share, or a placeholder where that is empty."""
        share = self.ranks.share(len(items))
        return items[share.start : share.stop] or items[:1]

    def _frames(self, crop: _Crop) -> NDArray[Any]:
        if self.activations:
            return self.activations.of_row(crop.row)
        settings = self.encoder.images
        pictures = self.split.samples[crop.row].pictures(settings.shorter_side)
        return np.stack([crop_to(crop.view, picture, settings) for picture in pictures])


@dataclass(frozen=True)
class BatchLoader:
    """What the Trainer iterates over. Each pass is the epoch that the count of finished steps falls in."""

    dataset: TrainingSet
    workers: int
    finished_steps: Callable[[], int]
    throughput: Throughput

    def __len__(self) -> int:
        return self.dataset.sampler.steps_per_epoch

    def __iter__(self) -> Iterator[Batch]:
        epoch, finished = divmod(self.finished_steps(), len(self))
        # After a resume the Trainer draws the batches that it has had, and throws them away.
        for _ in range(finished):
            yield Batch()
        yield from self.throughput.timed(self.dataset.batches(epoch, finished, self.workers))
