"""--nproc: starts Paddle's launcher, and turns what its processes do into one result or one error."""

from __future__ import annotations

import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock

from ernie_vil_ft.core import language
from ernie_vil_ft.core.errors import InputError, Interrupted, JobFailed, Problem
from ernie_vil_ft.core.messages import Message, localized, message
from ernie_vil_ft.core.observer import Advance, Observer
from ernie_vil_ft.core.signals import stop_requests
from ernie_vil_ft.formats.results.training import TrainResult
from ernie_vil_ft.system.child import last_lines
from ernie_vil_ft.system.cpu_tuning import environment_for_ranks

POLL_SECONDS = 0.1
_GRACE_SECONDS = 15


class Sender(Observer):
    """Appends each event to a file, as a line of JSON, in the language that the command has set.

    Paddle's launcher would pass it on late, mixed with its own log, and without progress bars.
    """

    def __init__(self, path: Path) -> None:
        self._path = path

    def note(self, text: str) -> None:
        self._send("note", localized(text))

    def warn(self, warning: Message) -> None:
        self._send("warn", warning.to_json())

    def plan(self, lines: Mapping[str, str]) -> None:
        self._send("plan", {localized(name): localized(value) for name, value in lines.items()})

    def throughput(self, text: str) -> None:
        self._send("throughput", localized(text))

    @contextmanager
    def progress(self, title: str, total: int, unit: str, is_main: bool = False) -> Iterator[Advance]:
        self._send("open", localized(title), total, unit, is_main)
        try:
            yield lambda amount: self._send("advance", amount)
        finally:
            self._send("close")

    def _send(self, *event: Any) -> None:
        with self._path.open("a", encoding="ascii") as file:
            file.write(json.dumps(event) + "\n")


class Receiver:
    """Replays a Sender's events to an observer."""

    def __init__(self, path: Path, observer: Observer) -> None:
        path.touch()
        self._path = path
        self._observer = observer
        self._bytes_read = 0
        self._bars: list[tuple[ExitStack, Advance]] = []

    def catch_up(self) -> None:
        """Replay the events that have come since the last call."""
        with self._path.open("rb") as file:
            file.seek(self._bytes_read)
            *complete_lines, _ = file.read().split(b"\n")
        for line in complete_lines:
            self._bytes_read += len(line) + 1
            kind, *details = json.loads(line)
            if kind == "open":
                bar = ExitStack()
                self._bars.append((bar, bar.enter_context(self._observer.progress(*details))))
            elif kind == "advance":
                _, advance = self._bars[-1]
                advance(*details)
            elif kind == "close":
                self._close_bar()
            elif kind == "warn":
                self._observer.warn(Message.from_json(details[0]))
            else:
                getattr(self._observer, kind)(*details)

    def close(self) -> None:
        """Replay the last events, and close the bars that are still open."""
        self.catch_up()
        while self._bars:
            self._close_bar()

    def _close_bar(self) -> None:
        bar, _ = self._bars.pop()
        bar.close()


@dataclass(frozen=True)
class Exchange:
    """The folder through which the command and its processes talk. A lock that is held shows who is alive."""

    folder: Path

    @property
    def settings(self) -> Path:
        """The settings, as the user gave them."""
        return self.folder / "settings.json"

    @property
    def events(self) -> Path:
        """What the main process has to say."""
        return self.folder / "events.jsonl"

    @property
    def stop_request(self) -> Path:
        """Exists once the command has had a signal."""
        return self.folder / "stop"

    def outcome(self, rank: int) -> Path:
        """How a process ended, unless it died."""
        return self.folder / f"outcome-{rank}.json"

    def life(self, name: object) -> Any:
        """The lock that a rank, or "command", holds while it lives."""
        return FileLock(str(self.folder / f"{name}.lock"))


