"""Refuses a flag that takes one value and was given several. click would keep the last, and say nothing."""

from __future__ import annotations

import copy
from typing import Any

import click

from ernie_vil_ft.cli.terminal import run_job
from ernie_vil_ft.core.errors import Diagnostics, InputError
from ernie_vil_ft.core.messages import phrase, some

# Flags added at the end of an upstream command override its --device gpu, and the --tune full of run_finetune.sh.
_LAST_COUNTS = {"train": ("device", "tune")}


class GroupWithoutRepeats(click.Group):
    """Checks a command's flags before the command parses them."""

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        name, command, words = super().resolve_command(ctx, args)
        if command and not ctx.resilient_parsing:
            _refuse_repeats(command, words, ctx)
        return name, command, words


def _refuse_repeats(command: click.Command, words: list[str], parent: click.Context) -> None:
    given = _all_values(command, words, parent)
    diagnostics = Diagnostics()
    for option in command.params:
        takes_one = isinstance(option, click.Option) and not option.multiple and not option.is_flag
        if not takes_one or option.name in _LAST_COUNTS.get(str(command.name), ()):
            continue
        values = given.get(str(option.name))
        if not isinstance(values, list):
            continue
        # A switch that may take a value, and has none, is on.
        distinct = dict.fromkeys(value if isinstance(value, str) else "true" for value in values)
        if len(distinct) > 1:
            diagnostics.error(
                "flag-repeated",
                "{flag} takes one value, and was given {values}.",
                fix="give it once.",
                flag=option.opts[-1],
                values=some(f'"{value}"' for value in distinct),
            )
    if diagnostics.problems:

        def refuse() -> dict[str, Any]:
            raise InputError(diagnostics.problems)

        run_job(phrase("run this command"), isinstance(given.get("as_json"), list), refuse)


def _all_values(command: click.Command, words: list[str], parent: click.Context) -> dict[str, Any]:
    """Parse as if every flag could be repeated. Other mistakes are left to the command."""
    params = [copy.copy(param) for param in command.params]
    for param in params:
        if isinstance(param, click.Option):
            param.multiple = True
    lenient = click.Command(command.name, params=params, add_help_option=False)
    context = click.Context(lenient, parent=parent, resilient_parsing=True)
    values, _, _ = lenient.make_parser(context).parse_args(list(words))
    return values
