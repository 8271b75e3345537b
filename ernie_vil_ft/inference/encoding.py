"""From pictures to vectors: decodes ahead in threads, looks in the cache, encodes the rest, and stores that."""

from __future__ import annotations

from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, islice
from typing import Callable, TypeVar

import numpy as np

from ernie_vil_ft.core.messages import Message
from ernie_vil_ft.core.observer import Advance, Observer
from ernie_vil_ft.core.parallel import evenly_spaced, map_ahead
from ernie_vil_ft.core.vectors import Vectors
from ernie_vil_ft.data.split import Sample
from ernie_vil_ft.encoders.base import Encoder
from ernie_vil_ft.encoders.cache import VectorCache, picture_key
from ernie_vil_ft.formats.image_settings import ImageSettings
from ernie_vil_ft.media.preprocess import Pixels, center_crop
from ernie_vil_ft.media.unreadable import UnreadableMedia
from ernie_vil_ft.system.hardware import available_cores

Item = TypeVar("Item")

# A run that is stopped loses at most this many vectors.
_ITEMS_A_CHUNK = 576
_PICTURES_TO_CHECK_ON = 16


@dataclass(frozen=True)
class Decodable:
    """One picture or clip. `content` is what the cache knows it by, and is empty for one that is never cached."""

    content: Sequence[bytes]
    crops: Callable[[], list[Pixels]]


@dataclass
class _Prepared:
    """One item, with its cached `vector`, its `crops` to encode, or the `failure` for which it has neither."""

    key: bytes = b""
    vector: Vectors | None = None
    crops: list[Pixels] = field(default_factory=list)
    failure: Message | None = None


def encode_items(
    encoder: Encoder,
    items: Sequence[Item],
    read: Callable[[Item], Decodable],
    advance: Advance,
    observer: Observer,
    use_cache: bool,
    skip: Callable[[int, Message], None] | None = None,
) -> Iterator[tuple[list[int], Vectors]]:
    """Yield indices into `items` with their vectors, a chunk at a time. `skip` hears of each that cannot be read."""
    encoder.prepare_for(lambda: some_crops(items, read))
    with VectorCache.of(encoder, observer.warn, use_cache) as cache:

        def readable(results: Iterable[_Prepared]) -> Iterator[tuple[int, _Prepared]]:
            for index, prepared in enumerate(results):
                advance(1)
                if prepared.failure is None:
                    yield index, prepared
                elif skip:
                    skip(index, prepared.failure)
                else:
                    raise UnreadableMedia(prepared.failure)

        workers = available_cores() if len(items) > 1 else 0
        with closing(map_ahead(lambda item: _prepare(item, read, cache), items, workers)) as results:
            remaining = readable(results)
            while True:
                indices, vectors = _encode_chunk(encoder, islice(remaining, _ITEMS_A_CHUNK), cache)
                if not indices:
                    return
                yield indices, vectors


def some_crops(items: Sequence[Item], read: Callable[[Item], Decodable]) -> list[Pixels]:
    """A few readable pictures from all over `items`, as the model takes them."""
    wanted = min(_PICTURES_TO_CHECK_ON, len(items))
    crops: list[Pixels] = []
    for item in chain(evenly_spaced(items, wanted), items):
        if len(crops) == wanted:
            break
        with suppress(UnreadableMedia):  # It is reported when its turn to be encoded comes.
            crops.append(read(item).crops()[0])
    return crops


def read_sample(sample: Sample, images: ImageSettings) -> Decodable:
    """A sample of a dataset, as a model with these settings takes it."""

    def crops() -> list[Pixels]:
        return [center_crop(picture, images) for picture in sample.pictures(images.shorter_side)]

    return Decodable(sample.stored_frames(), crops)


def embed_samples(
    encoder: Encoder, samples: Sequence[Sample], title: str, observer: Observer, use_cache: bool = True
) -> Vectors:
    """A unit vector for each sample. Turn `use_cache` off for weights that will not be seen again."""
    return embed_all(encoder, samples, partial(read_sample, images=encoder.images), title, observer, use_cache)


def embed_all(
    encoder: Encoder,
    items: Sequence[Item],
    read: Callable[[Item], Decodable],
    title: str,
    observer: Observer,
    use_cache: bool = True,
) -> Vectors:
    """A unit vector for each item, with a progress bar."""
    vectors = np.empty((len(items), encoder.embed_dim), np.float32)
    with observer.progress(title, len(items), "image") as advance:
        for indices, chunk in encode_items(encoder, items, read, advance, observer, use_cache):
            vectors[indices] = chunk
    return vectors


def center_crops(
    encoder: Encoder, samples: Sequence[Sample], title: str, observer: Observer
) -> Generator[list[Pixels], None, None]:
    """The frames of each sample as the model takes them, decoded ahead in threads, with a progress bar."""
    with observer.progress(title, len(samples), "image") as advance:
        for frames in map_ahead(lambda sample: read_sample(sample, encoder.images).crops(), samples, available_cores()):
            advance(1)
            yield frames


def cache_key(fingerprint: Callable[[], str], samples: Sequence[Sample]) -> Iterator[bytes]:
    """The key of a table with rows for all the samples. It is lazy, so nothing is hashed while the cache is off."""
    yield fingerprint().encode()
    for sample in samples:
        yield picture_key(sample.stored_frames())


def _prepare(item: Item, read: Callable[[Item], Decodable], cache: VectorCache) -> _Prepared:
    prepared = _Prepared()
    try:
        decodable = read(item)
        if cache.is_on and decodable.content:
            prepared.key = picture_key(decodable.content)
            prepared.vector = cache.get(prepared.key)
        if prepared.vector is None:
            prepared.crops = decodable.crops()
    except UnreadableMedia as error:
        prepared.failure = error.reason
    return prepared


def _encode_chunk(
    encoder: Encoder, chunk: Iterable[tuple[int, _Prepared]], cache: VectorCache
) -> tuple[list[int], Vectors]:
    vectors = np.empty((_ITEMS_A_CHUNK, encoder.embed_dim), np.float32)
    indices = []
    new_rows = []
    new_keys = []

    def uncached_crops() -> Iterator[list[Pixels]]:
        for row, (index, prepared) in enumerate(chunk):
            indices.append(index)
            if prepared.vector is None:
                new_rows.append(row)
                new_keys.append(prepared.key)
                yield prepared.crops
            else:
                vectors[row] = prepared.vector

    encoded = encoder.embed_media(uncached_crops())
    vectors[new_rows] = encoded
    has_key = [bool(key) for key in new_keys]
    cache.put([key for key in new_keys if key], encoded[has_key])
    return indices, vectors[: len(indices)]
