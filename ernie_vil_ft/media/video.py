"""Decodes clips in worker processes, so that a decoder that hangs or dies costs one file and not the run."""

from __future__ import annotations

import base64
import json
import os
import subprocess
import sys
import tempfile
import threading
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from ernie_vil_ft.core.errors import refusal
from ernie_vil_ft.media.decode import UnreadableMedia, open_regular_file

# The parent's own copy of the package, wherever that is, and never one in the working folder.
_START = "import sys; sys.path[:] = sys.argv[1:]; from ernie_vil_ft.media.video_worker import main; main()"


@dataclass(frozen=True)
class Clip:
    frames: list[bytes]
    warning: str


class _Worker:
    def __init__(self) -> None:
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115  It lives as long as the process does.
        self.process = subprocess.Popen(
            [sys.executable, "-c", _START, *sys.path],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._errors,
        )
        assert self.process.stdin and self.process.stdout
        self._requests, self._answers = self.process.stdin, self.process.stdout
        if not self._answers.readline():
            raise refusal(f"The video decoder does not start: {self.stop()}", "run ernie-ft doctor.")

    def ask(self, request: dict[str, object], seconds: float) -> bytes:
        """Raises UnreadableMedia if no whole answer comes. The worker has then ended."""
        late = threading.Event()

        def give_up() -> None:
            late.set()
            self.process.kill()

        timer = threading.Timer(seconds, give_up)
        timer.start()
        try:
            with suppress(OSError):  # It has died, and the empty answer says so.
                self._requests.write(json.dumps(request).encode() + b"\n")
                self._requests.flush()
            answer = self._answers.readline()
        finally:
            timer.cancel()
        if late.is_set():
            self.stop()
            raise UnreadableMedia(f"timed out: decoding took over {seconds:g} s (see --video-timeout)")
        if not answer.endswith(b"\n"):
            raise UnreadableMedia(f"the decoder crashed on it: {self.stop()}")
        return answer

    def stop(self) -> str:
        """Returns its last words."""
        self.process.kill()
        status = self.process.wait()
        self._errors.seek(0)
        last_lines = self._errors.read().decode(errors="replace").strip().splitlines()[-1:]
        for stream in (self._requests, self._answers, self._errors):
            with suppress(OSError):  # Closing flushes a request that it never read.
                stream.close()
        return "".join(last_lines) or f"exit status {status}"


class VideoDecoder:
    """Safe to call from several threads. Workers start when first needed, and end with the `with` block."""

    def __init__(self, frames: int, shorter_side: int | None, seconds: float) -> None:
        self._request = {"frames": frames, "shorter_side": shorter_side, "seconds": seconds}
        self._seconds = seconds
        self._lock = threading.Lock()
        self._idle: list[_Worker] = []
        self._busy: set[_Worker] = set()
        self._is_closed = False

    def __enter__(self) -> VideoDecoder:
        return self

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._is_closed = True
            for worker in self._busy:
                worker.process.kill()  # The thread that waits on it tidies up.
            while self._idle:
                self._idle.pop().stop()

    def decode(self, path: Path) -> Clip:
        with open_regular_file(path) as file:
            if not file.read(1):
                raise UnreadableMedia("empty file (0 bytes)")
        with self._lock:
            if self._is_closed:
                raise UnreadableMedia("the run was stopped")
            worker = self._idle.pop() if self._idle else _Worker()
            self._busy.add(worker)
        try:
            answer = json.loads(worker.ask({**self._request, "path": os.path.abspath(path)}, self._seconds))
        finally:
            with self._lock:
                self._busy.discard(worker)
                if worker.process.returncode is None:
                    self._idle.append(worker)
        if "reason" in answer:
            raise UnreadableMedia(answer["reason"])
        return Clip([base64.b64decode(frame) for frame in answer["frames"]], answer["warning"])
