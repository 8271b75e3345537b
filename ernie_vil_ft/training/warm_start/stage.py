"""Carries out the warm start: measures the base model, asks the policy, and fits the text pooler."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ernie_vil_ft.core.errors import Diagnostics
from ernie_vil_ft.core.vectors import Vectors
from ernie_vil_ft.data.split import Split
from ernie_vil_ft.evaluation.scoring import score_split
from ernie_vil_ft.preflight.plan import Plan
from ernie_vil_ft.preflight.settings_checks import check_lowest_rate
from ernie_vil_ft.training.dataloader import TrainingSet
from ernie_vil_ft.training.loss import MAX_TRAINING_SCALE
from ernie_vil_ft.training.scorer import GroupEncoder
from ernie_vil_ft.training.validation import Validator
from ernie_vil_ft.training.warm_start.gradient_fit import fit_pooler
from ernie_vil_ft.training.warm_start.policy import Policy, Situation, chance_adjusted_score, choose_policy, explain
from ernie_vil_ft.training.warm_start.ridge_fit import regress_pooler

_PROBE_SAMPLES = 256
_FIT_SAMPLES = 10_000


@dataclass(frozen=True)
class WarmStartStage:
    """The warm start of one run."""

    plan: Plan
    images: GroupEncoder
    dataset: TrainingSet
    validator: Validator | None

    def run(self) -> Policy:
        """Change the model as the policy says, and return that policy. The validator has had the base model."""
        encoder = self.images.encoder
        situation = self._situation()
        policy = choose_policy(situation)
        diagnostics = Diagnostics()
        check_lowest_rate(self.plan.settings, policy.learning_rate, diagnostics)
        diagnostics.raise_problems()
        self.images.observer.note(explain(situation, policy).text)
        if policy.fits:
            self._fit(policy)
            if self.validator and self.plan.settings.load_best_model_at_end:
                self.validator.evaluate_warm_start()
        if policy.halves_scale:
            encoder.set_logit_scale(max(1, min(encoder.logit_scale, MAX_TRAINING_SCALE) / 2))
        return policy

    @cached_property
    def base_sample(self) -> tuple[Split, Vectors]:
        """The training samples that the fit uses, and the base model's vectors of them."""
        return self._training_sample(_FIT_SAMPLES)

    def _situation(self) -> Situation:
        settings = self.plan.settings
        train = self.plan.train
        return Situation(
            base_score=self._base_score(),
            is_random=self.plan.model.is_tiny,
            embed_dim=self.images.encoder.embed_dim,
            is_lora=settings.tune == "lora",
            tunes_images=settings.tunes("image"),
            tunes_text=settings.tunes("text"),
            has_layer_decay=settings.layer_decay != 1,
            has_free_captions=not train.classes and not train.captions_repeat,
            images=len(train),
            align=settings.align,
            learning_rate=settings.learning_rate,
        )

    def _base_score(self) -> float:
        if self.validator and self.validator.state.before:
            return chance_adjusted_score(self.validator.state.before, self.validator.scorer.split)
        probe, vectors = self._training_sample(_PROBE_SAMPLES)
        evaluation = score_split(self.images.encoder, probe, vectors, probe.classes)
        return chance_adjusted_score(evaluation.scores, probe)

    def _fit(self, policy: Policy) -> None:
        encoder = self.images.encoder
        seed = self.plan.settings.seed
        sample, vectors = self.base_sample
        if policy.fit == "ridge":
            regress_pooler(encoder, sample, vectors, seed)
        else:
            fit_pooler(encoder, sample, vectors, policy.strength, seed, self.images.observer)

    def _training_sample(self, limit: int) -> tuple[Split, Vectors]:
        """Up to `limit` training samples, and their vectors."""
        train = self.plan.train
        # Drawn as an epoch is, so that weights and balancing hold for the fit too.
        batches = replace(self.plan.sampler, drop_last=False).epoch(0)
        rows = np.sort(np.concatenate(batches)[:limit])
        sample = replace(train, samples=[train.samples[row] for row in rows])
        distinct_rows, inverse = np.unique(rows, return_inverse=True)
        vectors = self.dataset.cheap_vectors(distinct_rows.tolist())
        if vectors is None:
            vectors = self.images.embed([train.samples[row] for row in distinct_rows])
        return sample, vectors[inverse]
