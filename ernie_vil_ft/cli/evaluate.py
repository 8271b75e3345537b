"""The `eval` command."""

from __future__ import annotations

from typing import Any

import click

from ernie_vil_ft.cli.options import PATH, device_option, flags_of, given, model_option, precision_option
from ernie_vil_ft.cli.terminal import Terminal, json_option, run_job
from ernie_vil_ft.core.messages import phrase
from ernie_vil_ft.formats.results.scores import EvaluationResult
from ernie_vil_ft.settings.convert import READING_SETTINGS, ConvertSettings
from ernie_vil_ft.settings.defaults import DEFAULT_DATASET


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
