"""Hooks into the Trainer's loop."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Callable

import paddle
from paddlenlp.trainer import TrainerCallback


@dataclass
class StepHooks(TrainerCallback):
    advance: Callable[[int], object]

    def on_step_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        # Whatever is random in a step then depends on its number alone, resumed or not.
        paddle.seed(args.seed + state.global_step)

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self.advance(1)
        if state.global_step >= state.max_steps:
            # The last weights are always scored, and their loss logged, whatever the intervals.
            control.should_evaluate = True
            control.should_log = args.logging_strategy != "no"
