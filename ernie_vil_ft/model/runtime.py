"""Loads Paddle and PaddleNLP in the order, and with the settings, that they need."""

from __future__ import annotations

import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr
from typing import Any, TextIO, cast

from ernie_vil_ft.core.errors import InputError, input_error
from ernie_vil_ft.system.cpu_tuning import tune_cpu
from ernie_vil_ft.system.host import root_logger_kept, signal_handlers_kept

# Paddle's device, and its choice of eager or static mode, are global. Whoever computes with it holds this lock.
PADDLE_LOCK = threading.RLock()
_eager_mode: list[object] = []


class _WithoutThreadAdvice:
    """stderr, less Paddle's advice against the threads that we set on purpose.

    Loggers that are made while it stands in for stderr keep it, so it must go on working afterwards.
    """

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self._dropped_last = False

    def write(self, text: str) -> int:
        ends_dropped_line = self._dropped_last and text == "\n"
        self._dropped_last = "OMP_NUM_THREADS" in text
        if self._dropped_last or ends_dropped_line:
            return len(text)
        return self._stream.write(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


def start_paddle() -> None:
    """Import Paddle and PaddleNLP, leaving the host's logging, warning filters and signal handlers as they were."""
    # Paddle 2.6 exports its own zlib symbols. If it loads first, the system's zlib binds to them and crashes.
    import zlib  # noqa: F401

    threads = tune_cpu()
    is_first_user = "paddlenlp" not in sys.modules
    try:
        with warnings.catch_warnings(), root_logger_kept():
            # About ccache and distutils, which only matter to those who compile operators.
            warnings.simplefilter("ignore")
            with signal_handlers_kept(), redirect_stderr(cast(TextIO, _WithoutThreadAdvice(sys.stderr))):
                import paddle
            with signal_handlers_kept():
                from paddlenlp.utils.log import logger
    except (ImportError, AttributeError, OSError) as error:
        raise input_error(
            "paddle-does-not-load",
            "Paddle or PaddleNLP does not load ({kind}: {cause}).",
            fix="run ernie-ft doctor for the command that fixes it.",
            kind=type(error).__name__,
            cause=error,
        ) from error
    # Eager mode is a context that the importing thread holds open. It would close, for all, when that thread ends.
    _eager_mode.append(paddle.base.framework.global_var._functional_dygraph_context_manager)
    if threads:
        paddle.base.core.set_num_threads(threads)
    if is_first_user:
        logger.set_level("WARNING")


def use_device(device: str) -> None:
    """Make `device` Paddle's own. The Trainer ignores its `device` argument."""
    import paddle

    try:
        paddle.set_device(device)
    except ValueError as error:
        raise input_error(
            "device-unusable",
            "Paddle cannot use --device {device}: {cause}",
            fix="use --device cpu, or run ernie-ft doctor.",
            settings=["device"],
            device=device,
            cause=error,
        ) from error


@contextmanager
def computing_on(device: str) -> Iterator[None]:
    """Have Paddle to this thread alone, on `device`. The earlier device is put back afterwards."""
    import paddle

    with PADDLE_LOCK:
        earlier = paddle.get_device()
        if earlier == device:
            yield
            return
        use_device(device)
        try:
            yield
        finally:
            paddle.set_device(earlier)


def is_out_of_memory(error: Exception) -> bool:
    """Inside a Python layer or a recomputed block, Paddle passes a MemoryError on as an OSError or a RuntimeError."""
    if isinstance(error, (OSError, RuntimeError)):
        return "MemoryError" in str(error) or "ResourceExhausted" in str(error)
    return isinstance(error, MemoryError)


def no_memory_left(device: str) -> InputError:
    """The error for a model that does not fit on `device`."""
    return input_error(
        "device-out-of-memory",
        "The memory of the {device} does not hold the model and one input.",
        fix="close other programs that use it, or pass another --device, such as cpu.",
        device=device,
    )


def self_test(device: str) -> None:
    """Multiply and convolve once: a GPU wheel loads its CUDA libraries only when it first needs them."""
    import paddle

    use_device(device)
    ones = paddle.ones([1, 1, 2, 2])
    convolved = paddle.nn.functional.conv2d(paddle.matmul(ones, ones), ones)
    if float(convolved.sum()) != 8:
        raise RuntimeError(f"Paddle computes wrong results on {device}")
