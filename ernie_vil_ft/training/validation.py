"""Scores the model as it trains, and holds on to its best weights."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import paddle

from ernie_vil_ft.core.observer import Observer
from ernie_vil_ft.core.prompts import ClassPrompts
from ernie_vil_ft.core.train_settings import TrainSettings
from ernie_vil_ft.data.batching import Batching, pair_up
from ernie_vil_ft.data.split import Sample, Split
from ernie_vil_ft.inference.evaluate import embed_samples, score_split
from ernie_vil_ft.model.encoder import Encoder, Vectors
from ernie_vil_ft.model.storage import set_weights, weights_named
from ernie_vil_ft.training.loss import contrastive_loss
from ernie_vil_ft.training.progress import Progress, Scores
from ernie_vil_ft.training.team import Team
from ernie_vil_ft.training.tuned_parts import changeable_names

_LOSS_BATCH = 256


def embed_together(encoder: Encoder, samples: Sequence[Sample], title: str, team: Team, observer: Observer) -> Vectors:
    """Each process encodes its share, with no padding or repeats, and all get the whole."""
    share = team.share(len(samples))
    own = embed_samples(encoder, samples[share.start : share.stop], title, observer)
    return own if team.count == 1 else team.gathered(paddle.to_tensor(own), len(samples)).numpy()


@dataclass
class Validator:
    encoder: Encoder
    split: Split
    classes: tuple[ClassPrompts, ...]
    settings: TrainSettings
    team: Team
    observer: Observer
    progress: Progress
    _images: Vectors | None = None

    def score_base(self, may_be_kept: bool) -> None:
        self.progress.before, self.progress.base_metrics = scores, metrics = self._score()
        self.observer.note(f"Base model: {_listed(metrics)}")
        if may_be_kept:
            self._keep_if_best(0, scores, metrics)

    def score_step(self, step: int, epoch: float, training_loss: float | None) -> dict[str, float]:
        scores, metrics = self._score()
        if math.isfinite(metrics["loss"]):
            self.progress.last = scores
            self._keep_if_best(step, scores, metrics)
            self.progress.history.append({"step": step, "epoch": epoch, "training_loss": training_loss, **metrics})
            trained = "" if training_loss is None else f", training loss {training_loss:.3f}"
            self.observer.note(f"Epoch {epoch:.3g}: {_listed(metrics)}{trained}")
        return metrics

    def merits(self) -> dict[int, float]:
        return {entry["step"]: self._merit(entry) for entry in self.progress.history}

    def has_stalled(self) -> bool:
        """From the history alone, so that a resumed run stops where the unbroken one does."""
        best, idle = -math.inf, 0
        for merit in self.merits().values():
            best, idle = (merit, 0) if merit > best + self.settings.early_stopping_threshold else (best, idle + 1)
        return idle >= (self.settings.early_stopping_patience or math.inf)

    def keep_best(self) -> tuple[Scores | None, int]:
        """Put the weights to keep into the model. Returns their scores and step."""
        progress = self.progress
        if progress.best_step is None:
            return progress.last, progress.history[-1]["step"]
        set_weights(self.encoder.network, progress.best_weights)
        return progress.best, progress.best_step

    def _merit(self, metrics: dict[str, float]) -> float:
        name = str(self.settings.metric_for_best_model)
        return -metrics[name] if name == "loss" else metrics[name]

    def _keep_if_best(self, step: int, scores: Scores, metrics: dict[str, float]) -> None:
        merit, progress = self._merit(metrics), self.progress
        if self.settings.load_best_model_at_end and (progress.best_merit is None or merit >= progress.best_merit):
            progress.best, progress.best_step, progress.best_merit = scores, step, merit
            progress.best_weights.clear()  # Or two copies would be in memory at once.
            progress.best_weights = weights_named(self.encoder.network, changeable_names(self.encoder.network))

    def _score(self) -> tuple[Scores, dict[str, float]]:
        if self._images is None or self.settings.tunes("image"):
            self._images = embed_together(self.encoder, self.split.samples, "Scoring", self.team, self.observer)
        scores = score_split(self.encoder, self.split, self._images, self.classes)
        metrics = {
            name: value for name, value in {**scores, "loss": self._loss(self._images)}.items() if name in _METRICS
        }
        return scores, dict(zip(metrics, self.team.leaders(list(metrics.values()))))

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
