"""Receives requests' bodies: each within its limits and its deadline, and all within a budget of memory."""

from __future__ import annotations

import asyncio
import time
from collections import deque
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

from starlette.datastructures import Headers
from starlette.types import Receive

from ernie_vil_ft.core.cancelling import Cancelled
from ernie_vil_ft.core.errors import problem
from ernie_vil_ft.core.messages import message
from ernie_vil_ft.server.limits import Limits, Rejection

SEND_TEXTS = message(
    "send-texts", "send the texts themselves. With LangChain's OpenAIEmbeddings, pass check_embedding_ctx_length=False."
)
# A body takes from the budget only once it is past this size, so small or dripping ones hold up no other.
_SMALL_BODY_BYTES = 1 << 20
# Under Starlette's own limit of 1,000, whose error is a 400.
_MAX_FORM_PARTS = 900
# Parsed, a value of 3 bytes can take 100.
_MAX_JSON_VALUES = 50_000
_MULTIPART = "multipart/form-data"
_URL_ENCODED = "application/x-www-form-urlencoded"
_SECONDS_BETWEEN_LOOKS = 0.02


class Bodies:
    """It runs on the event loop's one thread."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._held = 0
        self._waiting: deque[object] = deque()

    @asynccontextmanager
    async def received(self, receive: Receive, headers: Headers) -> AsyncIterator[bytearray]:
        """Yield a whole body, which counts as held until the block ends. Raises Rejection or Cancelled."""
        content_type = headers.get("content-type", "").partition(";")[0].strip().lower()
        limit = self._limits.body_bytes
        if content_type == _URL_ENCODED:
            limit = min(limit, _SMALL_BODY_BYTES)  # It can hold no file, and takes much memory to parse.
        length = limit
        if "transfer-encoding" not in headers:
            length = int(headers.get("content-length", 0))
        _require_small(length, limit)

        body = bytearray()
        async with AsyncExitStack() as stack:
            async for chunk in self._chunks(receive):
                _require_small(len(body) + len(chunk), limit)
                if len(body) <= _SMALL_BODY_BYTES < len(body) + len(chunk):
                    await stack.enter_async_context(self._holding(length))
                body += chunk
            _require_few_parts(body, content_type, self._limits)
            yield body

    async def _chunks(self, receive: Receive) -> AsyncIterator[bytes]:
        """Waiting for the client uses up its time, and each byte earns some back."""
        limits = self._limits
        seconds_left = limits.idle_upload_seconds
        while True:
            started = time.monotonic()
            try:
                received = await asyncio.wait_for(receive(), seconds_left)
            except asyncio.TimeoutError:
                fault = problem(
                    "upload-stalled",
                    "The request's body fell {seconds:g} seconds behind a rate of {kib:g} KiB a second.",
                    fix="send it again, whole.",
                    seconds=limits.idle_upload_seconds,
                    kib=limits.upload_bytes_a_second / 1024,
                )
                raise Rejection(408, [fault], {"Connection": "close"}) from None
            if received["type"] == "http.disconnect":
                raise Cancelled
            seconds_left -= time.monotonic() - started
            seconds_left += len(received["body"]) / limits.upload_bytes_a_second
            seconds_left = min(seconds_left, limits.idle_upload_seconds)
            yield received["body"]
            if not received["more_body"]:
                return

    @asynccontextmanager
    async def _holding(self, size: int) -> AsyncIterator[None]:
        """Wait in line for `size` bytes. Meanwhile the rest of the body stays with the client."""
        deadline = time.monotonic() + self._limits.wait_seconds
        ticket = object()
        self._waiting.append(ticket)
        try:
            while self._waiting[0] is not ticket or not self._fits(size):
                if time.monotonic() > deadline:
                    fault = problem(
                        "server-full",
                        "The server is busy: other large requests have filled its memory for {seconds:g} seconds.",
                        fix="try again in a moment, with fewer requests at once.",
                        seconds=self._limits.wait_seconds,
                    )
                    raise Rejection(429, [fault], {"Retry-After": "1"})
                await asyncio.sleep(_SECONDS_BETWEEN_LOOKS)
        finally:
            self._waiting.remove(ticket)
        self._held += size
        try:
            yield
        finally:
            self._held -= size

    def _fits(self, size: int) -> bool:
        return self._held == 0 or self._held + size <= self._limits.held_body_bytes


def json_values(body: bytes | bytearray, limit: int) -> int:
    """The count of a JSON text's commas and opening brackets, which bounds its values. Past `limit`, any higher number.

    It takes little memory, where parsing the text may take 30 times its size.
    """
    marks = _marks_in(body)
    is_utf8 = b"\0" not in body
    if marks <= limit or not is_utf8:
        return marks
    # Each value has at most two strings: itself, and its key.
    max_quotes = 4 * (limit + 1)
    parts = body.replace(b"\\\\", b"").replace(b'\\"', b"").split(b'"', max_quotes + 1)
    if len(parts) > max_quotes + 1:
        return marks
    outside_strings = parts[::2]
    return sum(map(_marks_in, outside_strings))


def _marks_in(text: bytes | bytearray) -> int:
    return text.count(b",") + text.count(b"[") + text.count(b"{")


def _require_small(size: int, limit: int) -> None:
    if size > limit:
        fault = problem(
            "body-too-large",
            "The request's body is over the limit of {mib:g} MiB.",
            fix="send fewer or smaller files in one request.",
            mib=limit / 2**20,
        )
        raise Rejection(413, [fault])


def _require_few_parts(body: bytearray, content_type: str, limits: Limits) -> None:
    if content_type == _MULTIPART:
        _require_few_form_parts(body.lower().count(b"\r\ncontent-disposition:"), limits)
    elif content_type == _URL_ENCODED:
        _require_few_form_parts(body.count(b"&"), limits)
    elif json_values(body, _MAX_JSON_VALUES) > _MAX_JSON_VALUES:
        fault = problem(
            "too-many-json-values",
            "The JSON has over {values:,} values. The limits are {texts:,} texts and {files:,} images, "
            "and token ids are not taken.",
            fix=SEND_TEXTS,
            values=_MAX_JSON_VALUES,
            texts=limits.texts,
            files=limits.files,
        )
        raise Rejection(413, [fault])


def _require_few_form_parts(count: int, limits: Limits) -> None:
    if count > _MAX_FORM_PARTS:
        fault = problem(
            "too-many-form-parts",
            "The form has over {parts:,} parts. The limits are {files:,} files and {texts:,} labels.",
            fix="send them in several requests.",
            parts=_MAX_FORM_PARTS,
            files=limits.files,
            texts=limits.labels,
        )
        raise Rejection(413, [fault])
