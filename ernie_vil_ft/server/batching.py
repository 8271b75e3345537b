"""Lets requests that arrive together share a batch.

Whenever a tower is free it takes all that has queued up, so batches grow by themselves under load. It waits a moment
for as many callers as it had last time. So one client is answered at once, and eight do not split into a batch of
seven and a batch of one, which runs slowly while the server reads the other seven requests.
"""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Callable, Generic, TypeVar

import numpy as np

from ernie_vil_ft.core.cancelling import raise_if_cancelled
from ernie_vil_ft.core.parallel import batched
from ernie_vil_ft.core.vectors import Vectors
from ernie_vil_ft.encoders.base import Encoder, EncoderInFront
from ernie_vil_ft.media.preprocess import Pixels

Item = TypeVar("Item")

_MAX_PICTURES = 32
_MAX_TEXTS = 128
_SECONDS_FOR_NEXT_CALLER = 0.015


class Batcher(Generic[Item]):
    """Calls `encode` on a thread of its own, with up to `max_items` items of any callers."""

    def __init__(self, encode: Callable[[list[Item]], Vectors], max_items: int) -> None:
        self._encode = encode
        self._max_items = max_items
        self._waiting: deque[tuple[list[Item], Future[Vectors]]] = deque()
        self._worker = ThreadPoolExecutor(1, "ernie-ft-batcher")
        self._arrival = threading.Condition()
        self._expected_callers = 0

    def encode(self, items: Iterable[Item]) -> Iterator[Vectors]:
        """Yield the vectors in order. A long call queues again for each part, so that others get their turn."""
        for part in batched(items, self._max_items):
            raise_if_cancelled()
            answer: Future[Vectors] = Future()
            with self._arrival:
                self._waiting.append((part, answer))
                self._arrival.notify()
            # One turn for each part. Where an earlier turn took the part along, this one finds nothing to do.
            self._worker.submit(self._run_batch)
            yield answer.result()

    def _run_batch(self) -> None:
        if not self._waiting:
            return
        self._wait_for_callers()
        items: list[Item] = []
        answers = []
        while self._waiting and len(items) + len(self._waiting[0][0]) <= self._max_items:
            part, answer = self._waiting.popleft()
            answers.append((answer, slice(len(items), len(items) + len(part))))
            items += part
        try:
            vectors = self._encode(items)
        except Exception as error:  # noqa: BLE001  Each caller raises it.
            for answer, _ in answers:
                answer.set_exception(error)
            return
        self._expected_callers = len(answers) + len(self._waiting)
        for answer, rows in answers:
            answer.set_result(vectors[rows])

    def _wait_for_callers(self) -> None:
        with self._arrival:
            while len(self._waiting) < self._expected_callers and not self._is_full():
                if not self._arrival.wait(_SECONDS_FOR_NEXT_CALLER):
                    return

    def _is_full(self) -> bool:
        return sum(len(part) for part, _ in self._waiting) >= self._max_items


class BatchingEncoder(EncoderInFront):
    """Stands in front of a model's encoder, and joins the calls of several threads."""

    def __init__(self, inner: Encoder) -> None:
        super().__init__(inner)
        # Asking Paddle for it would wait for the batch that is running.
        self._logit_scale = inner.logit_scale
        self._pictures: Batcher[Pixels] = Batcher(self._encode_pictures, _MAX_PICTURES)
        self._texts: Batcher[str] = Batcher(inner.embed_texts, _MAX_TEXTS)

    @property
    def logit_scale(self) -> float:
        return self._logit_scale

    def embed_texts(self, texts: Sequence[str]) -> Vectors:
        no_vectors = np.empty((0, self.embed_dim), np.float32)
        return np.concatenate([no_vectors, *self._texts.encode(texts)])

    def _tokenize(self, text: str) -> list[int]:
        raise_if_cancelled()
        return super()._tokenize(text)

    def _embed_crops(self, crops: Iterable[Pixels]) -> Iterable[Vectors]:
        return self._pictures.encode(crops)

    def _encode_pictures(self, crops: list[Pixels]) -> Vectors:
        return self.inner.embed_media([crop] for crop in crops)
