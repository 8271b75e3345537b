"""What `train` prints at its end."""

from __future__ import annotations

from pathlib import Path

from ernie_vil_ft.core.messages import Message, counted, localized, message
from ernie_vil_ft.evaluation.verdict import verdict_text
from ernie_vil_ft.formats.results.training import TrainResult
from ernie_vil_ft.formats.run_folder import REPORT
from ernie_vil_ft.report.console.scores import compared, scores_summary


def training_summary(result: TrainResult) -> str:
    """The scores, the verdict and what was saved; or, where nothing was trained, what there is."""
    if result["steps"]:
        return "\n".join(
            ["", *_score_lines(result), localized(verdict_text(result["verdict"])), *_output_lines(result)]
        )
    if result["before"]:
        return scores_summary(result["before"])
    return str(message("dry-run-passed", "The checks passed. Nothing was trained."))


def _score_lines(result: TrainResult) -> list[str]:
    held_out = result["test"] or result
    if not held_out["before"] or not held_out["after"]:
        return []
    before = message("heading-before-training", "before")
    after = message("heading-after-training", "after")
    return [compared(held_out["before"], held_out["after"], before.text, after.text), ""]


def _output_lines(result: TrainResult) -> list[str]:
    took = message(
        "training-took",
        "{steps} in {seconds:.0f} s.",
        steps=counted(result["steps"], "step"),
        seconds=result["seconds"],
    )
    report = message("training-report-path", "Report: {path}", path=Path(result["output_dir"], REPORT))
    return [f"{took} {_kept(result)}", str(report)]


def _kept(result: TrainResult) -> Message:
    output = result["output_dir"]
    if result["kept"] == "tuned":
        step = result["kept_step"]
        return message("holds-tuned-weights", "{output} holds the weights of step {step:,}.", output=output, step=step)
    if result["kept"] == "fit":
        return message(
            "holds-warm-start",
            "{output} holds the base weights with the fitted pooler: no step did better.",
            output=output,
        )
    return message("holds-base-weights", "{output} holds the base weights.", output=output)
