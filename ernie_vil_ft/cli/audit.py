"""The `audit` command."""

from __future__ import annotations

from typing import Any

import click

from ernie_vil_ft.cli.options import PATH, device_option, output_option
from ernie_vil_ft.cli.terminal import Terminal, json_option, run_job
from ernie_vil_ft.core.messages import phrase
from ernie_vil_ft.formats.results.dataset import AuditResult
from ernie_vil_ft.settings.defaults import DEFAULT_AUDIT, DEFAULT_DATASET, DEFAULT_MODEL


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
