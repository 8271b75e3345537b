"""The commands `export` and `blend`."""

from __future__ import annotations

from pathlib import Path
from typing import get_args

import click

from ernie_vil_ft.cli.options import PATH, device_option, model_option, output_option
from ernie_vil_ft.cli.terminal import Terminal, json_option, run_job
from ernie_vil_ft.core.messages import phrase
from ernie_vil_ft.core.names import ExportFormat, ExportTowers, Precision
from ernie_vil_ft.formats.results.export import BlendResult, ExportResult


@click.command()
@model_option
@click.option(
    "--format",
    "runtime",
    type=click.Choice(get_args(ExportFormat)),
    help="paddle if left out, or onnx with --precision int8. model is a stock model folder, fit to publish.",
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
    runtime: ExportFormat | None,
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


@click.command()
@model_option
@click.option("--base", metavar="MODEL", help="The model that it was tuned from: as recorded if left out.")
@click.option("--ratio", type=float, multiple=True, help="The tuned share. Left out or repeated: the best is found.")
@click.option("--data", type=PATH, help="Its validation split chooses the ratio: ./data/arrow if left out.")
@click.option("--general", type=PATH, help="A second dataset, whose validation split is only scored.")
@output_option("./blended", "Where the blend goes.")
@device_option
@json_option
def blend(
    model: str,
    base: str | None,
    ratio: tuple[float, ...],
    data: Path | None,
    general: Path | None,
    output: Path,
    device: str | None,
    as_json: bool,
) -> None:
    """Mix the base and the tuned weights, to forget less."""

    def job() -> BlendResult:
        from ernie_vil_ft.inference.model import load_model
        from ernie_vil_ft.jobs.blend import run_blend
        from ernie_vil_ft.report.console.export import blend_summary

        terminal = Terminal()
        tuned = load_model(model, terminal, device=device)
        result = run_blend(tuned, output, base=base, ratios=ratio, data=data, general=general)
        terminal.note(blend_summary(result))
        return result

    run_job(phrase("blend"), as_json, job)
