"""Everything that a run will do, decided before Paddle loads."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Callable

import numpy as np

from ernie_vil_ft.core.messages import Message
from ernie_vil_ft.core.prompts import ClassPrompts
from ernie_vil_ft.data.sampler import BatchSampler, positive_mask
from ernie_vil_ft.data.split import Split
from ernie_vil_ft.encoders.cache import MAX_BYTES
from ernie_vil_ft.formats.results.common import warned
from ernie_vil_ft.formats.results.training import LongerRun, Negatives, PlanSummary, TrainResult
from ernie_vil_ft.formats.run_record import RunRecord
from ernie_vil_ft.hub.names import ModelSource
from ernie_vil_ft.preflight.costs import FLOAT_BYTES, Costs
from ernie_vil_ft.settings.train import ResolvedSettings
from ernie_vil_ft.system.ranks import Ranks

_BATCHES_COUNTED = 4
# 3 KiB each, for the released model.
_MAX_TEXT_STATES = 200_000


@dataclass(frozen=True)
class Times:
    """The seconds that a run is expected to take: before its steps, for each of them, and after them.

    `encoding` is the part of `before` that the training images take.
    """

    before: float
    step: float
    after: float
    encoding: float

    def total(self, steps: int) -> float:
        """The seconds of a run with that many steps."""
        return self.before + steps * self.step + self.after


@dataclass(frozen=True)
class Plan:
    """A run that has passed its checks: its settings, model, data, batches and costs."""

    settings: ResolvedSettings
    tune_reason: Message
    model: ModelSource
    train: Split
    valid: Split | None
    test: Split | None
    sampler: BatchSampler
    steps: int
    checkpoint: Path | None
    ranks: Ranks
    costs: Costs
    warnings: tuple[Message, ...] = ()
    # None until a GPU has been timed.
    times: Times | None = None
    # The settings that the ladder chose, and what it would choose with more time.
    choice: Mapping[str, Any] = field(default_factory=dict)
    longer: LongerRun | None = None

    @property
    def output(self) -> Path:
        """The folder that the run writes."""
        return Path(self.settings.output_dir)

    @property
    def splits(self) -> list[Split]:
        """The splits that the run reads."""
        return [split for split in (self.train, self.valid, self.test) if split]

    @property
    def base_classes(self) -> tuple[ClassPrompts, ...]:
        """The classes that the base model was trained on, if ernie-ft trained it."""
        record = self.model.folder.record if self.model.folder else None
        return record.classes if record else ()

    def with_splits(self, change: Callable[[Split], Split]) -> Plan:
        """This plan with each split changed."""
        valid = change(self.valid) if self.valid else None
        test = change(self.test) if self.test else None
        return replace(self, train=change(self.train), valid=valid, test=test)

    @property
    def micro_batch(self) -> int:
        """The images that a process has in memory at once."""
        return self.settings.per_device_train_batch_size

    @property
    def accumulation(self) -> int:
        """The micro-batches of one process in a step."""
        return math.ceil(self.sampler.batch_size / self.ranks.world_size / self.micro_batch)

    @property
    def seconds(self) -> float | None:
        """How long the run is expected to take, with nothing in the cache."""
        return self.times.total(self.steps) if self.times else None

    @property
    def cached_blocks(self) -> int:
        """The frozen blocks of a partly tuned image tower that run only once on each picture, if the cache has room."""
        settings = self.settings
        is_partly_tuned = settings.tunes("image") and settings.image_blocks is not None
        is_repeatable = settings.augment == "none" and not settings.dropout
        # Several processes may not share a disk, and a GPU would wait for it.
        is_worth_it = settings.device == "cpu" and self.ranks.world_size == 1
        if not is_partly_tuned or not is_repeatable or not is_worth_it:
            return 0
        return self.costs.towers["image"].blocks - max(1, settings.image_blocks or 0)

    @property
    def fits_cache(self) -> bool:
        """Whether the cache has room for what `cached_blocks` make of the training images."""
        tower = self.costs.towers["image"]
        return len(self.train) * self.train.mean_frames * tower.positions * tower.width * FLOAT_BYTES <= MAX_BYTES

    @property
    def keeps_text_states(self) -> bool:
        """Whether each caption goes through the text tower's blocks only once, since they are frozen."""
        settings = self.settings
        is_frozen = not settings.tunes("text") or (settings.text_blocks == 0 and not settings.dropout)
        return is_frozen and sum(len(split.captions) for split in self.splits) <= _MAX_TEXT_STATES

    @property
    def memory(self) -> int:
        """The bytes of memory that a process is expected to need."""
        return self.costs.memory(self.micro_batch)

    @property
    def most_checkpoints(self) -> int:
        """The most checkpoints that are on disk at once."""
        settings = self.settings
        if settings.save_strategy == "no":
            return 0
        if settings.save_steps:
            written = self.steps // settings.save_steps
        else:
            written = math.ceil(self.steps / self.sampler.steps_per_epoch)
        if not settings.save_total_limit:
            return written
        # The best is kept beside the last, and a new one is written before an old one goes.
        return min(written, max(2, settings.save_total_limit) + 1)

    @property
    def disk(self) -> int:
        """The most bytes that the run has on disk at once."""
        return self.costs.disk(self.most_checkpoints, self.settings)

    @cached_property
    def data_fingerprint(self) -> str:
        """A text that changes when any split does."""
        return "".join(split.fingerprint() for split in self.splits)

    @cached_property
    def negatives(self) -> Negatives:
        """How many items of its batch an image or a caption does not match, on average over the first batches."""
        per_image = []
        per_caption = []
        for index, rows in enumerate(self.sampler.epoch(0)[:_BATCHES_COUNTED]):
            _, matches = positive_mask(self.train, rows.tolist(), self.sampler.random(0, index))
            per_image.append((~matches).sum(axis=1))
            per_caption.append((~matches).sum(axis=0))
        return Negatives(
            per_image=float(np.concatenate(per_image).mean()),
            per_caption=float(np.concatenate(per_caption).mean()),
        )

    @property
    def from_tiny(self) -> bool:
        """Whether the base model is `tiny`, or was trained from it."""
        folder = self.model.folder
        return self.model.is_tiny or bool(folder and folder.record and folder.record.from_tiny)

    def record(self) -> RunRecord:
        """What the model folder records of the run."""
        return RunRecord(
            classes=self.train.classes,
            has_tags=self.train.has_tags,
            has_own_captions=self.train.has_own_captions,
            templates=self.train.templates,
            frames=self.train.frames,
            settings=replace(self.settings, time_limit=None),
            data_fingerprint=self.data_fingerprint,
            valid_fingerprint=self.valid.fingerprint() if self.valid else None,
            from_tiny=self.from_tiny,
            processes=self.ranks.world_size,
        )

    def outline(self) -> TrainResult:
        """The result of a run that has done nothing yet, as a dry run reports it."""
        warnings = warned(self.warnings)
        return {
            "output_dir": str(self.output),
            "device": self.settings.device,
            "tune": self.settings.tune,
            "planned_steps": self.steps,
            "plan": PlanSummary(
                samples=len(self.train),
                processes=self.ranks.world_size,
                global_batch_size=self.sampler.batch_size,
                per_device_train_batch_size=self.micro_batch,
                gradient_accumulation_steps=self.accumulation,
                warmup_steps=self.settings.warmup_steps,
                negatives=self.negatives,
                trainable_parameters=self.costs.trainable,
                memory_bytes=self.memory,
                disk_bytes=self.disk,
                seconds=self.seconds,
                choice=dict(self.choice),
                longer=self.longer,
            ),
            "steps": 0,
            "kept_step": None,
            "kept": None,
            "seconds": 0.0,
            "warnings": warnings["warnings"],
            "warning_details": warnings["warning_details"],
            "before": None,
            "after": None,
            "test": None,
            "verdict": None,
            "history": [],
            "speed": None,
        }
