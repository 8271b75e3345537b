"""Ordered parallel work in bounded memory.

Threads, not processes: Pillow releases the GIL while it decodes, resizes and encodes, and threads need no shared
memory, no `__main__` guard in the caller's script, and cannot outlive a killed command.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from typing import Callable, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def map_ahead(
    work: Callable[[Item], Result], items: Iterable[Item], workers: int, ahead: int = 4
) -> Generator[Result, None, None]:
    """Like `map`, with up to `ahead` items a worker under way. With no workers it is `map`."""
    if workers == 0:
        yield from map(work, items)
        return
    pool = ThreadPoolExecutor(workers)
    pending: deque[Future[Result]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > ahead * workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)  # Ctrl-C must not wait for slow work.


def batched(items: Iterable[Item], size: int) -> Iterator[list[Item]]:
    """Lists of `size` items, of which the last may be shorter."""
    remaining = iter(items)
    while batch := list(islice(remaining, size)):
        yield batch


def evenly_spaced(items: Sequence[Item], limit: int) -> list[Item]:
    """At most `limit` of the items, in order, with the first and the last."""
    count = min(limit, len(items))
    return [items[round(number * (len(items) - 1) / max(1, count - 1))] for number in range(count)]
