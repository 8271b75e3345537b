"""Lays curves out on the grid of a small SVG chart."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

from ernie_vil_ft.core.messages import Message, phrase
from ernie_vil_ft.formats.results.scores import CoveragePoint

Point = tuple[float, float]
_MAX_POINTS = 400
_MIN_PRECISION_RANGE = 0.04


@dataclass(frozen=True)
class Frame:
    """The edges of the plotted area, in the SVG's units."""

    left: int = 48
    right: int = 448
    top: int = 12
    bottom: int = 192


class Spot(NamedTuple):
    """A single point with its words. `name` tells the style sheet which it is."""

    name: str
    point: Point
    label: Message


@dataclass(frozen=True)
class Chart:
    """Everything in the SVG's units. A tick is its position and its text."""

    frame: Frame
    curves: dict[str, list[Point]]
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    spots: list[Spot]


@dataclass(frozen=True)
class _Axis:
    low: float
    high: float
    ticks: list[float]
    tick_format: str

    def position(self, value: float, start: int, end: int) -> float:
        return round(start + (end - start) * (value - self.low) / (self.high - self.low), 1)

    def labelled_ticks(self, start: int, end: int) -> list[tuple[float, str]]:
        return [(self.position(tick, start, end), format(tick, self.tick_format)) for tick in self.ticks]


def step_chart(
    curves: Mapping[str, Sequence[Point]], spots: Sequence[Spot] = (), are_shares: bool = False
) -> Chart | None:
    """A chart of (step, value) curves, or None if all are empty.

    The values run from 0 to a round number above them all or, if they are shares, to 100%.
    """
    shown = {name: _thinned(points) for name, points in curves.items() if points}
    if not shown:
        return None
    steps, values = zip(*chain.from_iterable(shown.values()))
    last_step = max(*steps, 1)
    step_ticks = [step for step in _ticks(last_step) if step <= last_step and step == int(step)]
    levels = _ticks(max(values) or 1)
    value_axis = _Axis(0, levels[-1], levels, "g")
    if are_shares:
        value_axis = _Axis(0, 1, _ticks(1), ".0%")
    return _laid_out(shown, _Axis(0, last_step, step_ticks, ",.0f"), value_axis, spots)


def coverage_chart(curve: Sequence[CoveragePoint]) -> Chart | None:
    """A chart of precision against coverage, or None for an empty curve. It starts a little below the lowest value."""
    if not curve:
        return None
    points = sorted((point["coverage"], point["precision"]) for point in curve)
    error_rates = _ticks(max(1 - min(precision for _, precision in points), _MIN_PRECISION_RANGE))
    precision_axis = _Axis(1 - error_rates[-1], 1, [1 - rate for rate in error_rates], ".0%")
    return _laid_out({phrase("Precision"): _thinned(points)}, _Axis(0, 1, _ticks(1), ".0%"), precision_axis, spots=[])


def _laid_out(curves: Mapping[str, Sequence[Point]], x_axis: _Axis, y_axis: _Axis, spots: Sequence[Spot]) -> Chart:
    frame = Frame()

    def placed(point: Point) -> Point:
        return x_axis.position(point[0], frame.left, frame.right), y_axis.position(point[1], frame.bottom, frame.top)

    return Chart(
        frame=frame,
        curves={name: list(map(placed, points)) for name, points in curves.items()},
        x_ticks=x_axis.labelled_ticks(frame.left, frame.right),
        y_ticks=y_axis.labelled_ticks(frame.bottom, frame.top),
        spots=[spot._replace(point=placed(spot.point)) for spot in spots],
    )


def _ticks(highest: float) -> list[float]:
    """Round numbers from 0 to at least `highest`, in at most five gaps."""
    power = 10.0 ** math.floor(math.log10(highest / 5))
    gap = next(power * factor for factor in (1, 2, 5, 10) if 5 * power * factor >= highest)
    gaps = math.ceil(highest / gap - 1e-9)
    return [round(gap * number, 12) for number in range(gaps + 1)]


def _thinned(points: Sequence[Point]) -> list[Point]:
    """Means of neighbours, where there are more points than pixels."""
    size = math.ceil(len(points) / _MAX_POINTS)
    thinned = []
    for start in range(0, len(points), size):
        steps, values = zip(*points[start : start + size])
        thinned.append((steps[-1], sum(values) / len(values)))
    return thinned
