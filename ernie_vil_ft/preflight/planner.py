"""Runs every check of `train`, and returns the plan or raises all the problems at once."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Callable

from ernie_vil_ft.core.errors import Diagnostics, InputError
from ernie_vil_ft.core.text import sized
from ernie_vil_ft.data.concat import pools_of
from ernie_vil_ft.data.sampler import BatchSampler
from ernie_vil_ft.data.split import Split
from ernie_vil_ft.encoders.onnx.runtime import require_quantizer
from ernie_vil_ft.formats.model_folder import open_model_folder
from ernie_vil_ft.formats.run_record import RunRecord
from ernie_vil_ft.hub.names import TINY_NOTICE, ModelSource, find_model
from ernie_vil_ft.preflight.batch_sizes import check_batch_flags, resolve_batch_sizes
from ernie_vil_ft.preflight.costs import estimate_costs, memory_of_a_process, towers_for
from ernie_vil_ft.preflight.data_checks import (
    Splits,
    check_negatives,
    check_without_validation,
    data_root_of,
    open_data,
    resolve_metric,
)
from ernie_vil_ft.preflight.device_checks import check_precision, resolve_device, resolve_ranks
from ernie_vil_ft.preflight.outcome_checks import check_keeps_classes
from ernie_vil_ft.preflight.output_checks import check_base_is_spared, check_disk, check_output
from ernie_vil_ft.preflight.plan import Plan
from ernie_vil_ft.preflight.resuming import check_continues, inherited_settings
from ernie_vil_ft.preflight.schedule import resolve_schedule, resolve_steps
from ernie_vil_ft.preflight.settings_checks import check_flags, check_intervals, check_lowest_rate
from ernie_vil_ft.preflight.times import cpu_rates, estimate_times
from ernie_vil_ft.preflight.tuning import (
    check_image_size,
    check_tuned_parts,
    resolve_text_length,
    resolve_tune,
    with_tuning_defaults,
)
from ernie_vil_ft.settings.defaults import TINY
from ernie_vil_ft.settings.merge import merge
from ernie_vil_ft.settings.recipe import Recipe, read_recipe
from ernie_vil_ft.settings.train import ResolvedSettings, TrainSettings, read_train_settings, with_usual_names
from ernie_vil_ft.system.hardware import available_cores
from ernie_vil_ft.system.installation import require_paddle
from ernie_vil_ft.system.ranks import Ranks

_MOST_DEFAULT_WORKERS = 8


@dataclass(frozen=True)
class _Start:
    """What a run starts from. `model` is None after a problem."""

    model: ModelSource | None
    checkpoint: Path | None
    # How the model or the checkpoint was trained, if we trained it.
    record: RunRecord | None
    # Kept apart, since they are listed after the problems of the data and the settings.
    diagnostics: Diagnostics


class Planner:
    """Plans a run from its flags or keywords, over the recipe that they name. Nothing is written, and Paddle waits."""

    def __init__(self, given: dict[str, Any]) -> None:
        self._about_given = Diagnostics()
        self._flags = with_usual_names(given, self._about_given)
        self._recipe = _read_named_recipe(self._flags, self._about_given)
        self._given = merge(with_usual_names(self._recipe.values, self._about_given), self._flags)
        self.asked = read_train_settings(self._given, Diagnostics())
        self._about_data = Diagnostics()
        self._splits: Splits | None = None

    @property
    def names_length(self) -> bool:
        """Whether the user has said how long to train."""
        return self.asked.is_set("max_steps") or self.asked.is_set("num_train_epochs")

    def plan(self, choice: Mapping[str, Any] | None = None) -> Plan:
        """Raise every problem, or return the plan. The settings of `choice` give way to the user's."""
        named = {name: value for name, value in self._given.items() if (name, value) != ("tune", "auto")}
        settings = merge(dict(choice or {}), named)
        diagnostics = Diagnostics()
        _add(self._about_given, diagnostics)
        try:
            plan = _plan(settings, self._open_data, diagnostics)
        except InputError as error:
            problems = [self._recipe.located(problem, overridden=self._flags) for problem in error.problems]
            raise InputError(problems) from None
        return replace(plan, choice={name: value for name, value in settings.items() if name not in named})

    def _open_data(self, settings: TrainSettings, diagnostics: Diagnostics) -> Splits:
        if self._splits is None:
            self._splits = open_data(settings, self._about_data)
        _add(self._about_data, diagnostics)
        return self._splits


