"""Errors: what is wrong with the user's input, and how to fix it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Callable

from ernie_vil_ft.core.messages import Message, Text, counted, fill, json_params, localized, message, translations_of

_SENTENCES = ("what", "fix", "detail")


@dataclass(frozen=True)
class Problem:
    """One fault. `what` names the place and the value. `code` is stable, and `params` holds the values as JSON.

    `settings` names the settings at fault, as keywords, so that a recipe can point at the lines that set them.
    """

    what: str
    fix: str
    detail: str = ""
    code: str = ""
    params: dict[str, Any] = field(default_factory=dict, compare=False)
    settings: tuple[str, ...] = ()

    def to_json(self) -> dict[str, Any]:
        """All of it, translations too, for another process. What users' programs get is its dataclasses.asdict."""
        return {**asdict(self), "translations": {name: translations_of(getattr(self, name)) for name in _SENTENCES}}

    @classmethod
    def from_json(cls, content: dict[str, Any]) -> Problem:
        """The reverse of `to_json`, and of dataclasses.asdict."""
        translations = content.get("translations", {})
        sentences = {name: Text.of(content[name], translations.get(name, {})) for name in _SENTENCES}
        return cls(code=content["code"], params=content["params"], settings=tuple(content["settings"]), **sentences)


def problem(
    code: str,
    what: str,
    /,
    *,
    fix: str | Message,
    detail: str | Message = "",
    settings: Iterable[str] = (),
    **params: object,
) -> Problem:
    """Build a problem from templates, as `message` does. A fix or a detail that is a Message is used as it is."""

    def filled(part: str | Message) -> str:
        if isinstance(part, Message):
            return part.text
        return fill(part, params)

    return Problem(
        what=filled(what),
        fix=filled(fix),
        detail=filled(detail),
        code=code,
        params=json_params(params),
        settings=tuple(settings),
    )


class InputError(ValueError):
    """The input or the settings are wrong. `problems` holds every fault found."""

    def __init__(self, problems: Iterable[Problem]) -> None:
        self.problems = tuple(dict.fromkeys(problems))
        super().__init__(self.problems)

    def __str__(self) -> str:
        lines = [str(counted(len(self.problems), "problem")), ""]
        for number, fault in enumerate(self.problems, 1):
            marker = f"{number}. "
            parts = [fault.what, fault.detail, message("fix-line", "Fix: {fix}", fix=fault.fix)]
            text = "\n".join(localized(part) for part in parts if part)
            lines.append(marker + text.replace("\n", "\n" + " " * len(marker)))
        return "\n".join(lines)


def input_error(
    code: str,
    what: str,
    /,
    *,
    fix: str | Message,
    detail: str | Message = "",
    settings: Iterable[str] = (),
    **params: object,
) -> InputError:
    """An InputError of one `problem`."""
    return InputError([problem(code, what, fix=fix, detail=detail, settings=settings, **params)])


class Interrupted(KeyboardInterrupt):
    """The work stopped on a signal. The message says what was saved."""

    def __init__(self, reason: Message) -> None:
        super().__init__(reason)
        self.reason = reason


class JobFailed(RuntimeError):
    """The work failed through no fault of the input: a training process died, or an export came out wrong."""

    def __init__(self, reason: Message) -> None:
        super().__init__(reason)
        self.reason = reason


class Diagnostics:
    """Gathers problems and warnings, so that the user hears of them all at once."""

    def __init__(self) -> None:
        self.problems: list[Problem] = []
        self.warnings: list[Message] = []
        self._reported = 0

    def error(
        self,
        code: str,
        what: str,
        /,
        *,
        fix: str | Message,
        detail: str | Message = "",
        settings: Iterable[str] = (),
        **params: object,
    ) -> None:
        """Record a `problem`, and go on."""
        self.problems.append(problem(code, what, fix=fix, detail=detail, settings=settings, **params))

    def warning(self, code: str, template: str, /, **params: object) -> None:
        """Record a warning, built as `message` builds it."""
        self.add_warnings([message(code, template, **params)])

    def add_warnings(self, warnings: Iterable[Message]) -> None:
        """Record those that are not recorded yet."""
        for warning in warnings:
            if warning not in self.warnings:
                self.warnings.append(warning)

    def report_warnings(self, warn: Callable[[Message], None]) -> None:
        """Pass on the warnings that are new since the last call."""
        for warning in self.warnings[self._reported :]:
            warn(warning)
        self._reported = len(self.warnings)

    @contextmanager
    def collecting(self, setting: str | None = None) -> Iterator[None]:
        """Keep the problems of an InputError raised in the block, and go on after it.

        A problem that names no setting is put down to `setting`, so that a recipe can point at the line that sets it.
        """
        try:
            yield
        except InputError as error:
            for fault in error.problems:
                self.problems.append(replace(fault, settings=(setting,)) if setting and not fault.settings else fault)

    def raise_problems(self) -> None:
        """Raise an InputError of all the problems, if there are any."""
        if self.problems:
            raise InputError(self.problems)
