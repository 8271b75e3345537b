"""The job of `serve`: check everything, load the model and the index, and answer until a signal comes."""

from __future__ import annotations

import ctypes
import errno
import os
import platform
import re
import socket
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from ernie_vil_ft.core.errors import Diagnostics, InputError, input_error
from ernie_vil_ft.core.messages import counted, message
from ernie_vil_ft.core.observer import Observer
from ernie_vil_ft.core.signals import stop_requests
from ernie_vil_ft.formats.results.common import Warned, warned
from ernie_vil_ft.server.access import Access, host_name, is_loopback
from ernie_vil_ft.server.app import create_app
from ernie_vil_ft.server.connections import POLL_SECONDS, HttpServer
from ernie_vil_ft.server.following import Follower
from ernie_vil_ft.server.limits import Limits
from ernie_vil_ft.server.service import Service

_MAX_PORT = 65535
# From glibc's malloc.h.
_M_ARENA_MAX = -8


@dataclass(frozen=True)
class ServeOptions:
    """The flags of `serve`."""

    model: str | None = None
    index: Path | None = None
    device: str | None = None
    host: str = "127.0.0.1"
    port: int = 8000
    api_key: str | None = None
    no_api_key: bool = False
    allow_host: tuple[str, ...] = ()
    limits: Limits = field(default_factory=Limits)


@dataclass(frozen=True)
class Server:
    """A server that is answering."""

    url: str
    service: Service
    http: HttpServer
    warnings: Warned


class ServeResult(Warned):
    """The result of `serve`, once it has stopped."""

    url: str
    stopped: str


def run_serve(options: ServeOptions, observer: Observer) -> ServeResult:
    """Serve until Ctrl-C or SIGTERM, and then finish the requests in flight. A second Ctrl-C does not wait."""
    _share_freed_memory()
    with ExitStack() as stack:
        server = stack.enter_context(serving(options, observer))
        with stop_requests() as is_stopping:
            ready = message(
                "serving", "Serving {model} at {url} (Ctrl-C stops it)", model=server.service.model.name, url=server.url
            )
            observer.note(ready.text)
            while not is_stopping():
                server.http.require_alive()
                time.sleep(POLL_SECONDS)
            stack.close()  # Here, so that a repeated SIGTERM does not cut the last requests short.
    stopped = message("server-stopped", "Stopped, after the requests in flight were answered.")
    if server.http.dropped:
        stopped = message(
            "server-stopped-at-deadline",
            "Stopped, with no answer to {requests} that took over {seconds:g} more seconds.",
            requests=counted(server.http.dropped, "request"),
            seconds=options.limits.shutdown_seconds,
        )
    observer.note(stopped.text)
    return {"url": server.url, "stopped": stopped.text, **server.warnings}


def _share_freed_memory() -> None:
    """glibc keeps what a thread frees for that thread, so pictures that took turns would still add up."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)


@contextmanager
def serving(options: ServeOptions, observer: Observer) -> Iterator[Server]:
    """Serve for the length of the block. The port is taken first, so that a busy one is reported at once."""
    diagnostics = Diagnostics()
    with ExitStack() as stack:
        access = check_access(options, diagnostics)
        if not diagnostics.problems:
            with diagnostics.collecting():
                listener = stack.enter_context(listen(options.host, options.port))
        follower = Follower(options.model, options.index, options.device, observer)
        with diagnostics.collecting():
            follower.find()
        diagnostics.raise_problems()

        service = Service(follower.load(None, diagnostics), options.limits)
        stack.enter_context(follower.following(service))
        url = _url_of(listener)
        http = HttpServer(create_app(service, access), options.limits)
        stack.enter_context(http.running(listener))
        yield Server(url=url, service=service, http=http, warnings=warned(diagnostics.warnings))


def check_access(options: ServeOptions, diagnostics: Diagnostics) -> Access:
    """Who may call the server. Adds the problems of the flags that decide it, and of --port."""
    on_loopback = is_loopback(options.host.lower())
    if not 0 <= options.port <= _MAX_PORT:
        diagnostics.error("port-out-of-range", "--port {port} is not a port.", fix="use 0 to 65535.", port=options.port)
    if options.api_key is not None and not re.fullmatch(r"[!-~]+", options.api_key):
        diagnostics.error(
            "api-key-unusable",
            "The API key is empty, or has characters that an HTTP header cannot carry.",
            fix="use ASCII letters, digits and punctuation, with no spaces.",
        )
    if options.api_key is not None and options.no_api_key:
        diagnostics.error(
            "api-key-and-none",
            "--no-api-key is given, and so is a key, by --api-key or ERNIE_FT_API_KEY.",
            fix="leave out one of them.",
        )
    if not on_loopback and options.api_key is None:
        if options.no_api_key:
            diagnostics.warning(
                "server-open",
                "Anyone who can reach {host} can use the model, and see the index's pictures and paths.",
                host=options.host,
            )
        else:
            diagnostics.error(
                "api-key-required",
                "--host {host} lets other machines call the server, and there is no API key.",
                fix="pass --api-key KEY, or set ERNIE_FT_API_KEY. On a network that you trust, pass --no-api-key.",
                host=options.host,
            )
    for name in options.allow_host:
        if not host_name(name):
            diagnostics.error(
                "allow-host-unusable",
                '--allow-host "{name}" is not a host name.',
                fix="pass the name alone, such as photos.example.com.",
                name=name,
            )
    names = [*map(host_name, options.allow_host)]
    if not on_loopback:
        names.append(options.host.lower())
    return Access(on_loopback, options.api_key, tuple(filter(None, names)))


def _url_of(listener: socket.socket) -> str:
    """An address that opens on this machine, also where the server listens on all of them."""
    host, port, *_ = listener.getsockname()
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    if listener.family == socket.AF_INET6:
        return f"http://[{host}]:{port}"
    return f"http://{host}:{port}"


def listen(host: str, port: int) -> socket.socket:
    """A listening socket. With port 0, the system chooses a free one."""
    try:
        addresses = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM, proto=socket.IPPROTO_TCP)
        # IPv4 first, so that localhost is also 127.0.0.1.
        family, kind, protocol, _, address = min(addresses, key=lambda found: found[0] != socket.AF_INET)
        # asyncio turns off Nagle's algorithm, which can cost 40 ms a request, only where the protocol is named.
        listener = socket.socket(family, kind, protocol)
    except (OSError, UnicodeError) as error:
        raise _cannot_listen(host, port, error) from error
    try:
        if os.name != "nt":  # There it would let two servers share the port.
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind(address)
        listener.listen()
    except OSError as error:
        listener.close()
        raise _cannot_listen(host, port, error) from error
    return listener


def _cannot_listen(host: str, port: int, error: Exception) -> InputError:
    if getattr(error, "errno", None) == errno.EADDRINUSE:
        return input_error(
            "port-in-use",
            "Port {port} of {host} is already in use.",
            fix="stop the program that uses it, or choose another port. With --port 0, a free one is taken.",
            host=host,
            port=port,
        )
    return input_error(
        "cannot-listen",
        "Cannot listen on {host}, port {port}: {cause}.",
        fix="pass an address of this machine as --host, and a port from 1024 to 65535 as --port.",
        host=host,
        port=port,
        cause=getattr(error, "strerror", None) or error,
    )
