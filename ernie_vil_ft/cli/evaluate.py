from __future__ import annotations

from typing import Any

import click

from ernie_vil_ft.cli.model_options import device_option, model_option
from ernie_vil_ft.cli.terminal import Terminal, json_option, run_job
from ernie_vil_ft.core.convert_settings import DEFAULT_DATA_SET


@click.command("eval")
@model_option
@click.option("--data", default=DEFAULT_DATA_SET, show_default=True, help="The data set's folder.")
@click.option("--split", default="valid", show_default=True, help="train, valid or test.")
@device_option
@json_option
def evaluate(model: str, data: str, split: str, device: str | None, as_json: bool) -> None:
    """Score a model on one split of a data set."""

    def job() -> dict[str, Any]:
        from ernie_vil_ft.core.errors import Findings
        from ernie_vil_ft.inference.model import Model, open_split
        from ernie_vil_ft.report.console import scores_summary

        terminal, findings = Terminal(), Findings()
        with findings.collecting():
            opened = Model(model, device, terminal)
        if findings.problems:
            with findings.collecting():
                open_split(data, split)
            findings.raise_problems()
        scores = opened.evaluate(data, split)
        terminal.note(scores_summary(scores))
        return scores

    run_job("evaluate", as_json, job)
