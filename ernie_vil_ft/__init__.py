"""Fine-tune ERNIE-ViL 2.0 on your own photos.

The names in `__all__` are the public API. Each function passes through the same checks as its command, returns
what the command prints with --json, and raises InputError with every problem it finds.
"""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from typing_extensions import Unpack

from ernie_vil_ft.api.notebook import caller_observer
from ernie_vil_ft.core.errors import InputError
from ernie_vil_ft.core.messages import plain
from ernie_vil_ft.core.names import Precision
from ernie_vil_ft.core.paths import PathLike, Tabular, optional_path, path_of
from ernie_vil_ft.formats.results.dataset import AuditResult, DatasetSummary
from ernie_vil_ft.formats.results.export import BlendResult
from ernie_vil_ft.formats.results.training import TrainResult
from ernie_vil_ft.settings.defaults import DEFAULT_AUDIT, DEFAULT_DATASET, DEFAULT_INDEX, DEFAULT_MODEL, DEFAULT_OUTPUT
from ernie_vil_ft.settings.keywords import ConvertKeywords, TrainKeywords

if TYPE_CHECKING:
    from ernie_vil_ft.api.model import Index, Model

__version__ = "0.1.0"
__all__ = ["Index", "InputError", "Model", "audit", "blend", "convert", "inspect", "load", "open_index", "train"]

# The imports in these functions are late so that `ernie-ft --help` does not wait for Arrow and Pillow.


def convert(
    source: PathLike | Tabular, output: PathLike = DEFAULT_DATASET, **settings: Unpack[ConvertKeywords]
) -> DatasetSummary:
    """Turn class folders or annotations into a dataset. `settings` are the flags of `ernie-ft convert`.

    `source` may be a pandas DataFrame or a `datasets.Dataset`, whose pictures are paths, bytes or PIL images.
    """
    from ernie_vil_ft.jobs.convert import run_convert
    from ernie_vil_ft.tables.in_memory import path_or_tables

    return plain(run_convert(path_or_tables(source), path_of(output), dict(settings), caller_observer()))


def inspect(folder: PathLike = DEFAULT_DATASET) -> DatasetSummary:
    """Verify every file of a dataset, and return what it holds."""
    from ernie_vil_ft.jobs.inspect import run_inspect

    return plain(run_inspect(path_of(folder), caller_observer()))


def audit(
    data: PathLike = DEFAULT_DATASET,
    model: PathLike = DEFAULT_MODEL,
    output: PathLike = DEFAULT_AUDIT,
    *,
    device: str | None = None,
) -> AuditResult:
    """Rank a dataset's likely wrong labels and outliers, and write audit.html and audit.csv into `output`."""
    from ernie_vil_ft.jobs.audit import AuditOptions, run_audit

    options = AuditOptions(data=path_of(data), model=os.fspath(model), output=path_of(output), device=device)
    return plain(run_audit(options, caller_observer()))


def train(**settings: Unpack[TrainKeywords]) -> TrainResult:
    """Check, fine-tune and evaluate. `settings` are the flags of `ernie-ft train`, such as model="tiny"."""
    from ernie_vil_ft.jobs.train import run_train

    return plain(run_train(dict(settings), caller_observer()))


def load(model: PathLike = DEFAULT_OUTPUT, device: str | None = None, *, precision: Precision | None = None) -> Model:
    """Open a model folder, an export or a published model.

    `device` is "cpu", "gpu" or "gpu:N". With `precision="int8"`, images are encoded by a quantized tower on the CPU.
    """
    from ernie_vil_ft.api.model import Model
    from ernie_vil_ft.inference.model import load_model

    return Model(load_model(os.fspath(model), caller_observer(), device=device, precision=precision))


def open_index(
    index: PathLike = DEFAULT_INDEX, model: Model | PathLike | None = None, device: str | None = None
) -> Index:
    """Open an index once, to search it many times. `model` is by default the one that made it."""
    from ernie_vil_ft.api.model import Index

    return Index(index, model, device, caller_observer())


def blend(
    model: PathLike = DEFAULT_OUTPUT,
    output: PathLike = "./blended",
    *,
    base: PathLike | None = None,
    ratio: float | Sequence[float] = (),
    data: PathLike | None = None,
    general: PathLike | None = None,
    device: str | None = None,
) -> BlendResult:
    """Mix a tuned model's weights with its base's, so that it forgets less.

    `ratio` is the tuned share. With none or several, the best on the validation split of `data` is kept.
    """
    from ernie_vil_ft.inference.model import load_model
    from ernie_vil_ft.jobs.blend import run_blend

    result = run_blend(
        load_model(os.fspath(model), caller_observer(), device=device),
        path_of(output),
        base=None if base is None else os.fspath(base),
        ratios=ratio if isinstance(ratio, Sequence) else [ratio],
        data=optional_path(data),
        general=optional_path(general),
    )
    return plain(result)


if not TYPE_CHECKING:  # Or type checkers would accept any name.

    def __getattr__(name: str) -> Any:
        if name == "Model":
            from ernie_vil_ft.api.model import Model

            return Model
        if name == "Index":
            from ernie_vil_ft.api.model import Index

            return Index
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
