"""The command `train`."""

from __future__ import annotations

from typing import Any

import click

from ernie_vil_ft.cli.options import flag_for, flags_of, given
from ernie_vil_ft.cli.terminal import Terminal, json_option, run_job
from ernie_vil_ft.core.messages import phrase
from ernie_vil_ft.core.observer import Silence
from ernie_vil_ft.formats.results.training import TrainResult
from ernie_vil_ft.settings.train import ALIASES, INAPPLICABLE, TrainSettings
from ernie_vil_ft.system.ranks import Ranks


class _TrainCommand(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Accept `--report_to a b`, as the Trainer's parser does, by repeating the flag."""
        list_flags = set()
        for param in self.params:
            if param.multiple:
                list_flags.update(param.opts)
        spread: list[str] = []
        open_list = None
        for word in args:
            if word.startswith("-"):
                takes_list = word.replace("_", "-") in list_flags
                open_list = word if takes_list else None
            elif open_list and spread[-1] != open_list:
                spread.append(open_list)
            spread.append(word)
        return super().parse_args(ctx, spread)


@click.command(
    cls=_TrainCommand,
    params=[
        *flags_of(TrainSettings, aliases={name: alias for alias, name in ALIASES.items()}),
        *(flag_for(name, is_switch=isinstance(idle, bool), hidden=True) for name, (_, idle) in INAPPLICABLE.items()),
    ],
    epilog="It also takes the other flags of PaddleNLP's TrainingArguments and of the upstream run_finetune.py.",
)
@json_option
def train(as_json: bool, **settings: Any) -> None:
    """Check everything, fine-tune, and score before and after."""

    speaks = Ranks.from_launcher().is_main

    def job() -> TrainResult:
        from ernie_vil_ft.jobs.train import run_train
        from ernie_vil_ft.report.console.scores import training_summary

        terminal = Terminal() if speaks else Silence()
        result = run_train(given(settings), terminal)
        terminal.note(training_summary(result))
        return result

    run_job(phrase("train"), as_json, job, speaks)
