"""Lays curves out on the grid of a small SVG chart."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

_LEFT, _RIGHT, _TOP, _BOTTOM = 48, 448, 12, 192
_MOST_POINTS = 400


def chart(
    curves: Mapping[str, Sequence[tuple[float, float]]], kept_step: int, top: float | None = None
) -> dict[str, Any] | None:
    """Each curve is (update, value) pairs. The values run from 0 to `top`, or to a round number above them all."""
    shown = {name: _thinned(points) for name, points in curves.items() if points}
    if not shown:
        return None
    steps, values = zip(*(point for points in shown.values() for point in points))
    last, levels = max(*steps, 1), _ticks(top or max(values) or 1)

    def across(step: float) -> float:
        return round(_LEFT + (_RIGHT - _LEFT) * step / last, 1)

    def down(value: float) -> float:
        return round(_BOTTOM - (_BOTTOM - _TOP) * value / levels[-1], 1)

    return {
        "frame": {"left": _LEFT, "right": _RIGHT, "top": _TOP, "bottom": _BOTTOM},
        "curves": {name: [(across(step), down(value)) for step, value in points] for name, points in shown.items()},
        "levels": [(down(level), f"{level:g}") for level in levels],
        "steps": [(across(step), f"{step:,.0f}") for step in _ticks(last) if step <= last and step == int(step)],
        "kept": across(kept_step),
    }


def _ticks(most: float) -> list[float]:
    power = 10.0 ** math.floor(math.log10(most / 5))
    gap = next(power * factor for factor in (1, 2, 5, 10) if 5 * power * factor >= most)
    return [round(gap * number, 12) for number in range(math.ceil(most / gap - 1e-9) + 1)]


def _thinned(points: Sequence[tuple[float, float]]) -> list[tuple[float, float]]:
    """Means of neighbours, where there are more points than pixels."""
    size = math.ceil(len(points) / _MOST_POINTS)
    groups = (points[start : start + size] for start in range(0, len(points), size))
    return [(group[-1][0], sum(value for _, value in group) / len(group)) for group in groups]
