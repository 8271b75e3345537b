"""Chooses a way to train from a short ladder, on which each rung takes longer and scores higher than the last.

docs/results.md has what each rung scored.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from ernie_vil_ft.core.errors import InputError, input_error
from ernie_vil_ft.core.messages import message
from ernie_vil_ft.formats.results.training import LongerRun
from ernie_vil_ft.preflight.plan import Plan
from ernie_vil_ft.preflight.planner import Planner
from ernie_vil_ft.preflight.schedule import asks_for_steps
from ernie_vil_ft.preflight.times import PADDLE_START, Rates, as_time_limit, estimate_times

_LAST_BLOCKS = 4
_PATCH_DROPOUT = 0.5
_ENLARGEMENT = 1.5
# Fewer steps seldom beat the frozen fit.
_FEWEST_STEPS = 30
_FEWEST_EPOCHS_ENLARGED = 2
# Four epochs, or more of a small dataset.
_EPOCHS = (4, 10)
_STEPS_AIMED_AT = 160
# An estimate may be off by this share.
_MARGIN = 0.1


@dataclass(frozen=True)
class _Rung:
    """A plan at its full length, and the fewest steps that are worth making of it."""

    plan: Plan
    fewest_steps: int
    # An enlarged model must first do as well as this plan does before its steps.
    to_match: Plan | None = None

    def seconds(self, rates: Rates, steps: int) -> float:
        seconds = estimate_times(self.plan, rates).total(steps)
        return seconds + (estimate_times(self.to_match, rates).before - PADDLE_START if self.to_match else 0)


def by_default(planner: Planner, plan: Plan) -> Plan:
    """`plan`, or the rung of the last blocks where that is the better use of a CPU and nothing else was asked for.

    For captions there is no fit as good as the discriminant, and steps on the text tower add little.
    """
    asked = planner.asked
    is_open = asked.tune == "auto" and asked.precision == "float32" and not asks_for_steps(asked)
    if not is_open or plan.settings.tune != "text" or plan.train.has_classes_only or not plan.valid or plan.checkpoint:
        return plan
    rung = _last_blocks(planner, plan)
    if not rung or not rung.plan.cached_blocks or not rung.plan.fits_cache:
        return plan
    reason = message("tune-for-captions", "since captions gain most from the last blocks of the image tower")
    return replace(rung.plan, tune_reason=reason)


def within(planner: Planner, plan: Plan, rates: Rates, spent: float, may_enlarge: bool) -> tuple[Plan, Plan | None]:
    """The highest rung that fits --time_limit, of which `spent` seconds are gone, and the plan that it must match.

    Raises InputError if none fits.
    """
    limit = plan.settings.time_limit
    assert limit
    # Paddle has been started by now.
    left = limit - spent + PADDLE_START
    rungs = [rung for rung in _rungs(planner, plan) if may_enlarge or not rung.to_match] or [_Rung(plan, plan.steps)]
    for rung in reversed(rungs):
        allowed = left - _MARGIN * limit / 2
        # The lowest rung gets the benefit of the doubt.
        at_most = left + _MARGIN * limit if rung is rungs[0] else allowed
        if rung.seconds(rates, rung.fewest_steps) > at_most:
            continue
        chosen = rung.plan
        if chosen.steps > rung.fewest_steps and rung.seconds(rates, chosen.steps) > allowed:
            steps = int((allowed - rung.seconds(rates, 0)) / estimate_times(chosen, rates).step)
            chosen = planner.plan({**chosen.choice, "max_steps": max(steps, rung.fewest_steps)})
        reason = message("tune-for-time-limit", "since that is the most that fits --time_limit")
        return replace(chosen, tune_reason=reason, times=estimate_times(chosen, rates)), rung.to_match
    least = spent - PADDLE_START + rungs[0].seconds(rates, rungs[0].fewest_steps)
    raise input_error(
        "time-limit-too-short",
        "--time_limit {limit:g}s is too short: on this machine, the quickest run with these settings takes {least}.",
        fix="use --time_limit {enough}, or fewer photos.",
        settings=["time_limit"],
        limit=limit,
        least=as_time_limit(least),
        enough=as_time_limit(least * (1 + _MARGIN)),
    )


def longer_run(planner: Planner, plan: Plan, rates: Rates) -> LongerRun | None:
    """What a clearly longer --time_limit would try, if anything."""
    seconds = estimate_times(plan, rates).total(plan.steps)
    for rung in _rungs(planner, plan):
        needed = rung.seconds(rates, rung.plan.steps)
        if rung.plan.settings.tunes("image") and needed > (1 + 2 * _MARGIN) * seconds:
            return LongerRun(time_limit=as_time_limit(needed * (1 + _MARGIN)), choice=dict(rung.plan.choice))
    return None


def _rungs(planner: Planner, plan: Plan) -> Iterator[_Rung]:
    """From the lowest up, without those that the user's settings rule out."""
    if plan.model.is_tiny:
        # Random weights have nothing worth freezing.
        whole = _planned(planner, {})
        if whole:
            yield _Rung(whole, whole.steps if planner.names_length else 1)
        return
    frozen = _planned(planner, {"tune": "text", "max_steps": 0}) or _planned(
        planner, {"tune": "text", "text_blocks": 0}
    )
    if frozen and not frozen.settings.tunes("image"):
        yield _Rung(frozen, frozen.steps)
        if not plan.valid and not frozen.valid:
            return  # Nothing could show that tuning did better.
    last_blocks = _last_blocks(planner, plan)
    if not last_blocks:
        return
    yield last_blocks
    # On a CPU, the whole towers take three times as long as the last blocks, and score no higher.
    top = _enlarged(planner, last_blocks.plan) if plan.settings.device == "cpu" else _whole(planner)
    if top:
        yield top


