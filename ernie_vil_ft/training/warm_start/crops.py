"""Random crops of the training images, for the discriminant: they show it what may change within a class."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from ernie_vil_ft.core.messages import message
from ernie_vil_ft.core.observer import Observer
from ernie_vil_ft.core.vectors import Vectors
from ernie_vil_ft.data.split import Sample, Split
from ernie_vil_ft.encoders.base import Encoder
from ernie_vil_ft.encoders.cache import picture_key
from ernie_vil_ft.formats.image_settings import ImageSettings
from ernie_vil_ft.inference.encoding import Decodable, embed_all
from ernie_vil_ft.media.preprocess import Pixels, crop_to, random_views

# Crops help most where there are few images, so their number does not grow with the data.
_MAX_FRAMES = 512
_MAX_CROPS_AN_IMAGE = 4
WARM_START = message("warm-start-progress", "Warm start")


def embed_crops(encoder: Encoder, split: Split, observer: Observer) -> tuple[NDArray[np.int64], Vectors]:
    """The rows of the samples that were cropped, some more than once, and a vector for each crop.

    A crop depends on its picture alone, and not on the run's seed, so that the next run finds it in the cache.
    """
    by_content = sorted(range(len(split)), key=lambda row: split.samples[row].image_hash)
    count = min(int(_MAX_FRAMES / split.mean_frames), _MAX_CROPS_AN_IMAGE * len(split))
    rows = np.resize(by_content, count)

    def read(index: int) -> Decodable:
        sample = split.samples[rows[index]]
        content = [*sample.stored_frames(), f"crop {index // len(split)}".encode()]
        return Decodable(content, lambda: _crop(sample, picture_key(content), encoder.images))

    return rows, embed_all(encoder, range(count), read, WARM_START.text, observer)


def _crop(sample: Sample, key: bytes, settings: ImageSettings) -> list[Pixels]:
    (view,) = random_views(1, "crop", np.random.default_rng(list(key)))
    return [crop_to(view, picture, settings) for picture in sample.pictures(settings.shorter_side)]
