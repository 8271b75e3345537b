"""Finishes a model: its head, its temperature, its answers on held-out photos, and which photos it knows."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, product
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from ernie_vil_ft.core.messages import message
from ernie_vil_ft.core.observer import Observer
from ernie_vil_ft.core.parallel import evenly_spaced
from ernie_vil_ft.core.prompts import ClassPrompts
from ernie_vil_ft.core.vectors import Vectors
from ernie_vil_ft.data.split import Split
from ernie_vil_ft.encoders.base import Encoder
from ernie_vil_ft.encoders.cache import picture_key
from ernie_vil_ft.formats.head_file import ClassStatistics, Head, Mixture
from ernie_vil_ft.formats.trust_file import ClassProfile, HeldOutAnswers
from ernie_vil_ft.inference.encoding import Decodable, embed_all
from ernie_vil_ft.media.preprocess import crop_to, random_views
from ernie_vil_ft.tasks.classes import CLASSES, classifier_of
from ernie_vil_ft.tasks.cross_validation import (
    HeldOut,
    HeldOutHead,
    LabelledVectors,
    choose_weights,
    cross_validate,
    joined,
    score_with,
)
from ernie_vil_ft.tasks.discriminant import class_vectors
from ernie_vil_ft.tasks.tag_fit import TaggedVectors

if TYPE_CHECKING:
    from ernie_vil_ft.model.encoder import PaddleEncoder

_MIN_HELD_OUT_GROUPS = 3
# It bounds the size of what is stored.
_MAX_ANSWERS = 10_000
# Where the image tower has to run again for the statistics, they are taken from this many photos, or a few a class.
_MAX_PHOTOS_TO_ENCODE = 4096
_MIN_PHOTOS_A_CLASS = 8
# Crops help most where there are few images, so their number does not grow with the data.
FRAMES_CROPPED = 512
_MAX_CROPS_AN_IMAGE = 4


@dataclass(frozen=True)
class Encoded:
    """A split with its vectors, and after those the vectors of crops, each of the sample that `crop_rows` names.

    `is_unseen` tells the samples that no weight was trained on, which alone can show how the model does.
    """

    split: Split
    vectors: Vectors
    is_unseen: NDArray[np.bool_]
    crop_rows: Sequence[int] = ()

    @property
    def sample_rows(self) -> NDArray[np.int64]:
        """For each vector, the row of its sample."""
        return np.array([*range(len(self.split)), *self.crop_rows], np.int64)

    def labelled(self, classes: Sequence[ClassPrompts]) -> LabelledVectors:
        """A row for each vector. One of no class has -1, and with no `classes` all are of class 0."""
        numbers: dict[str | None, int] = {image_class.label: number for number, image_class in enumerate(classes)}
        labels = np.array([numbers.get(label, -1 if classes else 0) for label in self.split.labels], np.int64)
        rows = self.sample_rows
        may_test = np.concatenate([self.is_unseen, np.zeros(len(self.crop_rows), bool)])
        return LabelledVectors(self.vectors, labels[rows], self.split.groups[rows], may_test)


def tagged_vectors(tags: Sequence[ClassPrompts], train: Encoded, valid: Encoded | None) -> TaggedVectors:
    """A row for each vector of `train`, and then of `valid`. Only the unseen photos of either test."""
    numbers = {tag.label: number for number, tag in enumerate(tags)}
    parts = [train, valid] if valid else [train]
    images = [part.labelled(()) for part in parts]
    samples = [part.split.samples[row] for part in parts for row in part.sample_rows.tolist()]
    truth = np.zeros((len(samples), len(tags)), bool)
    for row, sample in enumerate(samples):
        truth[row, [numbers[tag] for tag in sample.tags or () if tag in numbers]] = True
    is_annotated = np.array([sample.tags is not None for sample in samples])
    return TaggedVectors(
        vectors=np.concatenate([part.vectors for part in parts]),
        truth=truth,
        groups=np.concatenate([part.groups + number * len(samples) for number, part in enumerate(images)]),
        trains=is_annotated & (np.arange(len(samples)) < len(train.vectors)),
        tests=is_annotated & np.concatenate([part.may_test for part in images]),
    )


@dataclass(frozen=True)
class Evidence:
    """The training photos' statistics, and how those do on photos that had no part in them.

    `crossed` are the training photos, whose `rows` are the split's, and `held_out` adds the validation photos. Unless
    `is_honest`, too few were unseen, and both are photos that the weights know.
    """

    statistics: ClassStatistics
    photos: NDArray[Any]
    crossed: HeldOut
    held_out: HeldOut
    is_honest: bool
    # Whether the weights know all the training photos.
    is_tuned: bool
    # The training vectors, where only a photo and its crops are a group.
    by_photo: LabelledVectors

    @classmethod
    def of(cls, classes: Sequence[ClassPrompts], train: Encoded, valid: Encoded | None) -> Evidence:
        """Cross-validate on `train`, and score the unseen photos of `valid`."""
        class_count = max(1, len(classes))
        everything = train.labelled(classes)
        rows = np.flatnonzero(everything.labels >= 0)
        images = everything.select(rows)
        is_photo = rows < len(train.split)
        statistics = images.statistics(class_count)
        crossed = cross_validate(images, class_count)
        held_out = crossed
        if valid:
            more = valid.labelled(classes)
            more = replace(more, groups=more.groups + len(train.split)).select(more.may_test & (more.labels >= 0))
            held_out = joined([crossed, score_with(statistics, more)])
        is_honest = len(np.unique(held_out.images.groups)) >= _MIN_HELD_OUT_GROUPS
        if not is_honest:
            crossed = held_out = cross_validate(replace(images, may_test=is_photo), class_count)
        return cls(
            statistics=statistics,
            photos=np.bincount(images.labels[is_photo], minlength=class_count),
            crossed=replace(crossed, rows=rows[crossed.rows]),
            held_out=held_out,
            is_honest=is_honest,
            is_tuned=not train.is_unseen.any(),
            by_photo=replace(images, groups=train.sample_rows[rows]),
        )

    @cached_property
    def to_choose_on(self) -> HeldOut:
        """What the discriminant is weighed against the priors on. No score is told from it.

        A fit without a group lacks some of its class's variety, and one without a photo knows the rest of its burst.
        Either alone would choose wrongly with few photos.
        """
        return joined([self.held_out, cross_validate(self.by_photo, len(self.photos))])

    def profile(self) -> ClassProfile | None:
        """What tells unknown photos, if there are enough photos to set its thresholds."""
        if len(self.held_out) < _MIN_HELD_OUT_GROUPS:
            return None
        return self.held_out.profile(self.statistics, self.is_tuned)


def sample_for_statistics(split: Split, limit: int | None = _MAX_PHOTOS_TO_ENCODE) -> list[int]:
    """The rows of each distinct picture, or of `limit` random ones from each class in turn."""
    # A mixture of datasets may repeat its samples.
    distinct = np.array(
        list({(sample.image_hash, sample.all_labels): row for row, sample in enumerate(split.samples)}.values())
    )
    if limit is None:
        return sorted(distinct.tolist())
    shuffled = np.random.default_rng(0).permutation(distinct)
    _, labels = np.unique([str(split.labels[row]) for row in shuffled], return_inverse=True)
    by_class = np.argsort(labels, kind="stable")
    turns = np.arange(len(labels)) - np.searchsorted(labels[by_class], labels[by_class])
    count = max(limit, _MIN_PHOTOS_A_CLASS * len(split.classes))
    return sorted(shuffled[by_class][np.argsort(turns, kind="stable")[:count]].tolist())


def with_crops(encoded: Encoded, encoder: Encoder, observer: Observer, frames: float) -> Encoded:
    """Add up to that many `frames` of random crops, which show a discriminant what may change within a class.

    A class of one photo always gets some, or its mean would be that photo's vector. A crop depends on its picture
    alone, so that the next run finds it in the cache.
    """
    split = encoded.split
    by_content = sorted(range(len(split)), key=lambda row: split.samples[row].image_hash)
    count = min(int(frames / split.mean_frames), _MAX_CROPS_AN_IMAGE * len(split))
    turns = {(by_content[index % len(split)], index // len(split)) for index in range(count)}
    labels = [sample.all_labels or ("",) for sample in split.samples]
    sizes = Counter(chain.from_iterable(labels))
    lone_rows = [row for row in by_content if any(sizes[label] == 1 for label in labels[row])]
    turns.update(product(lone_rows, range(_MAX_CROPS_AN_IMAGE)))
    if not turns:
        return encoded

    def read(row_and_turn: tuple[int, int]) -> Decodable:
        row, turn = row_and_turn
        sample = split.samples[row]
        content = [*sample.stored_frames(), f"crop {turn}".encode()]
        (view,) = random_views(1, "crop", np.random.default_rng(list(picture_key(content))))
        side = encoder.images.shorter_side
        return Decodable(content, lambda: [crop_to(view, picture, encoder.images) for picture in sample.pictures(side)])

    crops = sorted(turns)
    vectors = embed_all(encoder, crops, read, message("progress-crops", "Cropping").text, observer)
    return replace(encoded, vectors=np.concatenate([encoded.vectors, vectors]), crop_rows=[row for row, _ in crops])


def fit_head(encoder: PaddleEncoder, classes: Sequence[ClassPrompts], evidence: Evidence, use_priors: bool) -> Head:
    """The calibrated discriminant, mixed with the model's class vectors if `use_priors` and if that pays.

    Vectors that were trained on these classes are no priors: a class that is added later would have none like them.
    """
    priors = encoder.embed_classes(classes)
    if use_priors and evidence.is_honest:
        prior_weight, weight = choose_weights(evidence.to_choose_on, priors)
    else:
        prior_weight, weight = choose_weights(evidence.held_out, None)
    mixture = Mixture(weight, prior_weight, priors, encoder.logit_scale, encoder.network.pooler())
    scale = class_vectors(evidence.statistics, mixture).scale
    answers = None
    if evidence.is_honest:
        head, cosines = held_out_head(classes, evidence.held_out, mixture, scale)
        images = evidence.held_out.images
        calibration = CLASSES.calibrate(head, cosines, images.labels[:, None].tolist(), images.groups)
        if calibration:
            factor = calibration.logit_scale / scale
            mixture = replace(mixture, weight=factor * weight, prior_weight=factor * prior_weight)
            answers = thinned(calibration.answers)
    vectors = class_vectors(evidence.statistics, mixture).vectors
    return Head(vectors, evidence.photos, evidence.statistics, mixture, answers)


def beats_its_priors(head: Head, classes: Sequence[ClassPrompts], evidence: Evidence) -> bool:
    """Whether it is the better bet, which it is unless it mends no answer or is a standard error behind.

    It holds the priors too, and is judged here on fits with fewer photos than its own. A model that it does not
    replace keeps its pooler, and what it knows of other labels.
    """
    images = evidence.to_choose_on.images
    _, logits = held_out_head(classes, evidence.to_choose_on, head.mixture)
    if not len(logits):
        return True
    head_is_right = logits.argmax(axis=1) == images.labels
    priors_are_right = (images.vectors @ head.mixture.priors.T).argmax(axis=1) == images.labels
    wins = np.sum(head_is_right & ~priors_are_right)
    losses = np.sum(priors_are_right & ~head_is_right)
    return bool(wins > 0 and losses - wins < np.sqrt(wins + losses))


def held_out_head(
    classes: Sequence[ClassPrompts], held_out: HeldOut, mixture: Mixture, scale: float = 1.0
) -> tuple[HeldOutHead, Vectors]:
    """A head, and what to give it for image vectors, so that each photo is answered by the fit without its group."""
    logits = held_out.mixed(mixture.priors, mixture.prior_weight, mixture.weight)
    head = HeldOutHead([known.label for known in classes], [known.name for known in classes], mixture.priors, scale)
    return head, logits / scale


def calibrate_as_it_is(
    encoder: PaddleEncoder, classes: Sequence[ClassPrompts], images: LabelledVectors
) -> HeldOutAnswers | None:
    """Set the logit scale of the model's own class vectors, on those of `images` that may test. Returns its answers."""
    images = images.select(images.may_test & (images.labels >= 0))
    calibration = CLASSES.calibrate(
        classifier_of(encoder, classes), images.vectors, images.labels[:, None].tolist(), images.groups
    )
    if calibration is None:
        return None
    encoder.set_logit_scale(calibration.logit_scale)
    return thinned(calibration.answers)


def thinned(answers: HeldOutAnswers) -> HeldOutAnswers:
    """At most _MAX_ANSWERS of them."""
    return answers.select(np.array(evenly_spaced(range(len(answers.groups)), _MAX_ANSWERS)))
