"""Checks of the values in stored JSON. Each raises ValueError for the reader to report."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any, Callable

Check = Callable[[Any], object]


def check_values(content: Mapping[str, Any], **checks: Check) -> None:
    """Check those of the named keys that `content` has. The error names the key."""
    for key, check in checks.items():
        if key in content:
            try:
                check(content[key])
            except ValueError as error:
                raise ValueError(f"{key}: {error}") from None


def text(value: object) -> None:
    """A string."""
    _require(isinstance(value, str), value, "a text")


def text_or_null(value: object) -> None:
    """A string, or None."""
    if value is not None:
        text(value)


def texts(value: object) -> None:
    """A list of one or more strings."""
    is_filled = isinstance(value, (list, tuple)) and value and all(isinstance(item, str) for item in value)
    _require(bool(is_filled), value, "a list of one or more texts")


def flag(value: object) -> None:
    """True or False."""
    _require(isinstance(value, bool), value, "true or false")


def whole(value: object) -> None:
    """An integer from 0 up."""
    _require(type(value) is int and value >= 0, value, "a whole number")


def count(value: object) -> None:
    """An integer from 1 up."""
    _require(type(value) is int and value >= 1, value, "a whole number above 0")


def finite(value: Any) -> None:
    """A number that is neither infinite nor NaN."""
    _require(type(value) in (int, float) and math.isfinite(value), value, "a finite number")


def positive(value: Any) -> None:
    """A finite number above 0."""
    finite(value)
    _require(value > 0, value, "above 0")


def _require(holds: bool, value: object, kind: str) -> None:
    if not holds:
        raise ValueError(f"{value!r:.60} is not {kind}")
