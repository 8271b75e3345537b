"""Groups texts so that a batch of long ones takes no more memory than one of short ones."""

from __future__ import annotations

from collections.abc import Sequence

_MAX_TOKENS = 128 * 64
# Attention compares every pair of a text's tokens. This is one text of the released model's greatest length.
_MAX_TOKEN_PAIRS = 2048**2


def text_batches(shortest_first: Sequence[int], lengths: Sequence[int], most: int) -> list[list[int]]:
    """Cut the indices `shortest_first` into batches of up to `most`. `lengths` has each text's number of tokens."""
    batches: list[list[int]] = []
    for index in shortest_first:
        length = lengths[index]
        room = min(most, _MAX_TOKENS // length, _MAX_TOKEN_PAIRS // length**2)
        if batches and len(batches[-1]) < room:
            batches[-1].append(index)
        else:
            batches.append([index])
    return batches
