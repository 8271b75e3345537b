"""The commands `predict`, `eval` and `serve`."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import click

from ernie_vil_ft.cli.options import (
    PATH,
    device_option,
    flags_of,
    given,
    index_model_option,
    model_option,
    paths_argument,
    precision_option,
)
from ernie_vil_ft.cli.terminal import Terminal, json_option, run_job
from ernie_vil_ft.core.messages import phrase
from ernie_vil_ft.core.names import Precision
from ernie_vil_ft.formats.results.predictions import PredictResult
from ernie_vil_ft.formats.results.scores import EvaluationResult
from ernie_vil_ft.settings.convert import READING_SETTINGS, ConvertSettings
from ernie_vil_ft.settings.defaults import DEFAULT_DATASET


@click.command()
@paths_argument
@model_option
@click.option("--labels", multiple=True, help="Classes to choose among, with commas: the trained ones if left out.")
@click.option("--label", multiple=True, metavar="NAME", help="One class to choose among, commas and all; repeatable.")
@click.option("--top", default=5, show_default=True, help="Classes to show for each image.")
@click.option("--min-precision", type=float, help="Accept only answers that are this often right, such as 0.95.")
@click.option("--sort-into", type=PATH, help="Copy the files into class folders here, with _unsure and _unknown.")
@click.option("--csv", type=PATH, help="Write the results to this CSV file.")
@precision_option
@device_option
@json_option
def predict(
    paths: tuple[Path, ...],
    model: str,
    labels: tuple[str, ...],
    precision: Precision | None,
    device: str | None,
    as_json: bool,
    **flags: Any,
) -> None:
    """Name the best classes for images, videos, or folders of them."""

    def job() -> PredictResult:
        from ernie_vil_ft.inference.model import load_model
        from ernie_vil_ft.jobs.predict import PredictOptions, run_predict
        from ernie_vil_ft.report.console.predictions import predictions_summary

        terminal = Terminal()
        options = PredictOptions(labels=",".join(labels) if labels else None, is_only_use=True, **flags)
        result = run_predict(load_model(model, terminal, device=device, precision=precision), paths, options)
        terminal.note(predictions_summary(result, options.csv))
        return result

    run_job(phrase("predict"), as_json, job)


@click.command("eval", params=[flag for flag in flags_of(ConvertSettings) if flag.name in READING_SETTINGS])
@model_option
@click.option(
    "--data", type=PATH, default=DEFAULT_DATASET, show_default=True, help="A dataset, or whatever convert takes."
)
@click.option("--split", help="train, valid (if left out) or test.")
@click.option("--baseline", "baselines", multiple=True, metavar="MODEL", help="Compare with this model; repeatable.")
@click.option("--gallery", type=PATH, multiple=True, help="For captions: more images to search among; repeatable.")
@click.option("--report", type=PATH, help="Write an HTML report to this file.")
@click.option("--batch-size", type=click.IntRange(1), help="Images or texts to encode at once.")
@click.option("--score-json", type=PATH, help="Write upstream's score file, for text to image.")
@click.option("--score-json-tr", type=PATH, help="The same for image to text.")
@precision_option
@device_option
@json_option
def evaluate(model: str, as_json: bool, **options: Any) -> None:
    """Evaluate a model on one split of a dataset, or on all of a labelled folder or table."""
    reading = given({name: options.pop(name) for name in READING_SETTINGS})

    def job() -> EvaluationResult:
        from ernie_vil_ft.jobs.evaluate import EvaluateOptions, run_evaluate
        from ernie_vil_ft.report.console.scores import evaluation_summary

        terminal = Terminal()
        result = run_evaluate(model, EvaluateOptions(**options, reading=reading), terminal)
        terminal.note(evaluation_summary(result))
        return result

    run_job(phrase("evaluate"), as_json, job)


@click.command()
@index_model_option
@click.option("--index", type=PATH, help="What embed wrote, to search it too.")
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option("--port", default=8000, show_default=True, help="0 takes a free one.")
@click.option("--api-key", envvar="ERNIE_FT_API_KEY", help="The key that requests must carry; or set ERNIE_FT_API_KEY.")
@click.option("--no-api-key", is_flag=True, help="Let other machines call it with no key.")
@click.option("--allow-host", multiple=True, help="A name by which a proxy reaches it. Repeatable.")
@device_option
@json_option
def serve(as_json: bool, **flags: Any) -> None:
    """Serve a model over HTTP, with a page to try it in."""

    def job() -> Mapping[str, Any]:
        from ernie_vil_ft.server.run import ServeOptions, run_serve

        return run_serve(ServeOptions(**flags), Terminal())

    run_job(phrase("serve"), as_json, job)
