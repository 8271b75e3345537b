"""Random crops of the training images, for the discriminant: they show it what may change within a class."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from ernie_vil_ft.core.messages import message
from ernie_vil_ft.core.observer import Advance, Observer
from ernie_vil_ft.core.vectors import Vectors
from ernie_vil_ft.data.split import Sample, Split
from ernie_vil_ft.encoders.base import Encoder
from ernie_vil_ft.encoders.cache import VectorCache, picture_key
from ernie_vil_ft.formats.image_settings import ImageSettings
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
    samples = [split.samples[row] for row in rows]
    keys = []
    for index, sample in enumerate(samples):
        keys.append(picture_key([*sample.stored_frames(), f"crop {index // len(split)}".encode()]))

    vectors = np.empty((count, encoder.embed_dim), np.float32)
    with VectorCache.of(encoder, observer.warn) as cache:
        missing = []
        for index, key in enumerate(keys):
            cached = cache.get(key)
            if cached is None:
                missing.append(index)
            else:
                vectors[index] = cached
        with observer.progress(WARM_START.text, len(missing), "image") as advance:
            crops = (_crop(samples[index], keys[index], encoder.images, advance) for index in missing)
            vectors[missing] = encoder.embed_media(crops)
        cache.put([keys[index] for index in missing], vectors[missing])
    return rows, vectors


def _crop(sample: Sample, key: bytes, settings: ImageSettings, advance: Advance) -> list[Pixels]:
    (view,) = random_views(1, "crop", np.random.default_rng(list(key)))
    advance(1)
    return [crop_to(view, picture, settings) for picture in sample.pictures(settings.shorter_side)]
