"""Decodes clips in worker processes, so that a decoder that hangs or dies costs one file and not the run."""

from __future__ import annotations

import base64
import json
import os
import subprocess
import tempfile
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ernie_vil_ft.core.cancelling import CANCEL, SECONDS_BETWEEN_CHECKS, raise_if_cancelled
from ernie_vil_ft.core.errors import input_error
from ernie_vil_ft.core.messages import Message, message
from ernie_vil_ft.media.budget import BYTES_A_CORE, DECODING
from ernie_vil_ft.media.unreadable import EMPTY_FILE, UnreadableMedia, open_regular_file
from ernie_vil_ft.system.child import child_command, last_lines

# The frames that a codec refers back to, and one in RGB.
_BYTES_A_FRAME_PIXEL = 24


@dataclass(frozen=True)
class Clip:
    """Sampled frames, as JPEG files. `damage` says, in words that can follow "NAME is", what was wrong on the way."""

    frames: list[bytes]
    damage: Message | None


class _Worker:
    def __init__(self) -> None:
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115  It lives as long as the process does.
        self.process = subprocess.Popen(
            child_command("ernie_vil_ft.media.video_worker"),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._errors,
        )
        assert self.process.stdin and self.process.stdout
        self._requests = self.process.stdin
        self._answers = self.process.stdout
        if not self._answers.readline():
            raise input_error(
                "video-decoder-broken",
                "The video decoder does not start: {cause}",
                fix="run ernie-ft doctor.",
                cause=self.stop(),
            )

    def ask(self, request: dict[str, object], seconds: float) -> bytes:
        """Send a request and read the answer. Raises UnreadableMedia if none comes: the worker has then ended."""
        answered = threading.Event()
        gave_up = threading.Event()
        cancel = CANCEL.get()
        deadline = time.monotonic() + seconds

        def watch() -> None:
            while not answered.wait(min(seconds, SECONDS_BETWEEN_CHECKS)):
                if time.monotonic() >= deadline or (cancel and cancel.is_set()):
                    gave_up.set()
                    self.process.kill()
                    return

        threading.Thread(target=watch).start()
        try:
            with suppress(OSError):  # It has died, and the empty answer says so.
                self._requests.write(json.dumps(request).encode() + b"\n")
                self._requests.flush()
            answer = self._answers.readline()
        finally:
            answered.set()
        if gave_up.is_set():
            self.stop()
            raise_if_cancelled()
            raise UnreadableMedia(
                message(
                    "video-timed-out",
                    "timed out: decoding took over {seconds:g} s (see --video-timeout)",
                    seconds=seconds,
                )
            )
        if not answer.endswith(b"\n"):
            raise UnreadableMedia(
                message("video-decoder-crashed", "the decoder crashed on it: {cause}", cause=self.stop())
            )
        return answer

    def stop(self) -> str | Message:
        """End the process, and return the last line that it printed or else its status."""
        self.process.kill()
        status = self.process.wait()
        self._errors.seek(0)
        last_line = last_lines(self._errors.read(), count=1)
        for stream in (self._requests, self._answers, self._errors):
            with suppress(OSError):  # Closing flushes a request that it never read.
                stream.close()
        return last_line or message("decoder-exit-status", "exit status {status}", status=status)


class VideoDecoder:
    """Samples frames from clips, from any thread. Workers start when first needed, and end with the `with` block."""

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
        """Sample a clip's frames. Raises UnreadableMedia."""
        with open_regular_file(path) as file:
            if not file.read(1):
                raise UnreadableMedia(EMPTY_FILE)
        with DECODING.holding(BYTES_A_CORE):
            frame_pixels = self._ask(path, "frame_pixels")["frame_pixels"]
        with DECODING.holding(max(BYTES_A_CORE, _BYTES_A_FRAME_PIXEL * frame_pixels)):
            answer = self._ask(path, "frames")
        damage = None
        if "damage" in answer:
            damage = Message.from_json(answer["damage"])
        return Clip(frames=[base64.b64decode(frame) for frame in answer["frames"]], damage=damage)

    def _ask(self, path: Path, wanted: str) -> dict[str, Any]:
        with self._lock:
            if self._is_closed:
                raise UnreadableMedia(message("video-decoder-closed", "the run was stopped"))
            if not self._idle:
                self._idle.append(_Worker())
            worker = self._idle.pop()
            self._busy.add(worker)
        request: dict[str, object] = {**self._request, "path": os.path.abspath(path), "wanted": wanted}
        try:
            answer = json.loads(worker.ask(request, self._seconds))
        finally:
            with self._lock:
                self._busy.discard(worker)
                if worker.process.returncode is None:
                    self._idle.append(worker)
        if "reason" in answer:
            raise UnreadableMedia(Message.from_json(answer["reason"]))
        return answer
