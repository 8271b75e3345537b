"""Evaluates the model on the validation split as it trains, and holds on to its best weights."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import cast

import numpy as np
import paddle

from ernie_vil_ft.core.messages import Excerpt, Message, localized, message, phrase, some
from ernie_vil_ft.data.sampler import BatchSampler, positive_mask
from ernie_vil_ft.evaluation.scoring import Evaluation
from ernie_vil_ft.formats.progress_file import Metrics, ValidationState
from ernie_vil_ft.formats.results.scores import Scores
from ernie_vil_ft.formats.results.training import HistoryEntry
from ernie_vil_ft.settings.train import ResolvedSettings
from ernie_vil_ft.tasks.captions import CAPTIONS
from ernie_vil_ft.tasks.registry import METRICS
from ernie_vil_ft.training.loss import contrastive_loss
from ernie_vil_ft.training.scorer import SplitScorer

_LOSS_BATCH = 256
_TITLES = {
    **{key: metric.title for key, metric in METRICS.items()},
    "loss": phrase("validation loss"),
    "training_loss": phrase("training loss"),
}


@dataclass
class Validator:
    """Chooses the weights to keep, among the base model, the warm start and each evaluated step."""

    scorer: SplitScorer
    settings: ResolvedSettings
    state: ValidationState

    def evaluate_base(self, may_be_kept: bool) -> Evaluation:
        """Evaluate the model before anything has changed it."""
        evaluation = self.scorer.evaluate(use_cache=True)
        metrics = self._metrics(evaluation)
        self.state.before = evaluation.scores
        self.state.base_metrics = metrics
        self._note(message("base-model-scores", "Base model: {metrics}", metrics=_listed(metrics)))
        if may_be_kept:
            self._keep_if_best(0, evaluation.scores, metrics)
        return evaluation

    def evaluate_warm_start(self) -> None:
        """Make the model with its pooler fitted a candidate: on little data, tuning the towers may only harm it."""
        evaluation = self.scorer.evaluate(use_cache=True)
        metrics = self._metrics(evaluation)
        self._note(message("warm-start-scores", "After the warm start: {metrics}", metrics=_listed(metrics)))
        if self.state.best_metric is None or self._ranked(metrics) > self.state.best_metric:
            self._keep_if_best(0, evaluation.scores, metrics)
            self.state.fit_beat_base = True

    def evaluate_step(self, step: int, epoch: float, training_loss: float | None, may_be_kept: bool) -> Metrics:
        """Evaluate the weights of a step. If their loss is not finite, they leave no trace."""
        evaluation = self.scorer.evaluate(use_cache=False)
        metrics = self._metrics(evaluation)
        if not math.isfinite(metrics["loss"]):
            return metrics
        self.state.last = evaluation.scores
        if may_be_kept:
            self._keep_if_best(step, evaluation.scores, metrics)
        entry = {"step": step, "epoch": epoch, "training_loss": training_loss, **metrics}
        self.state.history.append(cast(HistoryEntry, entry))
        listed = _listed(metrics if training_loss is None else {**metrics, "training_loss": training_loss})
        self._note(message("epoch-scores", "Epoch {epoch:.3g}: {metrics}", epoch=epoch, metrics=listed))
        return metrics

    def beats_best(self, evaluation: Evaluation) -> bool:
        """Whether this is better than the weights that would be kept."""
        return self.state.best_metric is None or self._ranked(self._metrics(evaluation)) > self.state.best_metric

    def metric_by_step(self) -> dict[int, float]:
        """The deciding metric of each evaluated step, the higher the better."""
        return {entry["step"]: self._ranked(cast(Metrics, entry)) for entry in self.state.history}

    def has_stalled(self) -> bool:
        """Whether to stop early. It reads the history alone, so a resumed run stops where the unbroken one does."""
        if not self.settings.early_stopping_patience:
            return False
        best = -math.inf
        without_gain = 0
        for metric in self.metric_by_step().values():
            if metric > best + self.settings.early_stopping_threshold:
                best = metric
                without_gain = 0
            else:
                without_gain += 1
        return without_gain >= self.settings.early_stopping_patience

    def load_best(self) -> int:
        """Put the weights to keep into the model. Returns their step."""
        if self.state.best_step is None:
            return self.state.history[-1]["step"]
        self.scorer.images.encoder.network.set_weights(self.state.best_weights)
        return self.state.best_step

    def _note(self, note: Message) -> None:
        self.scorer.images.observer.note(note.text)

    def _ranked(self, metrics: Metrics) -> float:
        name = str(self.settings.metric_for_best_model)
        if name == "loss":
            return -metrics[name]
        return metrics[name]

    def _keep_if_best(self, step: int, scores: Scores, metrics: Metrics) -> None:
        state = self.state
        metric = self._ranked(metrics)
        is_best = state.best_metric is None or metric >= state.best_metric
        if not is_best or not self.settings.load_best_model_at_end:
            return
        state.best = scores
        state.best_step = step
        state.best_metric = metric
        state.best_weights.clear()  # Or two copies would be in memory at once.
        state.best_weights = self.scorer.images.encoder.network.changeable_weights()

    def _metrics(self, evaluation: Evaluation) -> Metrics:
        figures = cast(Metrics, {**evaluation.scores, "loss": self._loss(evaluation)})
        names = [name for task in evaluation.outcomes for name in task.selection_metrics]
        names.append("loss")
        values = self.scorer.images.group.broadcast_values([figures[name] for name in names])
        return dict(zip(names, values))

    def _loss(self, evaluation: Evaluation) -> float:
        """The training loss, on fixed batches."""
        scored = [row for row, sample in enumerate(evaluation.split.samples) if sample.captions]
        if not scored:
            return 0.0
        split = evaluation.split.select(scored)
        images = evaluation.images[scored]
        encoder = self.scorer.images.encoder
        head = evaluation.heads.get(CAPTIONS) or CAPTIONS.head(encoder, split, ())
        index_of = {caption: index for index, caption in enumerate(split.captions)}
        sampler = BatchSampler(len(split), min(_LOSS_BATCH, len(split)))
        losses = []
        for index, rows in enumerate(sampler.epoch(0)):
            captions, matches = positive_mask(split, rows.tolist(), sampler.random(0, index))
            loss = contrastive_loss(
                images=paddle.to_tensor(images[rows]),
                texts=paddle.to_tensor(head.vectors[[index_of[caption] for caption in captions]]),
                scale=encoder.logit_scale,
                matches=paddle.to_tensor(matches.astype(np.float32)),
            )
            losses.append(loss.item())
        return float(np.mean(losses))


def _listed(metrics: Metrics) -> Excerpt:
    return some([f"{localized(_TITLES[name])} {value:.3f}" for name, value in metrics.items()], len(metrics))
