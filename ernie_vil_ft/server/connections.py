"""Runs uvicorn, with what it lacks: a limit on connections, and deadlines for headers, responses and shutdown."""

from __future__ import annotations

import asyncio
import socket
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import uvicorn
from starlette.types import ASGIApp
from uvicorn.protocols.http.h11_impl import H11Protocol

from ernie_vil_ft.core.errors import JobFailed
from ernie_vil_ft.core.messages import message
from ernie_vil_ft.server.limits import Limits

POLL_SECONDS = 0.05
_ACCEPTED_AT_ONCE = 4
_BACKLOG = 2048
# The rest are for uploads, which are kept in temporary files, and for the video decoders' pipes.
_SHARE_OF_OPEN_FILES = 0.375


class _Connection(H11Protocol):
    """It is closed if it sends no whole headers in time, reads no response, or is idle while room is needed."""

    def __init__(self, *args: Any, limits: Limits, max_connections: int, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._limits = limits
        self._max_connections = max_connections
        self._idle_since = time.monotonic()
        self._is_unread = False
        self._timer: asyncio.TimerHandle | None = None

    @property
    def is_idle(self) -> bool:
        """Whether no request of it is being received or answered."""
        return not self._is_unread and (self.cycle is None or self.cycle.response_complete)

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._restart_timer()
        if len(self.connections) > self._max_connections:
            idle = [other for other in self.connections if isinstance(other, _Connection) and other.is_idle]
            oldest = min(idle, key=lambda other: other._idle_since)
            self.connections.discard(oldest)
            oldest.transport.abort()

    def connection_lost(self, exc: Exception | None) -> None:
        if self._timer:
            self._timer.cancel()
        super().connection_lost(exc)

    def on_response_complete(self) -> None:
        self._idle_since = time.monotonic()
        self._restart_timer()
        super().on_response_complete()

    def pause_writing(self) -> None:
        self._is_unread = True
        self._restart_timer()
        super().pause_writing()

    def resume_writing(self) -> None:
        self._is_unread = False
        self._restart_timer()
        super().resume_writing()

    def _restart_timer(self) -> None:
        if self._timer:
            self._timer.cancel()
        seconds = self._limits.unread_seconds if self._is_unread else self._limits.header_seconds
        self._timer = self.loop.call_later(seconds, self._close_if_late)

    def _close_if_late(self) -> None:
        if self.is_idle or self._is_unread:
            self.transport.abort()


def max_connections(limits: Limits) -> int:
    """Few enough that the process does not run out of open files, of which macOS allows 256."""
    if sys.platform == "win32":
        return limits.connections
    import resource

    open_files, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    if open_files == resource.RLIM_INFINITY:
        return limits.connections
    return min(limits.connections, int(open_files * _SHARE_OF_OPEN_FILES))


class HttpServer(uvicorn.Server):
    """`dropped` counts the requests that the deadline of its shutdown cut short."""

    def __init__(self, app: ASGIApp, limits: Limits) -> None:
        connection: Any = partial(_Connection, limits=limits, max_connections=max_connections(limits))
        config = uvicorn.Config(
            app,
            http=connection,
            ws="none",
            lifespan="on",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            backlog=_ACCEPTED_AT_ONCE,
        )
        super().__init__(config)
        self._limits = limits
        self.dropped = 0

    @contextmanager
    def running(self, listener: socket.socket) -> Iterator[None]:
        """Serve for the length of the block, and then finish the requests in flight.

        uvicorn runs on a thread of its own. Off the main thread it leaves signals to us, in all its versions.
        """
        self._thread = threading.Thread(target=lambda: asyncio.run(self.serve([listener])), name="uvicorn", daemon=True)
        self._thread.start()
        try:
            while not self.started:
                self.require_alive()
                time.sleep(POLL_SECONDS)
            # asyncio takes `backlog` both for the queue's length and for how many it accepts before we see the first.
            listener.listen(_BACKLOG)
            yield
        finally:
            self.should_exit = True
            while self._thread.is_alive():
                self._thread.join(POLL_SECONDS)  # On Windows, Ctrl-C cannot interrupt a join with no timeout.

    def require_alive(self) -> None:
        """Raise JobFailed if uvicorn has ended by itself."""
        if not self._thread.is_alive():
            raise JobFailed(message("server-ended", "The server ended unexpectedly. The lines above say why."))

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """Wait for the requests in flight. Closing the connections of those that are late cancels their work."""
        deadline = asyncio.get_running_loop().call_later(self._limits.shutdown_seconds, self._drop_connections)
        await super().shutdown(sockets)
        deadline.cancel()

    def _drop_connections(self) -> None:
        for connection in list(self.server_state.connections):
            self.dropped += 1
            connection.transport.abort()
