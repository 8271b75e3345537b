"""Bounds the memory of all the pictures and clips that this process decodes at once, whatever its threads."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager

from ernie_vil_ft.core.cancelling import SECONDS_BETWEEN_CHECKS, raise_if_cancelled
from ernie_vil_ft.system.hardware import available_cores

# Enough for a phone's photo, so that ordinary work keeps every core busy.
BYTES_A_CORE = 128 << 20


class Budget:
    """Threads take shares of `size`, in the order in which they ask. A share larger than `size` is held alone."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._held = 0
        self._waiting: deque[object] = deque()
        self._change = threading.Condition()

    @contextmanager
    def holding(self, share: int) -> Iterator[None]:
        """Wait until `share` is free, and hold it for the length of the block. Raises Cancelled."""
        self._take(share)
        try:
            yield
        finally:
            with self._change:
                self._held -= share
                self._change.notify_all()

    @contextmanager
    def resized(self, size: int) -> Iterator[None]:
        """Have another size for the length of the block."""
        earlier = self._size
        self._size = size
        try:
            yield
        finally:
            self._size = earlier

    def _take(self, share: int) -> None:
        ticket = object()
        with self._change:
            self._waiting.append(ticket)
            try:
                while True:
                    raise_if_cancelled()
                    fits = self._held == 0 or self._held + share <= self._size
                    if fits and self._waiting[0] is ticket:
                        break
                    self._change.wait(SECONDS_BETWEEN_CHECKS)
                self._held += share
            finally:
                self._waiting.remove(ticket)
                self._change.notify_all()


DECODING = Budget(BYTES_A_CORE * max(4, available_cores()))
