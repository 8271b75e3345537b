"""The entry point. Commands import their work when they run, so --help stays quick."""

from __future__ import annotations

import sys
import warnings

import click

from ernie_vil_ft import __version__
from ernie_vil_ft.cli.datasets import audit, convert, inspect
from ernie_vil_ft.cli.exporting import blend, export
from ernie_vil_ft.cli.languages import add_language_flag, choose_language
from ernie_vil_ft.cli.predicting import evaluate, predict, serve
from ernie_vil_ft.cli.repeats import GroupWithoutRepeats
from ernie_vil_ft.cli.searching import embed, search
from ernie_vil_ft.cli.terminal import prepare_streams
from ernie_vil_ft.cli.training import doctor, report, train, update


@click.group(
    cls=GroupWithoutRepeats,
    commands=[
        convert,
        inspect,
        audit,
        train,
        update,
        evaluate,
        report,
        predict,
        embed,
        search,
        blend,
        export,
        serve,
        doctor,
    ],
    context_settings={
        "token_normalize_func": lambda word: word.replace("_", "-"),
        "help_option_names": ["-h", "--help"],
        "max_content_width": 120,
    },
)
@click.version_option(__version__)
def commands() -> None:
    """Fine-tune ERNIE-ViL 2.0 on your own photos.

    \b
      ernie-ft convert ./images
      ernie-ft train
      ernie-ft predict photo.jpg

    Every flag works with _ or -.
    """


add_language_flag(commands)


def main() -> None:
    """Run the command that the process was started with."""
    # Pillow's own words about odd files, which we skip or report with a reason of ours.
    warnings.filterwarnings("ignore", module=r"PIL\.")
    prepare_streams()
    choose_language(commands, sys.argv[1:])
    # On Windows, click would expand * and ~ in every word, queries and keys too. Only paths are: see options.py.
    commands(prog_name="ernie-ft", windows_expand_args=False)
