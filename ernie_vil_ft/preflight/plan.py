"""Everything that a run will do, decided before Paddle loads."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from ernie_vil_ft.core.model_source import ModelSource
from ernie_vil_ft.core.run_record import RunRecord
from ernie_vil_ft.core.text import counted
from ernie_vil_ft.core.train_settings import TrainSettings
from ernie_vil_ft.data.batching import Batching
from ernie_vil_ft.data.split import Split


@dataclass(frozen=True)
class Plan:
    """`settings` has its defaults filled in, but for `learning_rate` and `align`, which wait for the base score."""

    settings: TrainSettings
    tune_reason: str
    model: ModelSource
    train: Split
    valid: Split | None
    batching: Batching
    steps: int
    checkpoint: Path | None
    warnings: tuple[str, ...]

    @property
    def output(self) -> Path:
        return Path(self.settings.output_dir)

    def record(self, **decided: Any) -> RunRecord:
        earlier = self.model.folder.record if self.model.folder else None
        return RunRecord(
            classes=self.train.classes,
            templates=self.train.templates,
            frames=self.train.frames,
            settings={**asdict(self.settings), **decided},
            data_fingerprint=fingerprint(self.train, self.valid),
            from_tiny=self.model.is_tiny or bool(earlier and earlier.from_tiny),
        )

    def outline(self) -> dict[str, Any]:
        """The result of a dry run, which a real one fills in."""
        return {
            "output_dir": str(self.output),
            "device": self.settings.device,
            "tune": self.settings.tune,
            "planned_steps": self.steps,
            "steps": 0,
            "kept_step": None,
            "warnings": list(self.warnings),
            "before": None,
            "after": None,
            "history": [],
        }

    def lines(self) -> dict[str, str]:
        settings, batching = self.settings, self.batching
        kinds = counted(len(self.train.classes), "class") if self.train.classes else None
        lines = {
            "Model": self.model.name + (" (to be downloaded)" if self.model.needs_download else ""),
            "Device": str(settings.device),
            "Training data": f"{_sized(self.train)}, {kinds or counted(len(self.train.captions), 'caption')}",
            "Validation": _sized(self.valid) if self.valid else "none",
        }
        if settings.test_only:
            return {**lines, "Tune": "nothing: the model is only scored"}
        passes = self.steps / batching.updates_per_epoch
        epochs = f"{passes:.3g} epoch{'' if passes == 1 else 's'}"
        accumulated = f", {batching.accumulation} batches an update" if batching.accumulation > 1 else ""
        rate = f"{settings.learning_rate:g}" if settings.learning_rate else "chosen once the base model is scored"
        keeps_best = self.valid is not None and settings.load_best_model_at_end
        return {
            **lines,
            "Tune": f"{settings.tune}: {self.tune_reason}",
            "Batch": f"up to {batching.batch_size} images{accumulated}",
            "Updates": f"{self.steps:,} over {epochs}, {settings.warmup_steps} of them warm-up",
            "Rate": f"{rate}, {settings.lr_scheduler_type} schedule",
            "Keep": f"the best epoch by {settings.metric_for_best_model}" if keeps_best else "the last epoch",
            "Output": str(self.output) + (f", going on from {self.checkpoint.name}" if self.checkpoint else ""),
        }


def _sized(split: Split) -> str:
    return f"{split.origin}, {counted(len(split), 'image')}"


def fingerprint(train: Split, valid: Split | None) -> str:
    return train.fingerprint()[:32] + (valid.fingerprint()[:32] if valid else "")
