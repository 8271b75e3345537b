"""The job of `audit`: rank the likely wrong labels and the outliers, and write the page to review them in."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from ernie_vil_ft.auditing.review import write_review
from ernie_vil_ft.core.errors import Diagnostics
from ernie_vil_ft.core.observer import Observer
from ernie_vil_ft.data.dataset import Dataset, find_dataset
from ernie_vil_ft.data.split import Split
from ernie_vil_ft.data.upstream_arrow import with_known_classes
from ernie_vil_ft.files.drafts import require_writable_folder
from ernie_vil_ft.formats.audit_folder import require_replaceable
from ernie_vil_ft.formats.results.dataset import AuditResult
from ernie_vil_ft.inference.description import describe_model
from ernie_vil_ft.inference.model import LoadedModel
from ernie_vil_ft.inference.opening import EncoderOptions
from ernie_vil_ft.settings.defaults import DEFAULT_AUDIT, DEFAULT_DATASET, DEFAULT_MODEL


@dataclass(frozen=True)
class AuditOptions:
    """The flags of `audit`."""

    data: Path = Path(DEFAULT_DATASET)
    model: str = DEFAULT_MODEL
    output: Path = Path(DEFAULT_AUDIT)
    device: str | None = None
    batch_size: int | None = None


def run_audit(options: AuditOptions, observer: Observer) -> AuditResult:
    """Audit all splits together, and write audit.html and audit.csv. Neither the dataset nor its source changes."""
    output = options.output.expanduser()
    diagnostics = Diagnostics()
    splits: list[Split] = []
    with diagnostics.collecting():
        dataset = find_dataset(options.data.expanduser(), "--data")
        splits = _open_splits(dataset)
    with diagnostics.collecting():
        # As `train` would see the pictures, so that the two share cached vectors too.
        fit = splits[0].fit if splits and splits[0].fit != "auto" else None
        encoding = EncoderOptions(options.device, batch=options.batch_size, fit=fit)
        model = LoadedModel(describe_model(options.model), encoding, observer)
    with diagnostics.collecting():
        require_writable_folder(output, "-o")
        require_replaceable(output)
    diagnostics.raise_problems()
    corrections = dataset.manifest.corrections if dataset.manifest else ()
    return write_review(splits, corrections, model, output, diagnostics)


def _open_splits(dataset: Dataset) -> list[Split]:
    names = dataset.split_names
    if dataset.named_split:
        names = [dataset.named_split]
    splits = [dataset.open(name) for name in names]
    # Upstream's files name no classes, and a small split cannot show that its captions repeat.
    return [with_known_classes(split, splits[0].classes) for split in splits]
