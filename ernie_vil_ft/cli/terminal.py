"""What every command shares: where text goes, progress bars, --json, and the exit status."""

from __future__ import annotations

import errno
import io
import json
import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, redirect_stdout
from dataclasses import asdict, dataclass
from typing import Any, Callable, TextIO, cast

import click

from ernie_vil_ft.core.errors import InputError, Interrupted, JobFailed
from ernie_vil_ft.core.messages import Message, localized, message, some
from ernie_vil_ft.core.observer import Advance, Observer, unit_name
from ernie_vil_ft.core.signals import STOPPED, stopping_at_once
from ernie_vil_ft.core.text import printable

json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object; all else goes to stderr.")
Job = Callable[[], Mapping[str, Any]]

_STATUS_STOPPED = 1
_STATUS_BAD_INPUT = 2
_SECONDS_BETWEEN_DRAWS = 0.2
_SECONDS_BETWEEN_LOG_LINES = 15

# Windows reports a closed pipe as EINVAL, and a closed terminal gives EIO.
_READER_GONE = (errno.EPIPE, errno.EINVAL, errno.EIO)


class _LinePerDraw(io.StringIO):
    """A log cannot redraw, so each state of a bar gets a line of its own."""

    def write(self, text: str) -> int:
        if text.strip():
            _print(text.strip(), sys.stderr)
        return len(text)


class Terminal(Observer):
    """Prints notes to stdout, and warnings and progress to stderr."""

    def __init__(self) -> None:
        self._bars: list[Any] = []

    def note(self, text: str) -> None:
        _print_above_bars(text, sys.stdout)

    def warn(self, warning: Message) -> None:
        _print_above_bars(message("warning-line", "Warning: {warning}", warning=warning).text, sys.stderr)

    def plan(self, lines: Mapping[str, str]) -> None:
        from ernie_vil_ft.report.console.tables import named_values

        self.note(named_values(lines) + "\n")

    def throughput(self, text: str) -> None:
        self._bars[-1].set_postfix_str(localized(text), refresh=False)

    @contextmanager
    def progress(self, title: str, total: int, unit: str, is_main: bool = False) -> Iterator[Advance]:
        from tqdm import tqdm

        style: dict[str, Any]
        if sys.stderr.isatty():
            pause = _SECONDS_BETWEEN_DRAWS
            style = {"file": sys.stderr, "leave": is_main, "dynamic_ncols": True}
        else:
            pause = _SECONDS_BETWEEN_LOG_LINES
            style = {"file": _LinePerDraw(), "leave": True, "position": 0}
        with tqdm(
            desc=localized(title),
            total=total,
            unit=unit_name(unit),
            disable=not self.shows_bars,
            mininterval=pause,
            maxinterval=2 * pause,
            delay=0 if is_main else pause,
            **style,
        ) as bar:
            self._bars.append(bar)
            try:
                yield bar.update
            finally:
                self._bars.pop()


@dataclass(frozen=True)
class _Outcome:
    result: Mapping[str, Any]
    status: int = 0
    complaint: str = ""


def run_job(verb: str, as_json: bool, job: Job, speaks: bool = True) -> None:
    """Run a command's job, and exit with its status. With --json, whatever the job prints goes to stderr.

    `verb` is a `phrase` that can follow "Cannot".
    """
    with redirect_stdout(sys.stderr if as_json else sys.stdout):
        outcome = _outcome_of(job, verb)
    if outcome.complaint:
        _print(printable(outcome.complaint), sys.stderr)
    if as_json and speaks:
        is_unicode = (sys.stdout.encoding or "").lower().replace("-", "") == "utf8"
        text = json.dumps(outcome.result, ensure_ascii=not is_unicode)
        _print(text.encode("utf-8", "backslashreplace").decode(), sys.stdout)
    if outcome.status:
        sys.exit(outcome.status)


def _outcome_of(job: Job, verb: str) -> _Outcome:
    try:
        with stopping_at_once():
            return _Outcome(job())
    except InputError as error:
        problems = [asdict(problem) for problem in error.problems]
        complaint = message("cannot-do", "Cannot {verb}: {problems}", verb=verb, problems=error)
        codes = some(dict.fromkeys(problem.code for problem in error.problems))
        lookup = message("error-codes", "Error code, for docs/troubleshooting.md: {codes}", codes=codes)
        return _Outcome({"problems": problems}, _STATUS_BAD_INPUT, f"{complaint}\n\n{lookup}")
    except (Interrupted, JobFailed) as error:
        return _stopped(error.reason)
    except KeyboardInterrupt:
        return _stopped(STOPPED)


def _stopped(reason: Message) -> _Outcome:
    return _Outcome({"stopped": reason.text, "code": reason.code}, _STATUS_STOPPED, str(reason))


def _print(text: str, stream: TextIO) -> None:
    stream.write(text + "\n")
    stream.flush()


def _print_above_bars(text: str, stream: TextIO) -> None:
    from tqdm import tqdm

    tqdm.write(printable(localized(text)), file=stream)
    stream.flush()


class _Outliving:
    """A stream that goes to the null device once its reader has gone, as in `ernie-ft train | head`."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        try:
            self._stream.write(text)
        except OSError as error:
            self._give_up(error)
        return len(text)

    def flush(self) -> None:
        try:
            self._stream.flush()
        except OSError as error:
            self._give_up(error)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def _give_up(self, error: OSError) -> None:
        if error.errno not in _READER_GONE:
            raise error
        with open(os.devnull, "wb") as null_device:
            os.dup2(null_device.fileno(), self._stream.fileno())


def prepare_streams() -> None:
    """Make stdout and stderr outlive their readers, and take any character."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A console that cannot show Chinese must not end a run.
        sys.stdout.reconfigure(errors="backslashreplace")
    sys.stdout = _outliving(sys.stdout)
    sys.stderr = _outliving(sys.stderr)


def _outliving(stream: TextIO | None) -> TextIO:
    if stream is None:  # It was closed before we started.
        return open(os.devnull, "w", encoding="utf-8", errors="backslashreplace")
    return cast(TextIO, _Outliving(stream))
