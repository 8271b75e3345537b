"""The `blend` command."""

from __future__ import annotations

from pathlib import Path

import click

from ernie_vil_ft.cli.options import PATH, device_option, model_option, output_option
from ernie_vil_ft.cli.terminal import Terminal, json_option, run_job
from ernie_vil_ft.core.messages import phrase
from ernie_vil_ft.formats.results.export import BlendResult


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
