"""Builds training batches ahead of the model, on threads.

Not paddle.io.DataLoader: an error in a data set hangs it or comes out garbled, its workers need /dev/shm and can
outlive the run, and it has none on Windows or macOS.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Callable

import numpy as np
import paddle
from numpy.typing import NDArray

from ernie_vil_ft.core.parallel import map_ahead
from ernie_vil_ft.data.batching import Batching, pair_up
from ernie_vil_ft.data.split import Split
from ernie_vil_ft.media.preprocess import normalise, random_crops
from ernie_vil_ft.model.encoder import Encoder, Vectors


@dataclass(frozen=True)
class TrainingSet:
    """With `image_vectors`, the image tower is frozen and batches carry those in place of pixels."""

    split: Split
    batching: Batching
    encoder: Encoder
    image_vectors: Vectors | None = None

    def __len__(self) -> int:
        return len(self.split)

    def batch(self, rows: list[int], random: np.random.Generator) -> dict[str, NDArray[Any]]:
        captions, matches = pair_up(self.split, rows, random)
        texts: dict[str, NDArray[Any]] = {
            "input_ids": self.encoder.input_ids(captions),
            "matches": matches.astype(np.float32),
        }
        if self.image_vectors is not None:
            return {"image_features": self.image_vectors[rows], **texts}
        clips = [random_crops(self.split.samples[row].pictures(), self.encoder.images, random) for row in rows]
        pixels = normalise(np.stack([frame for clip in clips for frame in clip]), self.encoder.images)
        if len(pixels) == len(rows):
            return {"pixel_values": pixels, **texts}
        frames_of_row = np.repeat(np.eye(len(rows), dtype=np.float32), [len(clip) for clip in clips], axis=1)
        return {"pixel_values": pixels, "frames_of_row": frames_of_row, **texts}


@dataclass(frozen=True)
class BatchLoader:
    """Each pass over it is the epoch that the count of finished updates falls in."""

    data: TrainingSet
    workers: int
    finished_updates: Callable[[], int]

    def __len__(self) -> int:
        return self.data.batching.batches_per_epoch

    def __iter__(self) -> Iterator[dict[str, paddle.Tensor]]:
        batching = self.data.batching
        epoch, done = divmod(self.finished_updates(), batching.updates_per_epoch)
        first, rows = done * batching.accumulation, batching.epoch(epoch)

        def build(place: int) -> dict[str, NDArray[Any]]:
            return self.data.batch(rows[place].tolist(), batching.random(epoch, place))

        # After a resume the Trainer draws the batches that it has had, and throws them away.
        yield from [{}] * first
        for batch in map_ahead(build, range(first, len(rows)), self.workers, ahead=1):
            yield {name: paddle.to_tensor(values) for name, values in batch.items()}
