"""The entry point. Commands import their work when they run, so --help stays quick."""

from __future__ import annotations

import sys
import warnings

import click

from ernie_vil_ft import __version__
from ernie_vil_ft.cli.audit import audit
from ernie_vil_ft.cli.blend import blend
from ernie_vil_ft.cli.convert import convert
from ernie_vil_ft.cli.doctor import doctor
from ernie_vil_ft.cli.embed import embed
from ernie_vil_ft.cli.evaluate import evaluate
from ernie_vil_ft.cli.export import export
from ernie_vil_ft.cli.inspect import inspect
from ernie_vil_ft.cli.languages import add_language_flag, choose_language
from ernie_vil_ft.cli.predict import predict
from ernie_vil_ft.cli.report import report
from ernie_vil_ft.cli.search import search
from ernie_vil_ft.cli.serve import serve
from ernie_vil_ft.cli.terminal import prepare_streams
from ernie_vil_ft.cli.train import train


@click.group(
    commands=[convert, inspect, audit, train, evaluate, report, predict, embed, search, blend, export, serve, doctor],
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
    commands(prog_name="ernie-ft")