def _add(found: Diagnostics, diagnostics: Diagnostics) -> None:
    diagnostics.problems += found.problems
    diagnostics.add_warnings(found.warnings)


def _read_named_recipe(flags: dict[str, Any], diagnostics: Diagnostics) -> Recipe:
    settings = read_train_settings({"config": flags.get("config"), "encoding": flags.get("encoding")}, diagnostics)
    if not settings.config:
        return Recipe()
    try:
        return read_recipe(settings.config, diagnostics, settings.encoding)
    except InputError as error:
        # Without the recipe, the other checks would be about a run that nobody asked for.
        raise InputError([*diagnostics.problems, *error.problems]) from error


def _plan(
    given: dict[str, Any], open_splits: Callable[[TrainSettings, Diagnostics], Splits], diagnostics: Diagnostics
) -> Plan:
    # What the run starts from. A resumed run takes the settings that it is not given from its checkpoint.
    asked = read_train_settings(given, diagnostics)
    test_only = asked.test_only or not asked.do_train
    start = _find_start(asked, test_only)
    settings = asked
    if start.checkpoint and start.record:
        settings = read_train_settings(merge(inherited_settings(start.record), given), diagnostics)
    is_tiny = settings.model_name_or_path == TINY

    # The data and the machine.
    splits = open_splits(settings, diagnostics)
    device = resolve_device(settings, diagnostics)
    ranks = resolve_ranks(settings, device, diagnostics)
    check_precision(settings, device, ranks, diagnostics)
    tune, tune_reason = resolve_tune(settings, device, is_tiny)
    settings = replace(settings, device=device, tune=tune, test_only=test_only)

    # The settings, before defaults hide which of them were given.
    settings = resolve_steps(settings, splits.train, diagnostics)
    if splits.is_sound and not splits.valid:
        check_without_validation(settings, has_test=bool(splits.test), diagnostics=diagnostics)
    if settings.max_steps == 0 and not test_only:
        splits = splits.for_cross_validation()
    check_flags(settings, diagnostics)
    # Not against a checkpoint's sizes, which may have shrunk to fit the data.
    check_batch_flags(asked, ranks.world_size, diagnostics)
    if settings.learning_rate:
        check_lowest_rate(settings, settings.learning_rate, diagnostics)
    towers = towers_for(start.model, splits.train, settings.image_size)
    if start.model:
        check_tuned_parts(settings, towers, diagnostics)
        check_image_size(settings, towers["image"], splits.train, diagnostics)
    _add(start.diagnostics, diagnostics)
    if not settings.dry_run:
        with diagnostics.collecting():
            require_paddle()
    if settings.precision == "int8":
        with diagnostics.collecting(setting="precision"):
            require_quantizer()
    if is_tiny or (start.record and start.record.from_tiny):
        diagnostics.add_warnings([TINY_NOTICE])

    # The defaults.
    settings = replace(
        with_tuning_defaults(settings, is_tiny),
        data_root=data_root_of(settings),
        dataloader_num_workers=_decoding_threads(settings, ranks),
        max_seq_len=resolve_text_length(settings, towers["text"].positions, diagnostics),
        metric_for_best_model=resolve_metric(settings, splits.valid, diagnostics),
    )
    if not splits.valid:
        settings = replace(settings, evaluation_strategy="no")
    if not splits.train:
        raise InputError(diagnostics.problems)

    # The batches and the schedule, which follow the data and the memory.
    costs = estimate_costs(settings, towers, splits.train)
    memory = memory_of_a_process(device, ranks.local_world_size)
    fitting = partial(costs.largest_micro_batch, memory)
    settings = resolve_batch_sizes(settings, splits.train, ranks.world_size, fitting, diagnostics)
    sampler = _sampler(settings, splits.train)
    settings, steps = resolve_schedule(settings, sampler.steps_per_epoch, is_tiny, diagnostics)
    check_intervals(settings, diagnostics)
    check_negatives(splits.train, sampler, steps, diagnostics)
    if not start.model:
        raise InputError(diagnostics.problems)

    plan = Plan(
        settings=ResolvedSettings.of(settings),
        tune_reason=tune_reason,
        model=start.model,
        train=splits.train,
        valid=splits.valid,
        test=None if test_only else splits.test,
        sampler=sampler,
        steps=steps,
        checkpoint=start.checkpoint,
        ranks=ranks,
        costs=costs,
    )
    if start.checkpoint and start.record and settings.precision == "int8":
        without_test = replace(plan, test=None)
        # Before version 2 of the model, such a run left the test split alone, and so has no base scores for it.
        if without_test.data_fingerprint == start.record.data_fingerprint:
            plan = without_test
    if not test_only:
        _check_plan(plan, start, memory, diagnostics)
    diagnostics.raise_problems()
    times = estimate_times(plan, cpu_rates()) if device == "cpu" else None
    return replace(plan, warnings=tuple(diagnostics.warnings), times=times)


