"""The job of `report`: write a finished run's page and model card again."""

from __future__ import annotations

from pathlib import Path

from ernie_vil_ft.core.errors import input_error
from ernie_vil_ft.core.messages import some
from ernie_vil_ft.formats.results.training import ReportResult
from ernie_vil_ft.formats.run_folder import MODEL_CARD, REPORT, RESULTS, foreign_entries
from ernie_vil_ft.report.reports import write_report


def run_report(folder: Path) -> ReportResult:
    """Write report.html and the model card into a run's output folder, from the files there."""
    folder = folder.expanduser()
    if (folder / RESULTS).is_file():
        _require_own_pages(folder)
    return write_report(folder)


def _require_own_pages(folder: Path) -> None:
    foreign = [path.name for path in foreign_entries(folder) if path.name in (REPORT, MODEL_CARD)]
    if foreign:
        raise input_error(
            "foreign-report",
            "{folder} holds files that no run wrote, and they would be overwritten: {names}.",
            fix="rename them, or move them away.",
            folder=folder,
            names=some(foreign),
        )
