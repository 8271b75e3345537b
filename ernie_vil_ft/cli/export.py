"""The `export` command."""

from __future__ import annotations

from pathlib import Path
from typing import get_args

import click

from ernie_vil_ft.cli.options import PATH, model_option, output_option
from ernie_vil_ft.cli.terminal import Terminal, json_option, run_job
from ernie_vil_ft.core.messages import phrase
from ernie_vil_ft.core.names import ExportTowers, Precision, Runtime
from ernie_vil_ft.formats.results.export import ExportResult


@click.command()
@model_option
@click.option(
    "--format",
    "runtime",
    type=click.Choice(get_args(Runtime)),
    help="The runtime: paddle if left out, or onnx with --precision int8.",
)
@click.option(
    "--precision",
    type=click.Choice(get_args(Precision)),
    default="float32",
    show_default=True,
    help="Of the image tower. int8 is faster on a CPU, and is checked on --data.",
)
@click.option("--data", type=PATH, help="Its validation split checks an int8 export: ./data/arrow if left out.")
@click.option(
    "--towers",
    type=click.Choice(get_args(ExportTowers)),
    default="both",
    show_default=True,
    help="A classifier needs only the image tower.",
)
@output_option("./export", "Where the export goes.")
@json_option
def export(
    model: str,
    runtime: Runtime | None,
    precision: Precision,
    data: Path | None,
    towers: ExportTowers,
    output: Path,
    as_json: bool,
) -> None:
    """Write the towers for Paddle Inference or ONNX Runtime, and check them."""

    def job() -> ExportResult:
        from ernie_vil_ft.inference.model import load_model
        from ernie_vil_ft.jobs.export import run_export
        from ernie_vil_ft.report.console.export import export_summary

        terminal = Terminal()
        source = load_model(model, terminal, device="cpu")
        result = run_export(source, output, runtime, precision=precision, towers=towers, data=data)
        terminal.note(export_summary(result))
        return result

    run_job(phrase("export"), as_json, job)
