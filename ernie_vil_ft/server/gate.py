"""The middleware that turns a request away before its body is parsed, and cancels one whose client has left."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Sequence

from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ernie_vil_ft.core.cancelling import CANCEL, Cancelled
from ernie_vil_ft.core.errors import problem
from ernie_vil_ft.server.access import Access
from ernie_vil_ft.server.bodies import Bodies
from ernie_vil_ft.server.limits import Limits, Rejection
from ernie_vil_ft.server.responses import PAGE_LANGUAGE, PRIVATE_PATHS, error_response

# These tell nothing of the model or the index, and cost nothing.
OPEN_PATHS = ("/", "/health", "/openapi.json")
_OPEN_FOLDER = "/page/"
_CHUNK_BYTES = 256 << 10
_SAFETY_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' blob:; media-src blob:; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    # The same address may serve another model or index tomorrow.
    "Cache-Control": "private, no-cache",
}


class Gate:
    """Checks the caller, the size of the body and the number of requests. It runs on the event loop's one thread."""

    def __init__(self, app: ASGIApp, access: Access, limits: Limits, private_paths: Sequence[str]) -> None:
        self._app = app
        self._access = access
        self._limits = limits
        self._private_paths = private_paths
        self._bodies = Bodies(limits)
        self._requests = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return

        async def send_safely(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_SAFETY_HEADERS)
            await send(message)

        headers = Headers(scope=scope)
        PAGE_LANGUAGE.set(headers.get("ernie-ft-language"))
        PRIVATE_PATHS.set(self._private_paths)
        try:
            self._access.require_own_site(headers)
            if scope["path"] in OPEN_PATHS or scope["path"].startswith(_OPEN_FOLDER):
                await self._app(scope, receive, send_safely)
                return
            self._access.require_key(headers)
            self._require_room()
            self._requests += 1
            try:
                async with self._bodies.received(receive, headers) as body:
                    await self._answer(scope, body, receive, send_safely)
            finally:
                self._requests -= 1
        except Rejection as error:
            await error_response(error.status_code, error.problems, error.headers)(scope, receive, send_safely)
        except Cancelled:
            pass  # The client left during its upload, so there is nobody to answer.

    async def _answer(self, scope: Scope, body: bytearray, receive: Receive, send: Send) -> None:
        cancel = threading.Event()
        CANCEL.set(cancel)
        # After the body, the only message that can come is that the client has left.
        leaving = asyncio.ensure_future(receive())
        leaving.add_done_callback(lambda _: cancel.set())
        has_more = True

        async def receive_again() -> Message:
            nonlocal has_more
            if not has_more:
                return await asyncio.shield(leaving)
            chunk = bytes(body[:_CHUNK_BYTES])
            del body[:_CHUNK_BYTES]
            has_more = bool(body)
            if has_more:
                await asyncio.sleep(0)  # Others get their turn while a long body is parsed.
            return {"type": "http.request", "body": chunk, "more_body": has_more}

        try:
            await self._app(scope, receive_again, send)
        finally:
            leaving.cancel()

    def _require_room(self) -> None:
        if self._requests >= self._limits.requests:
            fault = problem(
                "server-busy",
                "The server is busy: {limit:,} requests are waiting.",
                fix="try again in a moment, with fewer requests at once.",
                limit=self._limits.requests,
            )
            raise Rejection(429, [fault], {"Retry-After": "1"})
