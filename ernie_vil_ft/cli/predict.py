"""The `predict` command."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from ernie_vil_ft.cli.options import PATH, device_option, model_option, precision_option
from ernie_vil_ft.cli.terminal import Terminal, json_option, run_job
from ernie_vil_ft.core.messages import phrase
from ernie_vil_ft.core.names import Precision
from ernie_vil_ft.formats.results.predictions import PredictResult


@click.command()
@click.argument("paths", nargs=-1, type=PATH, required=True)
@model_option
@click.option("--labels", help="Classes to choose among, with commas: the trained ones if left out.")
@click.option("--label", multiple=True, metavar="NAME", help="One class to choose among, commas and all; repeatable.")
@click.option("--top", default=5, show_default=True, help="Classes to show for each image.")
@click.option("--min-precision", type=float, help="Accept only answers that are this often right, such as 0.95.")
@click.option("--sort-into", type=PATH, help="Copy the files into class folders here, with _unsure and _unknown.")
@click.option("--csv", type=PATH, help="Write the results to this CSV file.")
@precision_option
@device_option
@json_option
def predict(
    paths: tuple[Path, ...], model: str, precision: Precision | None, device: str | None, as_json: bool, **flags: Any
) -> None:
    """Name the best classes for images, videos, or folders of them."""

    def job() -> PredictResult:
        from ernie_vil_ft.inference.model import load_model
        from ernie_vil_ft.jobs.predict import PredictOptions, run_predict
        from ernie_vil_ft.report.console.predictions import predictions_summary

        terminal = Terminal()
        options = PredictOptions(**flags)
        result = run_predict(load_model(model, terminal, device=device, precision=precision), paths, options)
        terminal.note(predictions_summary(result, options.csv))
        return result

    run_job(phrase("predict"), as_json, job)
