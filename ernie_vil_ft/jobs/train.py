"""The job of `train`."""

from __future__ import annotations

import time
from dataclasses import replace
from typing import Any

from ernie_vil_ft.core.errors import Diagnostics
from ernie_vil_ft.core.messages import message
from ernie_vil_ft.core.observer import Observer, Silence
from ernie_vil_ft.data.dataset import verify_fully
from ernie_vil_ft.formats.results.common import warned
from ernie_vil_ft.formats.results.training import TrainResult
from ernie_vil_ft.hub.download import download_model, require_reachable
from ernie_vil_ft.jobs.launcher.launch import launch
from ernie_vil_ft.preflight.outcome_checks import outcome_warnings
from ernie_vil_ft.preflight.plan import Plan
from ernie_vil_ft.preflight.plan_lines import plan_lines
from ernie_vil_ft.preflight.planner import make_plan
from ernie_vil_ft.system.ranks import Ranks
from ernie_vil_ft.system.self_test import require_self_test


def run_train(settings: dict[str, Any], observer: Observer) -> TrainResult:
    """Check the settings, and carry out their plan, in this process or in those that it starts."""
    started = time.monotonic()
    ranks = Ranks.from_launcher()
    if not ranks.is_main:
        observer = Silence()
    plan = make_plan(settings)
    plan = replace(plan, warnings=(*plan.warnings, *outcome_warnings(plan)))
    observer.shows_bars = not plan.settings.disable_tqdm
    if plan.ranks.world_size > ranks.world_size and not plan.settings.dry_run:
        return _train_in_processes(settings, plan, observer, started)
    observer.plan(plan_lines(plan))
    for warning in plan.warnings:
        observer.warn(warning)
    if plan.settings.dry_run:
        return {**plan.outline(), "seconds": time.monotonic() - started}
    plan = _get_ready(plan, observer)
    for split in plan.splits:
        verify_fully(split, observer)

    from ernie_vil_ft.training.run import run_plan  # Loads Paddle, so it waits until every check has passed.

    result = run_plan(plan, observer, started)
    if ranks.is_main and not plan.settings.test_only:
        from ernie_vil_ft.report.reports import write_report

        write_report(plan.output)
    return result


def _train_in_processes(settings: dict[str, Any], plan: Plan, observer: Observer, started: float) -> TrainResult:
    # Here, so that the model is downloaded once. Each process then makes the plan again, with its warnings.
    ready = _get_ready(plan, observer)
    own_warnings = warned(ready.warnings[len(plan.warnings) :])
    result = launch(settings, plan.ranks.world_size, plan.settings.device, observer)
    result["warnings"] += own_warnings["warnings"]
    result["warning_details"] += own_warnings["warning_details"]
    result["seconds"] = time.monotonic() - started
    return result


def _get_ready(plan: Plan, observer: Observer) -> Plan:
    """Test the GPU, and then download the model. Returns the plan with the model's folder and any new warnings.

    Call it before --nproc starts its processes, which then find the model on disk.
    """
    if plan.model.needs_download:
        require_reachable(plan.model.name)
    # A launcher's processes, like a run on the CPU, test the device when they have loaded Paddle.
    device = plan.settings.device
    if device != "cpu" and Ranks.from_launcher().world_size == 1:
        observer.note(message("testing-gpu", "Testing that Paddle computes on the GPU.").text)
        require_self_test(device, plan.ranks.local_world_size)
    if not plan.model.needs_download:
        return plan
    diagnostics = Diagnostics()
    model = download_model(plan.model.name, observer, diagnostics)
    diagnostics.report_warnings(observer.warn)
    return replace(plan, model=model, warnings=(*plan.warnings, *diagnostics.warnings))
