"""How long jobs tell their caller what is happening, without printing."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from typing import Callable

from ernie_vil_ft.core.messages import Message, localized, phrase

_log = logging.getLogger("ernie_vil_ft")
Advance = Callable[[int], object]
_UNITS = (phrase("file"), phrase("image"), phrase("shard"), phrase("step"), phrase("text"))


def unit_name(unit: str) -> str:
    """What a progress bar calls `unit`, in the user's language."""
    known = {str(name): name for name in _UNITS}
    return localized(known.get(unit, unit))


class Observer:
    """Sends everything to `logging`. The command line and notebooks override this to draw progress.

    Any text may be a message's `text`, and is then shown in the user's language.
    """

    shows_bars = True

    def note(self, text: str) -> None:
        """Say how the work is going."""
        _log.info(localized(text))

    def warn(self, warning: Message) -> None:
        """Pass on a warning. Its log record has the `code` and the `params`."""
        _log.warning(str(warning), extra={"code": warning.code, "params": warning.params})

    def plan(self, lines: Mapping[str, str]) -> None:
        """Show what a run is about to do."""
        for name, value in lines.items():
            _log.info("%s: %s", localized(name), localized(value))

    def throughput(self, text: str) -> None:
        """Say how fast the innermost `progress` goes."""
        _log.debug(localized(text))

    @contextmanager
    def progress(self, title: str, total: int, unit: str, is_main: bool = False) -> Iterator[Advance]:
        """Yield a function to call with each amount of work done. The bar of a command's main work stays on screen."""
        _log.info("%s (%d)", localized(title), total)
        yield lambda amount: None


class Silence(Observer):
    """For every process but the first, which speaks for all."""

    def note(self, text: str) -> None:
        pass

    def warn(self, warning: Message) -> None:
        pass

    def plan(self, lines: Mapping[str, str]) -> None:
        pass


class WarningLog(Observer):
    """Passes everything on to another observer, and remembers the warnings. `earlier` ones were shown already."""

    def __init__(self, observer: Observer, earlier: Iterable[Message]) -> None:
        self._observer = observer
        self.warnings = list(earlier)

    def warn(self, warning: Message) -> None:
        """Remember a new warning, and pass it on."""
        if warning not in self.warnings:
            self.warnings.append(warning)
            self._observer.warn(warning)

    def note(self, text: str) -> None:
        """Pass it on."""
        self._observer.note(text)

    def throughput(self, text: str) -> None:
        """Pass it on."""
        self._observer.throughput(text)

    def progress(  # type: ignore[override]
        self, title: str, total: int, unit: str, is_main: bool = False
    ) -> AbstractContextManager[Advance]:
        """Pass it on."""
        return self._observer.progress(title, total, unit, is_main)
