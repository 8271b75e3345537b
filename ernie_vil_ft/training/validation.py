"""Scores the model as it trains, and holds on to its best weights."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import paddle

from ernie_vil_ft.core.errors import refusal
from ernie_vil_ft.core.observer import Observer
from ernie_vil_ft.core.prompts import ClassPrompts
from ernie_vil_ft.core.train_settings import TrainSettings
from ernie_vil_ft.data.batching import Batching, pair_up
from ernie_vil_ft.data.split import Split
from ernie_vil_ft.inference.evaluate import embed_samples, score_split
from ernie_vil_ft.model.encoder import Encoder, Vectors
from ernie_vil_ft.model.storage import Weights, set_weights, trainable_weights
from ernie_vil_ft.training.loss import contrastive_loss

Scores = dict[str, Any]
_LOSS_BATCH = 256


@dataclass
class Progress:
    """What a run knows beyond its weights and optimizer. Checkpoints carry it. Step 0 is the base model."""

    before: Scores | None = None
    last: Scores | None = None
    best: Scores | None = None
    best_step: int | None = None
    best_merit: float | None = None
    history: list[dict[str, Any]] = field(default_factory=list)
    best_weights: Weights = field(default_factory=dict, repr=False)


@dataclass
class Validator:
    encoder: Encoder
    split: Split
    classes: tuple[ClassPrompts, ...]
    settings: TrainSettings
    observer: Observer
    progress: Progress = field(default_factory=Progress)
    _images: Vectors | None = None

    def score_base(self, may_be_kept: bool) -> None:
        self.progress.before, metrics = self._score()
        self.observer.note(f"Base model: {_listed(metrics)}")
        if may_be_kept:
            self._keep_if_best(0, self.progress.before, metrics)

    def score_step(self, step: int, epoch: float, training_loss: float | None) -> dict[str, float]:
        progress = self.progress
        if not progress.history or progress.history[-1]["step"] != step:
            progress.last, metrics = self._score()
            self._keep_if_best(step, progress.last, metrics)
            progress.history.append({"step": step, "epoch": epoch, "training_loss": training_loss, **metrics})
            trained = "" if training_loss is None else f", training loss {training_loss:.3f}"
            self.observer.note(f"Epoch {epoch:.3g}: {_listed(metrics)}{trained}")
        return {name: value for name, value in progress.history[-1].items() if name in _METRICS}

    def keep_best(self) -> tuple[Scores | None, int]:
        """Put the weights to keep into the model. Returns their scores and step."""
        progress = self.progress
        if progress.best_step is None:
            return progress.last, progress.history[-1]["step"]
        set_weights(self.encoder.network, progress.best_weights)
        return progress.best, progress.best_step

    def _keep_if_best(self, step: int, scores: Scores, metrics: dict[str, float]) -> None:
        name, progress = str(self.settings.metric_for_best_model), self.progress
        merit = -metrics[name] if name == "loss" else metrics[name]
        if self.settings.load_best_model_at_end and (progress.best_merit is None or merit >= progress.best_merit):
            progress.best, progress.best_step, progress.best_merit = scores, step, merit
            progress.best_weights = trainable_weights(self.encoder.network)

    def _score(self) -> tuple[Scores, dict[str, float]]:
        if self._images is None or self.settings.tune == "full":
            self._images = embed_samples(self.encoder, self.split.samples, "Scoring", self.observer)
        loss = self._loss(self._images)
        if not np.isfinite(loss):
            raise refusal(f"The validation loss became {loss}. Checkpoints so far are kept.", "lower --learning_rate.")
        scores = score_split(self.encoder, self.split, self._images, self.classes)
        return scores, {name: value for name, value in {**scores, "loss": loss}.items() if name in _METRICS}

    def _loss(self, images: Vectors) -> float:
        """The training loss, on fixed batches."""
        batching = Batching(len(self.split), min(_LOSS_BATCH, len(self.split)))
        losses = []
        for place, rows in enumerate(batching.epoch(0)):
            captions, matches = pair_up(self.split, rows.tolist(), batching.random(0, place))
            own, texts, targets = map(
                paddle.to_tensor, (images[rows], self.encoder.embed_texts(captions), matches.astype(np.float32))
            )
            losses.append(contrastive_loss(own, texts, self.encoder.logit_scale, targets).item())
        return float(np.mean(losses))


_METRICS = {"accuracy": "accuracy", "macro_f1": "macro-F1", "mean_recall": "mean recall", "loss": "validation loss"}


def _listed(metrics: dict[str, float]) -> str:
    return ", ".join(f"{_METRICS[name]} {value:.3f}" for name, value in metrics.items())
