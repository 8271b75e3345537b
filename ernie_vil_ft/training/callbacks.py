"""Hooks into the Trainer's loop."""

from __future__ import annotations

import json
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Callable

from paddlenlp.trainer import TrainerCallback

from ernie_vil_ft.core.messages import message
from ernie_vil_ft.core.observer import Advance, Observer
from ernie_vil_ft.formats.progress_file import Metrics
from ernie_vil_ft.formats.results.training import Speed


@dataclass
class Throughput(TrainerCallback):
    """Times the steps, and their wait for data. Evaluation and saving, which come between them, do not count."""

    images: int = 0
    seconds: float = 0.0
    seconds_waited: float = 0.0
    _step_started: float = 0.0

    def timed(self, batches: Iterator[Any]) -> Iterator[Any]:
        """Pass the batches on. A step starts when its batch is asked for."""
        self._step_started = time.perf_counter()
        for batch in batches:
            self.seconds_waited += time.perf_counter() - self._step_started
            self.images += len(batch["matches"])
            yield batch
            self._step_started = time.perf_counter()

    def on_optimizer_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        """Count the time since the step started."""
        self.seconds += time.perf_counter() - self._step_started

    def speed(self) -> Speed | None:
        """The figures for the result, or None before the first step."""
        if not self.seconds:
            return None
        return Speed(images_per_second=self.images / self.seconds, data_wait_share=self.seconds_waited / self.seconds)

    def __str__(self) -> str:
        return message(
            "training-throughput",
            "{rate:,.1f} images/s, {waiting:.0%} waiting for data",
            rate=self.images / self.seconds,
            waiting=self.seconds_waited / self.seconds,
        ).text


@dataclass
class ProgressBar(TrainerCallback):
    """Shows each step, and the throughput so far."""

    observer: Observer
    advance: Advance
    throughput: Throughput

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        """Advance the bar."""
        self.observer.throughput(str(self.throughput))
        self.advance(1)


@dataclass
class Stopping(TrainerCallback):
    """Decides when a run ends. Its three functions must answer alike in every process."""

    is_stop_asked: Callable[[], bool]
    has_stalled: Callable[[], bool]
    # Whether a step, by its number, must be the last although the schedule goes on.
    is_out_of_time: Callable[[int], bool]
    saves_last_step: bool
    was_interrupted: bool = False
    ran_out_of_time: bool = False

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        """Evaluate and log the last step, whatever the intervals. Before that, save and stop on a signal."""
        self.ran_out_of_time = state.global_step < state.max_steps and self.is_out_of_time(state.global_step)
        if state.global_step >= state.max_steps or self.ran_out_of_time:
            control.should_training_stop = True
            control.should_evaluate = True
            control.should_log = args.logging_strategy != "no"
            control.should_save |= self.saves_last_step
        elif self.is_stop_asked():
            self.was_interrupted = True
            control.should_save = True
            control.should_training_stop = True

    def on_evaluate(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        """Stop early if validation has stalled."""
        control.should_training_stop |= self.has_stalled()


@dataclass
class MetricsFile(TrainerCallback):
    """Writes metrics.jsonl: one JSON object a line."""

    path: Path

    def start(self, base_metrics: Metrics, log_history: list[dict[str, Any]]) -> None:
        """Begin with the checkpoint's own log, so that steps made again after a resume are not there twice."""
        entries = list(log_history)
        if base_metrics:
            entries.insert(0, {"step": 0, **with_eval_prefix(base_metrics)})
        self._write(entries, "w")

    def on_log(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        """Add the newest entry."""
        self._write(state.log_history[-1:], "a")

    def _write(self, entries: list[dict[str, Any]], mode: str) -> None:
        with self.path.open(mode, encoding="utf-8") as file:
            for entry in entries:
                file.write(json.dumps({"step": entry["step"], **entry}) + "\n")


def with_eval_prefix(metrics: Metrics) -> Metrics:
    """The metrics under the names that the Trainer logs them by."""
    return {f"eval_{name}": value for name, value in metrics.items()}
