"""Readers for settings. Each takes a flag's text or a Python value, and returns the value or raises BadValue."""

from __future__ import annotations

import difflib
import math
import os
from collections.abc import Iterable
from dataclasses import dataclass, field, fields
from typing import Any, Callable, TypeVar, get_args

from ernie_vil_ft.core.errors import Diagnostics
from ernie_vil_ft.core.messages import Message, message, some

Reader = Callable[[Any], Any]
Settings = TypeVar("Settings")

_TRUE_WORDS = ("true", "yes", "y", "t", "1", "on")
_FALSE_WORDS = ("false", "no", "n", "f", "0", "off")
_SECONDS_IN = {"s": 1, "m": 60, "h": 3600}


class BadValue(ValueError):
    """A reader cannot take a value. `fix` says what it takes."""

    def __init__(self, fix: Message) -> None:
        super().__init__(fix)
        self.fix = fix


def is_true(value: Any) -> bool:
    """Whether `value` is one of the ways to write true."""
    return str(value).lower() in _TRUE_WORDS


def is_boolean(value: Any) -> bool:
    """Whether `value` is one of the ways to write true or false."""
    return is_true(value) or str(value).lower() in _FALSE_WORDS


def boolean(value: Any) -> bool:
    """Read true or false."""
    if not is_boolean(value):
        raise BadValue(message("use-boolean", "use true or false."))
    return is_true(value)


def text(value: Any) -> str:
    """Read text that is not empty."""
    if not isinstance(value, (str, os.PathLike)) or not str(value):
        raise BadValue(message("use-text", "use text that is not empty."))
    return str(value)


def path(value: Any) -> str:
    """Read a path, in which ~ stands for the home folder."""
    return os.path.expanduser(text(value))


@dataclass(frozen=True)
class Several:
    """Reads one value or a list of them. Its flag can be repeated."""

    read: Reader

    def __call__(self, value: Any) -> tuple[Any, ...]:
        if isinstance(value, (list, tuple)):
            return tuple(self.read(item) for item in value)
        return (self.read(value),)


texts = Several(text)


def _as_number(value: Any) -> float:
    """The number that `value` spells, where 10% is 0.1. NaN if it spells none."""
    written = str(value)
    try:
        number = float(written.removesuffix("%"))
    except ValueError:
        return math.nan
    if written.endswith("%"):
        return number / 100
    return number


def integer(least: int, most: int = 2**31 - 1) -> Reader:
    """Make a reader of the whole numbers from `least` to `most`."""

    def read(value: Any) -> int:
        number = _as_number(value)
        if number > most:
            raise BadValue(
                message("use-integer-in-range", "use a whole number from {least} to {most}.", least=least, most=most)
            )
        if number < least or not number.is_integer():
            raise BadValue(message("use-integer", "use a whole number from {least} up.", least=least))
        return int(number)

    return read


def positive(value: Any) -> float:
    """Read a finite number above 0."""
    number = _as_number(value)
    if not 0 < number < math.inf:
        raise BadValue(message("use-positive", "use a number above 0."))
    return number


def duration(value: Any) -> float:
    """Read a time such as 90s, 10m or 8h, as seconds. A bare number could be any of them."""
    written = str(value).strip().lower()
    seconds = _as_number(written[:-1]) * _SECONDS_IN.get(written[-1:], math.nan)
    if not 0 < seconds < math.inf:
        raise BadValue(message("use-duration", "use a number with its unit, such as 90s, 10m or 8h."))
    return seconds


def not_negative(value: Any) -> float:
    """Read a finite number from 0 up."""
    number = _as_number(value)
    if not 0 <= number < math.inf:
        raise BadValue(message("use-not-negative", "use a number from 0 up."))
    return number


def share(value: Any) -> float:
    """Read a number from 0 to 1."""
    number = _as_number(value)
    if not 0 <= number <= 1:
        raise BadValue(message("use-share", "use a share from 0 to 1, such as 0.1 or 10%."))
    return number


def below_one(value: Any) -> float:
    """Read a number from 0 to below 1."""
    number = _as_number(value)
    if not 0 <= number < 1:
        raise BadValue(message("use-below-one", "use a number from 0 to below 1, such as 0.1."))
    return number


@dataclass(frozen=True)
class OneOf:
    """Reads the words of a Literal, in any letter case, and no others."""

    literal: Any

    def __call__(self, value: Any) -> str:
        choices = get_args(self.literal)
        for choice in choices:
            if isinstance(value, str) and value.strip().lower() == choice.lower():
                return str(choice)
        raise BadValue(message("use-choice", "use one of {choices}.", choices=some(choices, limit=len(choices))))


def setting(read: Reader, about: str = "", default: Any = None, **traits: bool) -> Any:
    """Make a dataclass field that is both a flag and a keyword. One with no `about` stays out of --help."""
    return field(default=default, metadata={"read": read, "about": about, **traits})


def nearest_name(word: str, known: Iterable[str]) -> str | None:
    """The known name that `word` may be a misspelling of."""
    close = difflib.get_close_matches(word, list(known), n=1)
    return next(iter(close), None)


def read_settings(kind: type[Settings], given: dict[str, Any], diagnostics: Diagnostics, joiner: str = "_") -> Settings:
    """Build `kind` from `given`. A wrong value is recorded and left at its default, so that later checks still run."""
    readers = {entry.name: entry.metadata["read"] for entry in fields(kind)}  # type: ignore[arg-type]
    values = {}
    for name, value in given.items():
        flag = "--" + name.replace("_", joiner)
        if name not in readers:
            diagnostics.error(
                "unknown-setting", "{flag} is not a setting.", fix=_unknown_setting_fix(name, readers), flag=flag
            )
            continue
        if value is None:
            continue
        try:
            values[name] = readers[name](value)
        except BadValue as error:
            diagnostics.error(
                "bad-value",
                '{flag} "{value}" is not allowed.',
                fix=error.fix,
                settings=[name],
                flag=flag,
                value=_as_typed(value),
            )
    return kind(**values)


def _unknown_setting_fix(name: str, known: Iterable[str]) -> Message:
    nearest = nearest_name(name, known)
    if nearest:
        return message("did-you-mean-flag", "did you mean --{nearest}? Otherwise leave it out.", nearest=nearest)
    return message("leave-it-out", "leave it out.")


def _as_typed(value: object) -> str:
    if isinstance(value, tuple):
        return " ".join(str(item) for item in value)
    return str(value)
