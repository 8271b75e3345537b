"""Encodes the samples of a dataset."""

from __future__ import annotations

from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from itertools import islice
from typing import Callable

import numpy as np

from ernie_vil_ft.core.observer import Observer
from ernie_vil_ft.core.parallel import batched, map_ahead
from ernie_vil_ft.core.vectors import Vectors
from ernie_vil_ft.data.split import Sample
from ernie_vil_ft.encoders.base import Encoder
from ernie_vil_ft.encoders.cache import VectorCache, picture_key
from ernie_vil_ft.media.preprocess import Pixels, center_crop
from ernie_vil_ft.system.hardware import available_cores

# A run that is stopped loses at most this many vectors.
_SAMPLES_A_CHUNK = 576


def center_crops(
    encoder: Encoder, samples: Sequence[Sample], title: str, observer: Observer
) -> Generator[list[Pixels], None, None]:
    """The frames of each sample as the model takes them, decoded ahead in threads, with a progress bar."""

    def crop(sample: Sample) -> list[Pixels]:
        pictures = sample.pictures(encoder.images.shorter_side)
        return [center_crop(picture, encoder.images) for picture in pictures]

    with observer.progress(title, len(samples), "image") as advance:
        for frames in map_ahead(crop, samples, available_cores()):
            advance(1)
            yield frames


def cache_key(fingerprint: Callable[[], str], samples: Sequence[Sample]) -> Iterator[bytes]:
    """The key of a table with rows for all the samples. It is lazy, so nothing is hashed while the cache is off."""
    yield fingerprint().encode()
    for sample in samples:
        yield picture_key(sample.stored_frames())


def embed_samples(
    encoder: Encoder, samples: Sequence[Sample], title: str, observer: Observer, use_cache: bool = True
) -> Vectors:
    """A unit vector for each sample. Turn `use_cache` off for weights that will not be seen again."""
    vectors = np.empty((len(samples), encoder.embed_dim), np.float32)
    with VectorCache.of(encoder, observer.warn, use_cache) as cache:
        keys = [b""] * len(samples)
        missing = []
        for row, sample in enumerate(samples):
            if cache.is_on:
                keys[row] = picture_key(sample.stored_frames())
            cached = cache.get(keys[row])
            if cached is None:
                missing.append(row)
            else:
                vectors[row] = cached

        with closing(center_crops(encoder, [samples[row] for row in missing], title, observer)) as crops:
            for rows in batched(missing, _SAMPLES_A_CHUNK):
                vectors[rows] = encoder.embed_media(islice(crops, len(rows)))
                cache.put([keys[row] for row in rows], vectors[rows])
    return vectors
