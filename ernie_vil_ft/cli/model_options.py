"""The flags of commands that use a trained model."""

from __future__ import annotations

from pathlib import Path
from typing import Any, Callable, TypeVar, get_args

import click

from ernie_vil_ft.core.names import Precision
from ernie_vil_ft.settings.defaults import DEFAULT_OUTPUT


class _Path(click.ParamType):  # type: ignore[type-arg,unused-ignore]
    """Unchecked, since our own checks report all faults at once."""

    name = "path"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Path:
        return Path(value).expanduser()


Command = TypeVar("Command", bound=Callable[..., Any])
PATH = _Path()
model_option = click.option("--model", default=DEFAULT_OUTPUT, show_default=True, help="Model folder, export or name.")
index_model_option = click.option(
    "--model", help=f"Model folder, export or name: the index's own, or {DEFAULT_OUTPUT}."
)
precision_option = click.option(
    "--precision",
    type=click.Choice(get_args(Precision)),
    help="int8 encodes images faster on a CPU.",
)
device_option = click.option("--device", help="cpu, gpu or gpu:N: found if left out.")


def output_option(default: str, about: str) -> Callable[[Command], Command]:
    """The -o flag, with its default and its help."""
    return click.option("-o", "--output", type=PATH, default=default, show_default=True, help=about)
