"""What one request may ask of the server, and the error for one that asks more."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from starlette.exceptions import HTTPException

from ernie_vil_ft.core.errors import Problem, problem


@dataclass(frozen=True)
class Limits:
    """docs/deploy.md lists these."""

    # One request
    body_bytes: int = 64 << 20
    files: int = 64
    pixels: int = 110_000_000
    texts: int = 2048
    labels: int = 512
    text_characters: int = 2000
    top: int = 1000
    # All of them together. `requests` counts those that are being answered and those that wait.
    requests: int = 64
    connections: int = 512
    held_body_bytes: int = 128 << 20
    decoding_bytes: int = 512 << 20
    # Deadlines
    header_seconds: float = 10
    idle_upload_seconds: float = 30
    upload_bytes_a_second: int = 16 << 10
    wait_seconds: float = 60
    unread_seconds: float = 30
    shutdown_seconds: float = 20


class Rejection(HTTPException):
    """Ends a request with a 4xx status and problems. FastAPI lets only an HTTPException out of reading a body."""

    def __init__(self, status: int, problems: Iterable[Problem], headers: dict[str, str] | None = None) -> None:
        super().__init__(status, headers=headers)
        self.problems = tuple(problems)


def require_few_files(count: int, limits: Limits) -> None:
    """Reject a request of too many pictures."""
    if count > limits.files:
        fault = problem(
            "too-many-files",
            "The request has {count:,} files, and the limit is {limit:,}.",
            fix="send them in several requests.",
            count=count,
            limit=limits.files,
        )
        raise Rejection(413, [fault])


def require_few_texts(count: int, limit: int) -> None:
    """Reject too many texts or labels."""
    if count > limit:
        fault = problem(
            "too-many-texts",
            "The request has {count:,} texts, and the limit is {limit:,}.",
            fix="send fewer in one request.",
            count=count,
            limit=limit,
        )
        raise Rejection(413, [fault])


def require_short_texts(texts: Sequence[str], limits: Limits) -> None:
    """Reject a text or a label that is too long."""
    for index, text in enumerate(texts):
        if len(text) > limits.text_characters:
            fault = problem(
                "request-text-too-long",
                "The text at index {index} has {length:,} characters, and the limit is {limit:,}.",
                fix="shorten it: the model reads only its start.",
                index=index,
                length=len(text),
                limit=limits.text_characters,
            )
            raise Rejection(413, [fault])


def require_small_top(top: int, limits: Limits) -> None:
    """Reject a request for too many results."""
    if top > limits.top:
        fault = problem(
            "too-many-results",
            "The request asks for {top:,} results, and the limit is {limit:,}.",
            fix="ask for fewer.",
            top=top,
            limit=limits.top,
        )
        raise Rejection(413, [fault])
