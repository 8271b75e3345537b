"""The `report` command."""

from __future__ import annotations

from pathlib import Path

import click

from ernie_vil_ft.cli.options import PATH
from ernie_vil_ft.cli.terminal import Terminal, json_option, run_job
from ernie_vil_ft.core.messages import message, phrase
from ernie_vil_ft.formats.results.training import ReportResult
from ernie_vil_ft.settings.defaults import DEFAULT_OUTPUT


@click.command()
@click.argument("folder", type=PATH, required=False)
@click.option("--model", "--output-dir", "model", type=PATH, help="Another way to name FOLDER.")
@json_option
def report(folder: Path | None, model: Path | None, as_json: bool) -> None:
    """Write a run's report.html and model card again.

    FOLDER is the run's output folder: ./output if left out.
    """

    def job() -> ReportResult:
        from ernie_vil_ft.jobs.report import run_report

        result = run_report(folder or model or Path(DEFAULT_OUTPUT))
        wrote = message(
            "report-written", "Wrote {report} and {card}.", report=result["report"], card=result["model_card"]
        )
        Terminal().note(wrote.text)
        return result

    run_job(phrase("write the report"), as_json, job)
