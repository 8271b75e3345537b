"""Hooks into the Trainer's loop."""

from __future__ import annotations

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Callable

from paddlenlp.trainer import TrainerCallback


@dataclass
class Flow(TrainerCallback):
    """Decides when a run ends. `is_stop_asked` and `has_stalled` must answer alike in every process."""

    update_done: Callable[[], None]
    is_stop_asked: Callable[[], bool]
    has_stalled: Callable[[], bool]
    saves_last: bool
    was_interrupted: bool = False

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self.update_done()
        if state.global_step >= state.max_steps:
            # The last weights are always scored, and their loss logged, whatever the intervals.
            control.should_evaluate = True
            control.should_log = args.logging_strategy != "no"
            control.should_save |= self.saves_last
        elif self.is_stop_asked():
            self.was_interrupted = control.should_save = control.should_training_stop = True

    def on_evaluate(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        control.should_training_stop |= self.has_stalled()


@dataclass
class MetricsFile(TrainerCallback):
    """One JSON object a line. `base` holds the base model's metrics, if it was scored."""

    path: Path
    base: dict[str, float]

    def start(self, state: Any) -> None:
        """From the checkpoint's own log, so that updates made again after a resume are not there twice."""
        base = [{"step": 0, **{f"eval_{name}": value for name, value in self.base.items()}}] if self.base else []
        self.path.write_text("".join(map(_line, base + state.log_history)), encoding="utf-8")

    def on_log(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        with self.path.open("a", encoding="utf-8") as file:
            file.write(_line(state.log_history[-1]))


def _line(entry: dict[str, Any]) -> str:
    return json.dumps({"step": entry["step"], **entry}) + "\n"
