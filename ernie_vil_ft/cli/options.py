"""The flags that several commands share, and those that are made from a settings dataclass."""

from __future__ import annotations

import glob
import sys
from collections.abc import Collection, Mapping
from dataclasses import Field, fields
from pathlib import Path
from typing import Any, Callable, TypeVar, get_args

import click

from ernie_vil_ft.core.language import translate
from ernie_vil_ft.core.names import Precision
from ernie_vil_ft.settings.defaults import DEFAULT_OUTPUT
from ernie_vil_ft.settings.readers import Several, boolean

Command = TypeVar("Command", bound=Callable[..., Any])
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


class SettingOption(click.Option):
    """Shows its setting's default in --help but does not apply it, since a recipe may give another value."""

    shown_default: object = None

    def get_help_record(self, ctx: click.Context) -> tuple[str, str] | None:
        record = super().get_help_record(ctx)
        if record is None or self.shown_default is None:
            return record
        spellings, about = record
        default = translate("default: {default}").format(default=self.shown_default)
        return spellings, f"{about}  [{default}]"


def flag_for(name: str, *aliases: str, is_switch: bool = False, **traits: Any) -> SettingOption:
    """The flag of the setting `name`. A switch works bare and with a value, as the Trainer's do: --recompute false."""
    spellings = [*aliases, _spelling(name), name]
    if is_switch:
        return SettingOption(spellings, is_flag=False, flag_value="true", metavar="[BOOL]", **traits)
    return SettingOption(spellings, metavar="VALUE", **traits)


def flags_of(
    settings: type, aliases: Mapping[str, str] | None = None, bare: Collection[str] = ()
) -> list[click.Parameter]:
    """A flag for each field. Values stay text, so that the checks can report all bad ones at once.

    Switches in `bare` never take a value, so that they cannot swallow an argument.
    """
    flags: list[click.Parameter] = []
    for field in fields(settings):
        read = field.metadata["read"]
        about = field.metadata["about"]
        if field.name in bare:
            flags.append(click.Option([_spelling(field.name)], is_flag=True, help=about))
            continue
        other_spellings = []
        if aliases and field.name in aliases:
            other_spellings.append(_spelling(aliases[field.name]))
        flag = flag_for(
            field.name,
            *other_spellings,
            is_switch=read is boolean,
            multiple=isinstance(read, Several),
            help=about,
            hidden=not about,
        )
        flag.shown_default = _shown_default(field)
        flags.append(flag)
    return flags


def given(values: Mapping[str, Any]) -> dict[str, Any]:
    """The flags that the user passed."""
    return {name: value for name, value in values.items() if value is not None and value != ()}


def _spelling(name: str) -> str:
    return "--" + name.replace("_", "-")


def _shown_default(field: Field[Any]) -> object:
    if not field.default or field.metadata["read"] is boolean:
        return None
    if isinstance(field.default, tuple):
        return field.default[0]
    return field.default


class _UncheckedPath(click.ParamType):  # type: ignore[type-arg,unused-ignore]
    """Unchecked, since our own checks report all faults at once."""

    name = "path"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Path:
        return Path(value).expanduser()


PATH = _UncheckedPath()


def _with_wildcards_expanded(ctx: click.Context, param: click.Parameter, paths: tuple[Path, ...]) -> tuple[Path, ...]:
    """Windows shells leave wildcards to the program. No file there can have * or ? in its name, but [ is common."""
    if sys.platform != "win32":
        return paths
    expanded = []
    for path in paths:
        matches = glob.glob(str(path).replace("[", "[[]"), recursive=True)
        expanded += [Path(match) for match in sorted(matches)] or [path]
    return tuple(expanded)


paths_argument = click.argument("paths", nargs=-1, type=PATH, required=True, callback=_with_wildcards_expanded)
optional_paths_argument = click.argument("paths", nargs=-1, type=PATH, callback=_with_wildcards_expanded)


def output_option(default: str, about: str) -> Callable[[Command], Command]:
    """The -o flag, with its default and its help."""
    return click.option("-o", "--output", type=PATH, default=default, show_default=True, help=about)
