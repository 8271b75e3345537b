"""The last stage of a run: fits the head in closed form, sees whether it beats the tuned one, and calibrates."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ernie_vil_ft.core.messages import message
from ernie_vil_ft.evaluation.calibration import (
    FRAMES_CROPPED,
    Encoded,
    Evidence,
    beats_its_priors,
    calibrate_as_it_is,
    fit_head,
    held_out_head,
    sample_for_statistics,
    tagged_vectors,
    with_crops,
)
from ernie_vil_ft.evaluation.scoring import Evaluation
from ernie_vil_ft.evaluation.seen import trained_on
from ernie_vil_ft.formats.head_file import Head, TagHead
from ernie_vil_ft.formats.trust_file import SeenImages, Trust
from ernie_vil_ft.heads.pooler import disagreement_warning, put_head_into, sparing_other_labels
from ernie_vil_ft.preflight.plan import Plan
from ernie_vil_ft.tasks.calibration import MIN_IMAGES_TO_CALIBRATE
from ernie_vil_ft.tasks.classes import CLASSES, classifier_of
from ernie_vil_ft.tasks.tag_fit import fit_tags
from ernie_vil_ft.tasks.tags import TAGS, HeldOutTagger, tagger_of, tagger_with
from ernie_vil_ft.training.dataloader import TrainingSet
from ernie_vil_ft.training.scorer import GroupEncoder, SplitScorer


@dataclass(frozen=True)
class Finished:
    """What is stored beside the weights. `stock_agreement` is None unless the discriminant went into the pooler.

    A run with no steps has the base model and its own on the training photos, `cross_validated`.
    """

    trust: Trust
    head: Head | TagHead | None = None
    stock_agreement: float | None = None
    cross_validated: tuple[Evaluation, Evaluation] | None = None

    @property
    def was_fitted(self) -> bool:
        """Whether the model answers with a head that was fitted here."""
        return self.stock_agreement is not None or isinstance(self.head, TagHead)


@dataclass(frozen=True)
class Finishing:
    """The model has its final towers. `may_fit` is whether the text pooler may be set."""

    plan: Plan
    images: GroupEncoder
    dataset: TrainingSet
    validation: SplitScorer | None
    may_fit: bool

    def run(self, seen_before: SeenImages, seen: SeenImages) -> Finished:
        """Put the head and its logit scale into the model. It leaves `validation` with the final weights' vectors."""
        encoder = self.images.encoder
        classes = self.plan.train.classes
        train = self._encode_training_split(seen_before)
        on_validation = self.validation.evaluate(use_cache=True) if self.validation else None
        valid = None
        if self.validation and on_validation:
            valid = Encoded(self.validation.split, on_validation.images, ~self.validation.is_seen)
        if self.plan.train.has_tags:
            return self._fit_tags(train, valid, seen)
        evidence = Evidence.of(classes, train, valid)
        trust = Trust(seen, profile=evidence.profile())
        if len(classes) < 2:
            return Finished(trust)

        as_it_was = classifier_of(encoder, classes)
        head = fit_head(encoder, classes, evidence, use_priors=not self.plan.steps and not self.plan.base_classes)
        agreement = None
        if self._is_fit_better(head, evidence, on_validation):
            head = sparing_other_labels(head, encoder, self.plan.train.templates)
            agreement = put_head_into(encoder, classes, head, train.vectors)
            trust = replace(trust, answers=head.answers)
            if warning := disagreement_warning(agreement):
                self.images.observer.warn(warning)
        else:
            head = replace(head, vectors=as_it_was.vectors)
            if not self.plan.steps and evidence.is_honest:
                trust = replace(trust, answers=calibrate_as_it_is(encoder, classes, evidence.held_out.images))
            elif valid:
                trust = replace(trust, answers=calibrate_as_it_is(encoder, classes, valid.labelled(classes)))
        if trust.answers is None:
            self._note_uncalibrated()
        is_from_memory = not evidence.is_honest and not train.is_unseen.all()
        if self.plan.steps or is_from_memory or not len(evidence.crossed):
            return Finished(trust, head, agreement)

        tested = replace(train.split.select(evidence.crossed.rows), name="valid")
        vectors = evidence.crossed.images.vectors
        before = Evaluation.of(tested, vectors, {CLASSES: as_it_was})
        if agreement is None:
            after = Evaluation.of(tested, vectors, {CLASSES: classifier_of(encoder, classes)})
        else:
            fitted, cosines = held_out_head(classes, evidence.crossed, head.mixture)
            after = Evaluation.of(tested, cosines, {CLASSES: fitted})
        return Finished(trust, head, agreement, (before, after))

    def _fit_tags(self, train: Encoded, valid: Encoded | None, seen: SeenImages) -> Finished:
        encoder = self.images.encoder
        tags = self.plan.train.classes
        images = tagged_vectors(tags, train, valid)
        is_honest = images.tests.sum() >= MIN_IMAGES_TO_CALIBRATE
        # Text vectors that were trained on a photo would flatter it.
        texts_are_unseen = not images.tests[images.trains].any() or not (self.plan.steps or self.plan.base_classes)
        if not is_honest:
            self._note_uncalibrated()
            images = replace(images, tests=images.trains)
        as_it_was = tagger_of(encoder, tags)
        fit = fit_tags(images, encoder.embed_classes(tags) if is_honest and texts_are_unseen else None)
        encoder.tagger = tagger_with(fit.head, tags)
        # A photo may have any mix of tags, so the training photos as a whole tell which are unknown.
        trust = Trust(seen, profile=Evidence.of((), train, valid).profile())
        is_crossed = fit.rows < len(train.split)
        if self.plan.steps or not is_crossed.any():
            return Finished(trust, fit.head)

        rows = fit.rows[is_crossed]
        tested = replace(train.split.select(rows), name="valid")
        before = Evaluation.of(tested, train.vectors[rows], {TAGS: as_it_was})
        after = Evaluation.of(tested, fit.logits[is_crossed], {TAGS: tagger_with(fit.head, tags, HeldOutTagger)})
        return Finished(trust, fit.head, cross_validated=(before, after))

    def _note_uncalibrated(self) -> None:
        note = message(
            "temperature-not-fitted",
            "The temperature was not fitted, so the probabilities may be too high or too low. "
            "That needs {needed} or more validation images that the model was not trained on.",
            needed=MIN_IMAGES_TO_CALIBRATE,
        )
        self.images.observer.note(note.text)

    def _encode_training_split(self, seen_before: SeenImages) -> Encoded:
        train = self.plan.train
        is_frozen = self.dataset.image_vectors is not None
        takes_all = is_frozen or train.has_tags
        rows = sample_for_statistics(train, limit=None) if takes_all else sample_for_statistics(train)
        split = train if len(rows) == len(train) else train.select(rows)
        vectors = self.dataset.cheap_vectors(rows)
        if vectors is None:
            vectors = self.images.embed(split.samples)
        is_unseen = ~trained_on(seen_before, split) if is_frozen else np.zeros(len(split), bool)
        encoded = Encoded(split, vectors, is_unseen)
        frames = FRAMES_CROPPED if is_frozen and self._competes else 0
        return with_crops(encoded, self.images.image_encoder, self.images.observer, frames)

    @property
    def _competes(self) -> bool:
        """Whether the discriminant may become the head. It would spoil the vectors of other captions."""
        return self.may_fit and self.plan.train.has_classes_only and not self.plan.train.has_tags

    def _is_fit_better(self, head: Head, evidence: Evidence, on_validation: Evaluation | None) -> bool:
        if not self._competes:
            return False
        classes = self.plan.train.classes
        if not self.plan.steps:
            return beats_its_priors(head, classes, evidence)
        if not on_validation or CLASSES not in on_validation.heads or not self.plan.settings.load_best_model_at_end:
            return False
        tuned = on_validation.heads[CLASSES]
        vectors = np.concatenate([head.vectors, tuned.vectors[len(classes) :]])
        fitted = Evaluation.of(on_validation.split, on_validation.images, {CLASSES: replace(tuned, vectors=vectors)})
        verdict = fitted.verdict_against(on_validation.per_sample_scores)
        # A tuned image tower was fitted to its own head, which it should not lose by chance.
        if self.plan.settings.tunes("image"):
            return verdict["outcome"] == "better"
        return verdict["change"] > 0