def _last_blocks(planner: Planner, plan: Plan) -> _Rung | None:
    blocks = min(_LAST_BLOCKS, math.ceil(plan.costs.towers["image"].blocks / 2))
    settings = {"tune": "full", "image_blocks": blocks, "text_blocks": 0, "augment": "none"}
    if plan.settings.device == "cpu":
        settings["patch_dropout"] = _PATCH_DROPOUT
    tuned = _planned(planner, settings)
    if not tuned:
        return None
    if planner.names_length:
        return _Rung(tuned, tuned.steps)
    steps_an_epoch = tuned.sampler.steps_per_epoch
    fewest_epochs, most_epochs = _EPOCHS
    steps = steps_an_epoch * min(max(math.ceil(_STEPS_AIMED_AT / steps_an_epoch), fewest_epochs), most_epochs)
    tuned = _planned(planner, {**settings, "max_steps": steps})
    return _Rung(tuned, min(steps, _FEWEST_STEPS)) if tuned else None


def _enlarged(planner: Planner, last_blocks: Plan) -> _Rung | None:
    tower = last_blocks.costs.towers["image"]
    side = round(_ENLARGEMENT * tower.side / tower.patch) * tower.patch
    if planner.asked.image_size or not last_blocks.valid or last_blocks.train.stored_side < side:
        return None
    enlarged = _planned(planner, {**last_blocks.choice, "image_size": side})
    if not enlarged or not enlarged.cached_blocks or not enlarged.fits_cache:
        return None
    fewest_steps = max(_FEWEST_STEPS, _FEWEST_EPOCHS_ENLARGED * enlarged.sampler.steps_per_epoch)
    if planner.names_length:
        fewest_steps = enlarged.steps
    return _Rung(enlarged, min(fewest_steps, enlarged.steps), to_match=replace(last_blocks, test=None))


def _whole(planner: Planner) -> _Rung | None:
    whole = _planned(planner, {"tune": "full"})
    return _Rung(whole, whole.steps) if whole else None


def _planned(planner: Planner, choice: dict[str, Any]) -> Plan | None:
    """The plan, or None where the choice does not go with the user's settings or data. Those have passed alone."""
    try:
        return planner.plan(choice)
    except InputError:
        return None
