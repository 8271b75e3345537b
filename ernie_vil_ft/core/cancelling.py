"""Lets a caller stop work that runs on other threads, as a server does when its client has left."""

from __future__ import annotations

import threading
from contextvars import ContextVar, copy_context
from typing import Callable, TypeVar

from typing_extensions import ParamSpec

Params = ParamSpec("Params")
Result = TypeVar("Result")

# Whoever may cancel the work of this context puts an event here, and sets it to cancel.
CANCEL: ContextVar[threading.Event | None] = ContextVar("cancel", default=None)
SECONDS_BETWEEN_CHECKS = 0.1


class Cancelled(Exception):
    """Nobody waits for the result any more."""


def raise_if_cancelled() -> None:
    """Long work calls this between its steps."""
    cancel = CANCEL.get()
    if cancel and cancel.is_set():
        raise Cancelled


def cancellable(work: Callable[Params, Result]) -> Callable[Params, Result]:
    """`work`, to be called on any thread. It is cancelled together with the work of this one."""
    context = copy_context()

    def run(*args: Params.args, **kwargs: Params.kwargs) -> Result:
        context.copy().run(raise_if_cancelled)
        return context.copy().run(work, *args, **kwargs)

    return run
