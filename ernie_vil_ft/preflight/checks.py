"""Runs every check, and returns the plan or raises all the problems."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Any

from ernie_vil_ft.core.errors import Findings
from ernie_vil_ft.core.installation import require_paddle
from ernie_vil_ft.core.machine import available_cores
from ernie_vil_ft.core.model_folder import open_model_folder
from ernie_vil_ft.core.model_source import TINY, TINY_NOTICE, ModelSource, find_model
from ernie_vil_ft.core.run_record import RunRecord
from ernie_vil_ft.core.train_settings import TrainSettings, read_train_settings
from ernie_vil_ft.preflight.data_checks import open_data
from ernie_vil_ft.preflight.output_checks import check_base_is_spared, check_continues, check_output, inherited_settings
from ernie_vil_ft.preflight.plan import Plan, fingerprint
from ernie_vil_ft.preflight.schedule import check_batch_flags, check_negatives, resolve_batching, resolve_schedule
from ernie_vil_ft.preflight.settings_checks import check_flags, resolve_device, resolve_metric, resolve_text_length

_MOST_DEFAULT_WORKERS = 8
# Giving one of a group replaces all of it: a moved data set must not be looked for in its old place too.
_GIVEN_TOGETHER = (
    {"model", "model_name_or_path"},
    {"data_root", "train_data", "val_data"},
    {"save_strategy", "save_steps"},
)


def make_plan(given: dict[str, Any]) -> Plan:
    findings = Findings()
    settings = read_train_settings(given, findings)
    test_only = settings.test_only or not settings.do_train
    checkpoint = None
    about_model = Findings()
    with about_model.collecting():
        checkpoint = None if test_only else check_output(settings, about_model)
    model = _find_model(settings, checkpoint, about_model)
    record = model.folder.record if model and model.folder else None
    if checkpoint and record:
        settings = _resumed_settings(given, record, findings)
    elif model and not test_only:
        check_base_is_spared(settings, model, about_model)

    train, valid = open_data(settings, findings)
    check_flags(settings, findings)
    check_batch_flags(settings, findings)
    device = resolve_device(settings, findings)
    findings.problems += about_model.problems
    findings.warnings += about_model.warnings
    if not settings.dry_run:
        with findings.collecting():
            require_paddle()

    is_tiny = settings.model_name_or_path == TINY
    if is_tiny or (record and record.from_tiny):
        findings.warn(TINY_NOTICE)
    tune, tune_reason = _resolve_tune(settings.tune, device, is_tiny)
    workers = settings.dataloader_num_workers
    settings = replace(
        settings,
        device=device,
        tune=tune,
        test_only=test_only,
        max_seq_len=resolve_text_length(settings, model, findings),
        metric_for_best_model=resolve_metric(settings, valid, findings),
        dataloader_num_workers=min(available_cores(), _MOST_DEFAULT_WORKERS) if workers is None else workers,
    )
    if train:
        batching = resolve_batching(settings, train, findings)
        settings, steps = resolve_schedule(settings, batching, is_tiny, findings)
        check_negatives(train, batching, steps, findings)
        if checkpoint and record:
            check_continues(checkpoint, record, settings, fingerprint(train, valid), findings)
    findings.raise_problems()
    assert train and model
    return Plan(settings, tune_reason, model, train, valid, batching, steps, checkpoint, tuple(findings.warnings))


def _resumed_settings(given: dict[str, Any], earlier: RunRecord, findings: Findings) -> TrainSettings:
    inherited = inherited_settings(earlier)
    given = {name: value for name, value in given.items() if value is not None}
    for group in _GIVEN_TOGETHER:
        if given.keys() & group:
            inherited = {name: value for name, value in inherited.items() if name not in group}
    return read_train_settings({**inherited, **given}, findings)


def _find_model(settings: TrainSettings, checkpoint: Path | None, findings: Findings) -> ModelSource | None:
    with findings.collecting():
        if checkpoint is None:
            return find_model(settings.model_name_or_path)
        return ModelSource(str(checkpoint), open_model_folder(checkpoint))
    return None


def _resolve_tune(asked: str, device: str, is_tiny: bool) -> tuple[str, str]:
    if asked != "auto":
        return asked, "both towers, as asked" if asked == "full" else "the text tower only, as asked"
    if is_tiny:
        return "full", "both towers, since tiny starts from random weights"
    if device == "cpu":
        return "text", "the text tower only, since on a CPU it is far faster to encode each image once"
    return "full", "both towers, since there is a GPU"
