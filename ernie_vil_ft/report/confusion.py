"""Which classes are taken for which."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

Confusion = Mapping[str, Mapping[str, int]]
_MOST_CLASSES = 24


def confused_pairs(confusion: Confusion) -> list[tuple[str, str, int]]:
    """The true class, the predicted one and the count, commonest first."""
    pairs = [(own, taken, count) for own, row in confusion.items() for taken, count in row.items() if taken != own]
    return sorted(pairs, key=lambda pair: -pair[2])


def matrix_of(confusion: Confusion) -> dict[str, Any]:
    """Small enough to read: of many classes, those in the commonest mistakes, and a column for all the others."""
    everyone = list(dict.fromkeys([*confusion, *(taken for row in confusion.values() for taken in row)]))
    by_mistakes = dict.fromkeys([*(label for pair in confused_pairs(confusion) for label in pair[:2]), *everyone])
    labels = everyone if len(everyone) <= _MOST_CLASSES else list(by_mistakes)[:_MOST_CLASSES]
    rows = []
    for own in labels:
        row = confusion.get(own, {})
        counts, total = [row.get(taken, 0) for taken in labels], sum(row.values())
        counts += [total - sum(counts)] * (len(labels) < len(everyone))
        rows.append([{"count": count, "share": count / max(total, 1)} for count in counts])
    return {"labels": labels, "rows": rows, "classes": len(everyone)}
