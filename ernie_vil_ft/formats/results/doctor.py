"""The result of `doctor`."""

from __future__ import annotations

from typing_extensions import TypedDict

from ernie_vil_ft.formats.results.common import Warned


class Card(TypedDict):
    """One GPU."""

    name: str
    compute_capability: str
    memory_bytes: int


class DoctorResult(Warned):
    """The result of `doctor`, for an install that works."""

    versions: dict[str, str]
    cores: int
    gpus: int
    cards: list[Card]
    # The newest CUDA that the driver supports, and the one that the installed Paddle is built for.
    driver_cuda: str | None
    paddle_cuda: str | None
    device: str
