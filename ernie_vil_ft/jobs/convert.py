"""The job of `convert`."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from ernie_vil_ft.conversion.pipeline import convert_source
from ernie_vil_ft.core.observer import Observer
from ernie_vil_ft.formats.results.dataset import DatasetSummary
from ernie_vil_ft.report.console.dataset import sample_pairs
from ernie_vil_ft.tables.in_memory import PathOrTables


def run_convert(source: PathOrTables, output: Path, settings: dict[str, Any], observer: Observer) -> DatasetSummary:
    """Turn a source into a dataset in `output`, or with `dry_run` only say how it would be read."""
    output = output.expanduser()
    if isinstance(source, Path):
        source = source.expanduser()
    conversion = convert_source(source, output, settings, observer)
    observer.note(sample_pairs(conversion.samples))
    for warning in conversion.manifest.warnings:
        observer.warn(warning)
    summary = conversion.manifest.summary(output)
    if conversion.corrected is not None:
        summary["corrected"] = conversion.corrected
    if conversion.is_dry_run:
        summary["dry_run"] = True
        summary["reading"] = conversion.description.text
        summary["examples"] = conversion.samples
    return summary
