"""The job of `inspect`: verify every file of a dataset, and say what it holds."""

from __future__ import annotations

from collections import Counter
from pathlib import Path

from ernie_vil_ft.core.errors import Diagnostics
from ernie_vil_ft.core.messages import some
from ernie_vil_ft.core.observer import Observer
from ernie_vil_ft.data.dataset import Dataset, find_dataset, verify_fully
from ernie_vil_ft.data.split import Split
from ernie_vil_ft.formats.manifest import class_summary
from ernie_vil_ft.formats.results.common import warned
from ernie_vil_ft.formats.results.dataset import DatasetSummary, SplitSummary


def run_inspect(folder: Path, observer: Observer) -> DatasetSummary:
    """Verify every split, and return what `convert` reported. Raises InputError with all the damage found."""
    dataset = find_dataset(folder.expanduser(), "FOLDER")
    diagnostics = Diagnostics()
    splits = []
    for name in dataset.split_names:
        if dataset.named_split not in (None, name):
            continue
        with diagnostics.collecting():
            split = dataset.open(name)
            verify_fully(split, observer)
            splits.append(split)
    diagnostics.raise_problems()

    if dataset.manifest:
        summary = dataset.manifest.summary(dataset.folder.path)
        diagnostics.add_warnings(dataset.manifest.warnings)
        _warn_of_unlisted_shards(dataset, diagnostics)
    else:
        summary = _upstream_summary(dataset, splits)
        diagnostics.warning(
            "upstream-files", "These are the upstream converter's files, which do not record what it left out."
        )
    diagnostics.report_warnings(observer.warn)
    return {**summary, **warned(diagnostics.warnings)}


def _warn_of_unlisted_shards(dataset: Dataset, diagnostics: Diagnostics) -> None:
    unlisted = dataset.folder.unlisted_shards()
    if unlisted:
        diagnostics.warning(
            "unlisted-shards",
            "These shards are not in the manifest, and are not used: {shards}.",
            shards=some(unlisted),
        )


def _upstream_summary(dataset: Dataset, splits: list[Split]) -> DatasetSummary:
    summaries = {}
    classes = {}
    for split in splits:
        counts = Counter(sample.label for sample in split.samples if sample.label)
        summaries[split.name] = SplitSummary(samples=len(split), classes=dict(counts))
        for entry in split.classes:
            classes[entry.label] = class_summary(entry)
    return DatasetSummary(
        output_dir=str(dataset.folder.path),
        kind="upstream",
        task="classes" if classes else "captions",
        splits=summaries,
        classes=list(classes.values()),
        skipped=[],
        ignored=0,
        ignored_kinds={},
        warnings=[],
        warning_details=[],
    )
