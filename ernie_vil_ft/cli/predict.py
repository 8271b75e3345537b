from __future__ import annotations

from typing import Any

import click

from ernie_vil_ft.cli.model_options import device_option, model_option
from ernie_vil_ft.cli.terminal import Terminal, json_option, run_job


@click.command()
@click.argument("paths", nargs=-1, required=True)
@model_option
@click.option("--labels", help="Classes to choose among, with commas: the trained ones if left out.")
@click.option("--top", default=5, show_default=True, help="Classes to show for each image.")
@device_option
@json_option
def predict(
    paths: tuple[str, ...], model: str, labels: str | None, top: int, device: str | None, as_json: bool
) -> None:
    """Name the best classes for images, videos, or folders of them."""

    def job() -> dict[str, Any]:
        from ernie_vil_ft.inference.model import Model
        from ernie_vil_ft.report.console import predictions_summary

        terminal = Terminal()
        result = Model(model, device, terminal).predict(paths, labels, top)
        terminal.note(predictions_summary(result))
        return result

    run_job("predict", as_json, job)
