"""Carries out the warm start: measures the base model, asks the policy, and fits the text pooler."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ernie_vil_ft.core.errors import Diagnostics
from ernie_vil_ft.core.vectors import Vectors
from ernie_vil_ft.data.split import Split
from ernie_vil_ft.evaluation.calibration import (
    Encoded,
    Evidence,
    beats_its_priors,
    fit_head,
    sample_for_statistics,
    tagged_vectors,
)
from ernie_vil_ft.evaluation.scoring import score_split
from ernie_vil_ft.heads.pooler import put_head_into, sparing_other_labels
from ernie_vil_ft.preflight.plan import Plan
from ernie_vil_ft.preflight.settings_checks import check_lowest_rate
from ernie_vil_ft.tasks.tag_fit import fit_tags
from ernie_vil_ft.tasks.tags import tagger_with
from ernie_vil_ft.training.dataloader import TrainingSet
from ernie_vil_ft.training.scorer import GroupEncoder
from ernie_vil_ft.training.validation import Validator
from ernie_vil_ft.training.warm_start.policy import Policy, Situation, chance_adjusted_score, choose_policy, explain
from ernie_vil_ft.training.warm_start.ridge_fit import regress_pooler

_PROBE_SAMPLES = 256
_FIT_SAMPLES = 10_000
# At its own logit scale the discriminant leaves almost no loss, and so nothing for the image tower to learn from.
_SOFTENING = 0.25


@dataclass(frozen=True)
class WarmStartStage:
    """The warm start of one run."""

    plan: Plan
    images: GroupEncoder
    dataset: TrainingSet
    validator: Validator | None

    def run(self) -> Policy:
        """Change the model as the policy says, and return that policy. The validator has had the base model."""
        situation = self._situation()
        policy = choose_policy(situation)
        diagnostics = Diagnostics()
        check_lowest_rate(self.plan.settings, policy.learning_rate, diagnostics)
        diagnostics.raise_problems()
        self.images.observer.note(explain(situation, policy).text)
        if policy.fits:
            self._fit(policy)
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
            has_classes_only=train.has_classes_only and not train.has_tags,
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
        if self.plan.train.has_tags and self.plan.settings.tunes("image"):
            self._offer_frozen_tags()
        if policy.fit == "ridge":
            sample, vectors = self.base_sample
            regress_pooler(encoder, _with_bare_names(sample), vectors, self.plan.settings.seed)
        elif not self._put_in_discriminant():
            return
        if self.validator and self.plan.settings.load_best_model_at_end:
            self.validator.evaluate_warm_start()
        if policy.fit == "discriminant" and self.plan.settings.tunes("image"):
            encoder.set_logit_scale(max(1, _SOFTENING * encoder.logit_scale))

    def _offer_frozen_tags(self) -> None:
        """Make the head that a run with no steps would fit a candidate, since no pooler can hold it."""
        if not self.validator or not self.plan.settings.load_best_model_at_end:
            return
        tags = self.plan.train.classes
        fit = fit_tags(tagged_vectors(tags, self._distinct_sample(), None))
        self.images.encoder.tagger = tagger_with(fit.head, tags)
        self.validator.evaluate_warm_start()
        self.images.encoder.tagger = None

    def _distinct_sample(self) -> Encoded:
        sample, vectors = self.base_sample
        rows = sample_for_statistics(sample, limit=None)
        return Encoded(sample.select(rows), vectors[rows], np.ones(len(rows), bool))

    def _put_in_discriminant(self) -> bool:
        """Write the head that a run with no steps would fit into the pooler, unless the base model is better."""
        encoder = self.images.encoder
        classes = self.plan.train.classes
        sample = self._distinct_sample()
        evidence = Evidence.of(classes, sample, None)
        head = fit_head(encoder, classes, evidence, use_priors=not self.plan.base_classes)
        if not beats_its_priors(head, classes, evidence):
            return False
        head = sparing_other_labels(head, encoder, self.plan.train.templates)
        put_head_into(encoder, classes, head, sample.vectors)
        encoder.class_vectors = {}  # The steps change the text tower, so that must answer.
        return True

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


def _with_bare_names(split: Split) -> Split:
    """Give every other sample of a class the class's name in place of its prompts, since people search by that."""
    names = {known.label: known.name for known in split.classes}
    turns: Counter[str] = Counter()
    samples = []
    for sample in split.samples:
        turns.update(sample.all_labels)
        if sample.label in names and turns[sample.label] % 2 == 0:
            own = [caption for caption in sample.captions if caption not in split.prompts]
            samples.append(sample._replace(captions=tuple(dict.fromkeys([*own, names[sample.label]]))))
        else:
            samples.append(sample)
    return replace(split, samples=samples)
