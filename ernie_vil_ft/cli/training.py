"""The commands `train`, `update`, `report` and `doctor`."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from ernie_vil_ft.cli.options import PATH, device_option, flag_for, flags_of, given, model_option, output_option
from ernie_vil_ft.cli.terminal import Terminal, json_option, run_job
from ernie_vil_ft.core.messages import message, phrase
from ernie_vil_ft.core.observer import Silence
from ernie_vil_ft.core.text import sized
from ernie_vil_ft.formats.results.training import DoctorResult, ReportResult, TrainResult, UpdateResult
from ernie_vil_ft.settings.convert import READING_SETTINGS, ConvertSettings
from ernie_vil_ft.settings.defaults import DEFAULT_OUTPUT, DEFAULT_UPDATE
from ernie_vil_ft.settings.train import ALIASES, INAPPLICABLE, TrainSettings
from ernie_vil_ft.system.ranks import Ranks


class _TrainCommand(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Accept `--report_to a b`, as the Trainer's parser does, by repeating the flag."""
        list_flags = set()
        for param in self.params:
            if param.multiple:
                list_flags.update(param.opts)
        spread: list[str] = []
        open_list = None
        for word in args:
            if word.startswith("-"):
                takes_list = word.replace("_", "-") in list_flags
                open_list = word if takes_list else None
            elif open_list and spread[-1] != open_list:
                spread.append(open_list)
            spread.append(word)
        return super().parse_args(ctx, spread)


@click.command(
    cls=_TrainCommand,
    params=[
        *flags_of(TrainSettings, aliases={name: alias for alias, name in ALIASES.items()}),
        *(flag_for(name, is_switch=isinstance(idle, bool), hidden=True) for name, (_, idle) in INAPPLICABLE.items()),
    ],
    epilog="It also takes the other flags of PaddleNLP's TrainingArguments and of the upstream run_finetune.py.",
)
@json_option
def train(as_json: bool, **settings: Any) -> None:
    """Check everything, fine-tune, and score before and after."""

    speaks = Ranks.from_launcher().is_main

    def job() -> TrainResult:
        from ernie_vil_ft.jobs.train import run_train
        from ernie_vil_ft.report.console.scores import training_summary

        terminal = Terminal() if speaks else Silence()
        result = run_train(given(settings), terminal)
        terminal.note(training_summary(result))
        return result

    run_job(phrase("train"), as_json, job, speaks)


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


@click.command(params=[flag for flag in flags_of(ConvertSettings) if flag.name in READING_SETTINGS])
@click.argument("source", type=PATH, required=False)
@model_option
@click.option("--remove", multiple=True, metavar="LABEL", help="Withdraw this class; repeatable.")
@output_option(DEFAULT_UPDATE, "Where the updated model goes.")
@device_option
@json_option
def update(
    source: Path | None,
    model: str,
    remove: tuple[str, ...],
    output: Path,
    device: str | None,
    as_json: bool,
    **reading: Any,
) -> None:
    """Add classes or photos to a model, or withdraw classes, in seconds.

    SOURCE is anything that convert takes. The earlier photos are not needed.
    """

    def job() -> UpdateResult:
        from ernie_vil_ft.inference.model import load_model
        from ernie_vil_ft.jobs.update import run_update
        from ernie_vil_ft.report.console.export import update_summary

        terminal = Terminal()
        result = run_update(load_model(model, terminal, device=device), source, remove, output, given(reading))
        terminal.note(update_summary(result))
        return result

    run_job(phrase("update"), as_json, job)
