"""The commands `convert`, `inspect` and `audit`."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from ernie_vil_ft.cli.options import PATH, device_option, flags_of, given, output_option
from ernie_vil_ft.cli.terminal import Terminal, json_option, run_job
from ernie_vil_ft.core.messages import message, phrase
from ernie_vil_ft.formats.results.dataset import AuditResult, DatasetSummary
from ernie_vil_ft.settings.convert import ConvertSettings
from ernie_vil_ft.settings.defaults import DEFAULT_AUDIT, DEFAULT_DATASET, DEFAULT_MODEL


@click.command(params=flags_of(ConvertSettings, bare=["reset", "skip_empty_classes", "dry_run"]))
@click.argument("source")
@click.option("-o", "--output", "--output-dir", default=DEFAULT_DATASET, show_default=True, metavar="DIR")
@json_option
def convert(source: str, output: str, as_json: bool, **settings: Any) -> None:
    """Turn photos and videos into checked Arrow shards.

    SOURCE is a folder of class folders, a folder with annotations, a table such as a CSV file, or a .zip of these.
    """

    def job() -> DatasetSummary:
        from ernie_vil_ft.jobs.convert import run_convert
        from ernie_vil_ft.report.console.dataset import conversion_summary

        terminal = Terminal()
        summary = run_convert(Path(source), Path(output), given(settings), terminal)
        terminal.note(conversion_summary(summary, output))
        return summary

    run_job(phrase("convert"), as_json, job)


@click.command()
@click.argument("folder", default=DEFAULT_DATASET)
@json_option
def inspect(folder: str, as_json: bool) -> None:
    """Verify a dataset and show what it holds.

    FOLDER is ./data/arrow if left out.
    """

    def job() -> DatasetSummary:
        from ernie_vil_ft.jobs.inspect import run_inspect
        from ernie_vil_ft.report.console.dataset import dataset_summary

        terminal = Terminal()
        summary = run_inspect(Path(folder), terminal)
        terminal.note(dataset_summary(summary))
        terminal.note(message("dataset-intact", "Every file of {folder} is whole.", folder=summary["output_dir"]).text)
        return summary

    run_job(phrase("use this dataset"), as_json, job)


@click.command()
@click.option("--data", type=PATH, default=DEFAULT_DATASET, show_default=True, help="A dataset that convert wrote.")
@click.option(
    "--model",
    default=DEFAULT_MODEL,
    show_default=True,
    help="Model folder, export or name. It needs no training.",
)
@output_option(DEFAULT_AUDIT, "The folder for audit.html and audit.csv.")
@click.option("--batch-size", type=click.IntRange(1), help="Images to encode at once.")
@device_option
@json_option
def audit(as_json: bool, **options: Any) -> None:
    """Find likely wrong labels and odd pictures in every split."""

    def job() -> AuditResult:
        from ernie_vil_ft.jobs.audit import AuditOptions, run_audit
        from ernie_vil_ft.report.console.dataset import audit_summary

        terminal = Terminal()
        result = run_audit(AuditOptions(**options), terminal)
        terminal.note(audit_summary(result))
        return result

    run_job(phrase("audit"), as_json, job)
