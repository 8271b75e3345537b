"""Pictures and texts in, unit vectors out. A subclass runs the towers."""

from __future__ import annotations

import threading
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Callable

import numpy as np
from numpy.typing import NDArray

from ernie_vil_ft.core.messages import Message
from ernie_vil_ft.core.names import Precision
from ernie_vil_ft.core.prompts import ClassPrompts
from ernie_vil_ft.core.vectors import Vectors, l2_normalize
from ernie_vil_ft.encoders.text_batches import text_batches
from ernie_vil_ft.formats.image_settings import ImageSettings
from ernie_vil_ft.media.preprocess import Pixels
from ernie_vil_ft.tasks.classifier import Tagger

TokenIds = NDArray[np.int64]
# Takes batches of token ids, and yields the vectors of each.
TextTower = Callable[[Iterable[TokenIds]], Iterable[Vectors]]

_TEXT_BATCH = 128
# Class prompts and captions come back at every step, while a server sees new texts for ever.
MAX_CACHED_TEXTS = 16_384
_MAX_CACHED_TEXT_LENGTH = 256


class Encoder(ABC):
    """Both towers of a model, whatever runs them. Safe to call from several threads.

    `batch` overrides the number of pictures or texts that are encoded at once.
    """

    batch: int | None = None
    precision: Precision = "float32"
    # What was noticed as it was opened.
    warnings: Sequence[Message] = ()

    def __init__(self, images: ImageSettings, text_length: int, embed_dim: int, padding: int, unknown: int) -> None:
        self.images = images
        self.text_length = text_length
        self.embed_dim = embed_dim
        self.padding_token = padding
        self.unknown_token = unknown
        # The head: the classes that need no text tower.
        self.class_vectors: Mapping[ClassPrompts, Vectors] = {}
        self.tagger: Tagger | None = None
        self._cached_tokens: dict[str, list[int]] = {}
        self._tokenizer_lock = threading.Lock()

    @property
    @abstractmethod
    def logit_scale(self) -> float:
        """What multiplies cosines before the softmax."""

    @abstractmethod
    def image_fingerprint(self) -> str:
        """A hash of all that decides a picture's vector: weights, preprocessing, runtime and precision."""

    @abstractmethod
    def embed_texts(self, texts: Sequence[str]) -> Vectors:
        """A unit vector for each text."""

    @abstractmethod
    def _tokenize(self, text: str) -> list[int]:
        """The ids of `text`, with [CLS] and [SEP]."""

    @abstractmethod
    def _embed_crops(self, crops: Iterable[Pixels]) -> Iterable[Vectors]:
        """Unit vectors, a batch at a time."""

    def prepare_for(self, crops: Callable[[], Sequence[Pixels]]) -> None:  # noqa: B027  Most need nothing.
        """Called before pictures are encoded. `crops` gives a few of them, for an encoder that checks itself."""

    def all_tokens(self, text: str) -> list[int]:
        """The ids of `text`, with [CLS] and [SEP], and not cut to length."""
        with self._tokenizer_lock:
            if text in self._cached_tokens:
                return self._cached_tokens[text]
            ids = self._tokenize(text)
            if len(self._cached_tokens) >= MAX_CACHED_TEXTS:
                self._cached_tokens.clear()
            if len(text) <= _MAX_CACHED_TEXT_LENGTH:
                self._cached_tokens[text] = ids
            return ids

    def tokens(self, text: str) -> list[int]:
        """The ids that the model reads: cut to length, and still ending in [SEP]."""
        ids = self.all_tokens(text)
        if len(ids) <= self.text_length:
            return ids
        return [*ids[: self.text_length - 1], ids[-1]]

    def input_ids(self, texts: Sequence[str]) -> TokenIds:
        """A batch of ids, padded only to the longest text. The model masks the padding itself."""
        return self._padded([self.tokens(text) for text in texts])

    def embed_classes(self, classes: Sequence[ClassPrompts]) -> Vectors:
        """A vector for each class: the head's, or else that of its prompts."""
        others = [image_class for image_class in classes if image_class not in self.class_vectors]
        vectors = {**self.class_vectors, **dict(zip(others, self.embed_prompts(others) if others else ()))}
        return np.stack([vectors[image_class] for image_class in classes])

    def embed_prompts(self, classes: Sequence[ClassPrompts]) -> Vectors:
        """A unit vector for each class from the text tower: the mean of its prompts."""
        prompts: list[str] = []
        starts = []
        for image_class in classes:
            starts.append(len(prompts))
            prompts += image_class.prompts
        groups = np.split(self.embed_texts(prompts), starts[1:])
        return l2_normalize(np.stack([group.mean(axis=0) for group in groups]))

    def embed_media(self, items: Iterable[Sequence[Pixels]]) -> Vectors:
        """A unit vector for each item, which is a photo's one crop or a clip's frames. A clip is their mean."""
        frame_counts = []

        def frames() -> Iterator[Pixels]:
            for item in items:
                frame_counts.append(len(item))
                yield from item

        no_vectors = np.empty((0, self.embed_dim), np.float32)
        vectors = np.concatenate([no_vectors, *self._embed_crops(frames())])
        if len(vectors) == len(frame_counts):
            return vectors
        starts = np.cumsum([0, *frame_counts[:-1]])
        return l2_normalize(np.add.reduceat(vectors, starts))

    def _by_length(self, texts: Sequence[str], encode: TextTower) -> Vectors:
        """Encode texts of like length together, so that little work goes into padding."""
        rows = [self.tokens(text) for text in texts]
        order = sorted(range(len(rows)), key=lambda index: len(rows[index]))
        batches = text_batches(order, [len(row) for row in rows], self.batch or _TEXT_BATCH)

        def padded_batches() -> Iterator[TokenIds]:
            for indices in batches:
                yield self._padded([rows[index] for index in indices])

        vectors = np.empty((len(texts), self.embed_dim), dtype=np.float32)
        for batch_vectors, indices in zip(encode(padded_batches()), batches):
            vectors[indices] = batch_vectors
        return vectors

    def _padded(self, rows: Sequence[list[int]]) -> TokenIds:
        ids = np.full((len(rows), max(map(len, rows))), self.padding_token, dtype=np.int64)
        for index, row in enumerate(rows):
            ids[index, : len(row)] = row
        return ids


class EncoderInFront(Encoder):
    """Stands in front of `inner`, and leaves to it whatever a subclass does not take over."""

    def __init__(self, inner: Encoder) -> None:
        super().__init__(inner.images, inner.text_length, inner.embed_dim, inner.padding_token, inner.unknown_token)
        self.inner = inner
        self.precision = inner.precision
        self.warnings = inner.warnings
        self.class_vectors = inner.class_vectors
        self.tagger = inner.tagger

    @property
    def logit_scale(self) -> float:
        return self.inner.logit_scale

    def image_fingerprint(self) -> str:
        return self.inner.image_fingerprint()

    def embed_texts(self, texts: Sequence[str]) -> Vectors:
        return self.inner.embed_texts(texts)

    def _tokenize(self, text: str) -> list[int]:
        return self.inner.all_tokens(text)

    def _embed_crops(self, crops: Iterable[Pixels]) -> Iterable[Vectors]:
        return self.inner._embed_crops(crops)
