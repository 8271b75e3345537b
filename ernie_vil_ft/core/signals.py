"""Holds Ctrl-C and SIGTERM back, or turns them into an orderly stop."""

from __future__ import annotations

import signal
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Callable

from ernie_vil_ft.core.errors import Interrupted
from ernie_vil_ft.core.messages import Message, message

STOPPED = message("stopped", "Stopped before the work was done. No file was left half written.")


@contextmanager
def signals_deferred() -> Iterator[None]:
    """Hold a signal until the block ends: for a commit, or for library code that an exception would wreck."""
    received: list[int] = []
    try:
        with handled_by(lambda number, _: received.append(number)):
            yield
    finally:
        if received:
            signal.raise_signal(received[0])


@contextmanager
def handled_by(handle: Callable[[int, object], None]) -> Iterator[None]:
    """Give both signals to `handle`, and then back to whatever had them."""
    earlier = {}
    # Python lets only the main thread handle signals.
    if threading.current_thread() is threading.main_thread():
        for number in (signal.SIGINT, signal.SIGTERM):
            # None stands for a host's handler written in C, which could not be put back.
            if signal.getsignal(number) is not None:
                earlier[number] = signal.signal(number, handle)
    try:
        yield
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)


@contextmanager
def stop_requests() -> Iterator[Callable[[], bool]]:
    """Yield a function that tells whether a signal has come. A second Ctrl-C stops at once."""
    received: list[int] = []

    def handle(number: int, _: object) -> None:
        # Only Ctrl-C: Paddle's launcher sends SIGTERM three times over.
        if number == signal.SIGINT and signal.SIGINT in received:
            raise KeyboardInterrupt
        received.append(number)

    with handled_by(handle):
        yield lambda: bool(received)


def stopping_at_once(reason: Message = STOPPED) -> AbstractContextManager[None]:
    """Raise Interrupted on a signal, so that the work can tidy up as it unwinds."""

    def handle(*_: object) -> None:
        raise Interrupted(reason)

    return handled_by(handle)