def _find_start(settings: TrainSettings, test_only: bool) -> _Start:
    """Find the checkpoint to go on from, or else the base model."""
    diagnostics = Diagnostics()
    checkpoint = None
    if not test_only:
        with diagnostics.collecting():
            checkpoint = check_output(settings, diagnostics)

    model = None
    if checkpoint:
        with diagnostics.collecting():
            model = ModelSource(str(checkpoint), open_model_folder(checkpoint))
    else:
        with diagnostics.collecting(setting="model_name_or_path"):
            model = find_model(settings.model_name_or_path)
        if model and not test_only:
            check_base_is_spared(settings, model, diagnostics)

    record = None
    if model and model.folder:
        record = model.folder.record
    return _Start(model=model, checkpoint=checkpoint, record=record, diagnostics=diagnostics)


def _decoding_threads(settings: TrainSettings, ranks: Ranks) -> int:
    if settings.dataloader_num_workers is not None:
        return settings.dataloader_num_workers
    cores = max(1, available_cores() // ranks.local_world_size)
    return min(cores, _MOST_DEFAULT_WORKERS)


def _sampler(settings: TrainSettings, train: Split) -> BatchSampler:
    weights = settings.data_weights
    if len(weights) != len(train.parts):
        weights = ()  # There is one dataset, or a problem has been recorded.
    return BatchSampler(
        samples=len(train),
        batch_size=min(settings.global_batch_size or len(train), len(train)),
        drop_last=settings.dataloader_drop_last,
        seed=settings.seed,
        pools=pools_of(train, weights, settings.balance_classes),
    )


def _check_plan(plan: Plan, start: _Start, memory: int, diagnostics: Diagnostics) -> None:
    """Check the whole plan against its checkpoint, the disk and the memory."""
    if not start.checkpoint:
        check_keeps_classes(plan, diagnostics)
    if start.checkpoint and start.record:
        check_continues(plan, start.record, diagnostics)
    if plan.ranks.is_main and not start.diagnostics.problems:
        check_disk(plan, diagnostics)
    if plan.memory > memory:
        diagnostics.warning(
            "memory-may-run-out",
            "A process may need {needed} of memory, and has {available}. "
            "Lower --per_device_train_batch_size and keep --global_batch_size, or use --recompute.",
            needed=sized(plan.memory),
            available=sized(memory),
        )
