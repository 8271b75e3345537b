"""The `doctor` command."""

from __future__ import annotations

import click

from ernie_vil_ft.cli.terminal import Terminal, json_option, run_job
from ernie_vil_ft.core.messages import message, phrase
from ernie_vil_ft.core.text import sized
from ernie_vil_ft.formats.results.training import DoctorResult


@click.command()
@json_option
def doctor(as_json: bool) -> None:
    """Show versions and the device, and how to fix a broken install."""

    def job() -> DoctorResult:
        from ernie_vil_ft.jobs.doctor import run_doctor

        terminal = Terminal()
        result = run_doctor(terminal, show=lambda found: terminal.note(_install_summary(found)))
        verdict = message(
            "install-works", "Paddle and PaddleNLP load, and compute on the {device}.", device=result["device"]
        )
        terminal.note(f"\n{verdict}")
        return result

    run_job(phrase("train with this install"), as_json, job)


def _install_summary(result: DoctorResult) -> str:
    """The versions, the hardware and the device, a line each."""
    from ernie_vil_ft.report.console.tables import named_values

    rows: dict[str, object] = dict(result["versions"])
    rows[phrase("cores")] = result["cores"]
    rows[phrase("gpus")] = result["gpus"]
    for number, card in enumerate(result["cards"]):
        rows[f"gpu:{number}"] = message(
            "doctor-card",
            "{name}, compute capability {capability}, {memory}",
            name=card["name"],
            capability=card["compute_capability"],
            memory=sized(card["memory_bytes"]),
        )
    if result["driver_cuda"]:
        rows[phrase("driver's CUDA")] = result["driver_cuda"]
    if result["paddle_cuda"]:
        rows[phrase("Paddle's CUDA")] = result["paddle_cuda"]
    rows[phrase("device")] = result["device"]
    return named_values(rows)