def launch(settings: dict[str, Any], processes: int, device: str, observer: Observer) -> TrainResult:
    """Train in several processes, and pass on what the main one says and returns."""
    # Also the launcher's log folder, which is private and is removed: it copies the whole environment there.
    with tempfile.TemporaryDirectory(prefix="ernie-ft-") as folder, stop_requests() as is_stop_asked:
        exchange = Exchange(Path(folder))
        exchange.settings.write_text(json.dumps(settings, default=str), encoding="ascii")
        receiver = Receiver(exchange.events, observer)
        life = exchange.life("command")
        life.acquire()
        launcher = _start(exchange, processes, device)
        try:
            while launcher.poll() is None:
                time.sleep(POLL_SECONDS)
                receiver.catch_up()
                if is_stop_asked():
                    exchange.stop_request.touch()
        finally:
            life.release()  # At which any process that is left ends itself.
            launcher.terminate()
            launcher.wait()
            for rank in range(processes):
                with exchange.life(rank).acquire(timeout=_GRACE_SECONDS):
                    pass
            receiver.close()
        return _result(exchange, processes, launcher.returncode)


def _start(exchange: Exchange, processes: int, device: str) -> subprocess.Popen[bytes]:
    environment = environment_for_ranks(processes)
    environment[language.VARIABLE] = language.current_language()
    if device == "cpu":
        # The launcher wants an entry for each process wherever this is set, and -1 shows no GPU.
        environment["CUDA_VISIBLE_DEVICES"] = ",".join(["-1"] * processes)
        environment.setdefault("GLOO_SOCKET_IFNAME", "lo0" if sys.platform == "darwin" else "lo")
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    command = [
        *(sys.executable, "-m", "paddle.distributed.launch", "--nproc_per_node", str(processes)),
        *("--master", f"127.0.0.1:{port}", "--host", "127.0.0.1", "--log_dir", str(exchange.folder)),
        *(sys.executable, "-m", "ernie_vil_ft.jobs.launcher.rank", str(exchange.folder)),
    ]
    with (exchange.folder / "launcher.log").open("wb") as log:
        # In a session of its own: on Ctrl-C it would kill the processes after 30 s, saved or not.
        return subprocess.Popen(
            command,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=os.name != "nt",
        )


def _result(exchange: Exchange, processes: int, status: int) -> TrainResult:
    outcomes = {}
    for rank in range(processes):
        if exchange.outcome(rank).exists():
            outcomes[rank] = json.loads(exchange.outcome(rank).read_bytes())
    main = outcomes.get(0, {})
    if "result" in main:
        return main["result"]
    for outcome in outcomes.values():
        if "problems" in outcome:
            raise InputError(map(Problem.from_json, outcome["problems"]))
        if "failed" in outcome:
            raise JobFailed(Message.from_json(outcome["failed"]))
    if "stopped" in main:
        raise Interrupted(Message.from_json(main["stopped"]))
    if exchange.stop_request.exists():
        raise Interrupted(message("processes-stopped", "Stopped with no new checkpoint."))
    rank = _first_to_fail(exchange, processes)
    output = outcomes.get(rank, {}).get("error", "").encode(errors="replace") or _log_of(exchange, rank)
    raise JobFailed(
        message(
            "training-process-died",
            "A training process died, so all {processes} were stopped (the launcher's status is {status}). "
            "Complete checkpoints are kept, and --resume goes on from the last.\nProcess {rank} said last:\n{output}",
            processes=processes,
            status=status,
            rank=rank,
            output=last_lines(output),
        )
    )


def _first_to_fail(exchange: Exchange, processes: int) -> int:
    # A process that dies leaves no outcome, and the others then fail for the lack of it.
    for rank in range(processes):
        if not exchange.outcome(rank).exists():
            return rank
    return min(range(processes), key=lambda rank: exchange.outcome(rank).stat().st_mtime)


def _log_of(exchange: Exchange, rank: int) -> bytes:
    log = exchange.folder / f"workerlog.{rank}"
    if not log.exists():
        log = exchange.folder / "launcher.log"
    return log.read_bytes()
