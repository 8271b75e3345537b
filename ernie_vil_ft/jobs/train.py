"""The job of `train`."""

from __future__ import annotations

import time
from dataclasses import replace
from typing import Any

from ernie_vil_ft.core.errors import Diagnostics
from ernie_vil_ft.core.messages import message, phrase
from ernie_vil_ft.core.observer import Observer, Silence
from ernie_vil_ft.data.dataset import verify_fully
from ernie_vil_ft.formats.results.common import warned
from ernie_vil_ft.formats.results.training import TrainResult
from ernie_vil_ft.hub.download import download_model, require_reachable
from ernie_vil_ft.jobs.launcher.launch import launch
from ernie_vil_ft.preflight.ladder import by_default, longer_run, within
from ernie_vil_ft.preflight.outcome_checks import outcome_warnings
from ernie_vil_ft.preflight.plan import Plan
from ernie_vil_ft.preflight.plan_lines import plan_lines, time_line
from ernie_vil_ft.preflight.planner import Planner
from ernie_vil_ft.preflight.times import Rates, cpu_rates, estimate_times
from ernie_vil_ft.system.installation import loading_problems, require_paddle
from ernie_vil_ft.system.ranks import Ranks
from ernie_vil_ft.system.self_test import require_self_test

# Timing loads Paddle, which takes some seconds.
_SECONDS_WORTH_TIMING = 30


def run_train(settings: dict[str, Any], observer: Observer) -> TrainResult:
    """Check the settings, and carry out their plan, in this process or in those that it starts."""
    started = time.monotonic()
    ranks = Ranks.from_launcher()
    if not ranks.is_main:
        observer = Silence()
    planner = Planner(settings)
    plan = planner.plan()
    observer.shows_bars = not plan.settings.disable_tqdm
    if plan.model.needs_download and not plan.settings.dry_run:
        require_reachable(plan.model.name)
    limit = plan.settings.time_limit
    # A run that is under way, or one that a launcher has started, can no longer choose. It only keeps the limit.
    may_choose = not plan.checkpoint and not plan.settings.test_only and ranks.world_size == 1
    if limit and may_choose:
        return _train_within_limit(settings, planner, plan, observer, started)
    if may_choose:
        plan = by_default(planner, plan)
    if may_choose and plan.times:
        rates = _rates_for(plan)
        plan = replace(plan, times=estimate_times(plan, rates), longer=longer_run(planner, plan, rates))
    return _carry_out(settings, plan, observer, started)


def _rates_for(plan: Plan) -> Rates:
    """NumPy's rate can be half of Paddle's, so a long run is timed on real batches."""
    assert plan.times
    if plan.times.total(plan.steps) < _SECONDS_WORTH_TIMING or loading_problems():
        return cpu_rates()
    from ernie_vil_ft.training.timing import measure_rates

    return measure_rates(plan)


def _train_within_limit(
    settings: dict[str, Any], planner: Planner, plan: Plan, observer: Observer, started: float
) -> TrainResult:
    require_paddle()
    _test_gpu(plan, observer)
    from ernie_vil_ft.training.run import BelowFloor
    from ernie_vil_ft.training.timing import measure_rates

    rates = measure_rates(plan)

    def chosen(may_enlarge: bool) -> tuple[Plan, Plan | None]:
        best, to_match = within(planner, plan, rates, time.monotonic() - started, may_enlarge)
        longer = longer_run(planner, best, rates) if may_enlarge else None
        return replace(best, longer=longer), to_match

    best, to_match = chosen(may_enlarge=True)
    if plan.model.needs_download and not plan.settings.dry_run:
        # The limit is known to be enough for something, and the download may now use up some of it.
        _get_ready(plan, observer)
        best, to_match = chosen(may_enlarge=True)
    try:
        return _carry_out(settings, best, observer, started, to_match)
    except BelowFloor:
        note = message("more-pixels-did-not-pay", "More pixels scored lower on validation, so the size stays.")
        observer.note(note.text)
    return _carry_out(settings, chosen(may_enlarge=False)[0], observer, started)


def _carry_out(
    settings: dict[str, Any], plan: Plan, observer: Observer, started: float, to_match: Plan | None = None
) -> TrainResult:
    ranks = Ranks.from_launcher()
    plan = replace(plan, warnings=(*plan.warnings, *outcome_warnings(plan)))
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

    # These load Paddle, so they wait until every check has passed.
    from ernie_vil_ft.training.run import run_plan, score_before_steps
    from ernie_vil_ft.training.timing import measure_rates

    if not plan.times and not plan.settings.test_only:
        plan = replace(plan, times=estimate_times(plan, measure_rates(plan)))
        observer.plan({phrase("Time"): time_line(plan).text})
    floor = score_before_steps(to_match) if to_match else None
    result = run_plan(plan, observer, started, floor)
    if ranks.is_main and not plan.settings.test_only:
        from ernie_vil_ft.report.reports import write_report

        write_report(plan.output)
    return result


def _train_in_processes(settings: dict[str, Any], plan: Plan, observer: Observer, started: float) -> TrainResult:
    # Here, so that the model is downloaded once. Each process then makes the plan again, with its warnings.
    ready = _get_ready(plan, observer)
    own_warnings = warned(ready.warnings[len(plan.warnings) :])
    settings = {**settings, **plan.choice}
    if plan.settings.time_limit:
        settings["time_limit"] = f"{max(1, plan.settings.time_limit - (time.monotonic() - started))}s"
    result = launch(settings, plan.ranks.world_size, plan.settings.device, observer)
    result["warnings"] += own_warnings["warnings"]
    result["warning_details"] += own_warnings["warning_details"]
    result["plan"].update({"choice": dict(plan.choice), "longer": plan.longer})
    result["seconds"] = time.monotonic() - started
    return result


def _get_ready(plan: Plan, observer: Observer) -> Plan:
    """Test the GPU, and then download the model. Returns the plan with the model's folder and any new warnings.

    Call it before --nproc starts its processes, which then find the model on disk.
    """
    _test_gpu(plan, observer)
    if not plan.model.needs_download:
        return plan
    diagnostics = Diagnostics()
    model = download_model(plan.model.name, observer, diagnostics)
    diagnostics.report_warnings(observer.warn)
    return replace(plan, model=model, warnings=(*plan.warnings, *diagnostics.warnings))


def _test_gpu(plan: Plan, observer: Observer) -> None:
    # A launcher's processes, like a run on the CPU, test the device when they have loaded Paddle.
    device = plan.settings.device
    if device != "cpu" and Ranks.from_launcher().world_size == 1:
        observer.note(message("testing-gpu", "Testing that Paddle computes on the GPU.").text)
        require_self_test(device, plan.ranks.local_world_size)
