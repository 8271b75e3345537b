"""What a task is. docs/architecture.md says how to add one."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from ernie_vil_ft.core.messages import Message, phrase
from ernie_vil_ft.core.prompts import ClassPrompts
from ernie_vil_ft.core.vectors import Vectors
from ernie_vil_ft.formats.results.scores import Scores
from ernie_vil_ft.formats.trust_file import HeldOutAnswers
from ernie_vil_ft.tasks.classifier import Classifier, Tagger

# For each image, the numbers of its right answers. An image with none is not scored.
Targets = Sequence[Sequence[int]]


class Annotations(Protocol):
    """What a task sees of a split. data/split.py describes each member."""

    @property
    def labels(self) -> Sequence[str | None]: ...

    @property
    def tags(self) -> Sequence[tuple[str, ...] | None]: ...

    @property
    def captions(self) -> Sequence[str]: ...

    @property
    def true_captions(self) -> Sequence[frozenset[str]]: ...

    @property
    def has_own_captions(self) -> bool: ...

    @property
    def is_catalog(self) -> bool: ...


class TextEncoder(Protocol):
    """What a task sees of a model."""

    tagger: Tagger | None

    @property
    def logit_scale(self) -> float: ...

    def embed_texts(self, texts: Sequence[str]) -> Vectors: ...

    def embed_classes(self, classes: Sequence[ClassPrompts]) -> Vectors: ...


@dataclass(frozen=True)
class Predictions:
    """For each scored image: its row, its true class, the best class with its probability, and the true one's rank."""

    rows: NDArray[Any]
    truth: NDArray[Any]
    predicted: NDArray[Any]
    confidence: NDArray[Any]
    rank: NDArray[Any]

    @property
    def is_right(self) -> NDArray[np.bool_]:
        """Whether each image's best class is its true one."""
        return self.predicted == self.truth


@dataclass(frozen=True)
class Outcome:
    """How a head did on some images.

    `per_sample` is the part in the task's metric of each scored image, which `rows` lists. `top1` is the share of
    those whose best answer is right or, where there are several answers, their micro-F1.
    """

    scores: Mapping[str, Any]
    rows: NDArray[Any]
    per_sample: NDArray[Any]
    top1: float
    predictions: Predictions | None = None


@dataclass(frozen=True)
class Calibration:
    """The logit scale that makes probabilities honest, and the held-out answers at that scale."""

    logit_scale: float
    answers: HeldOutAnswers


class Metric(NamedTuple):
    """What a metric is called, and a sentence that explains it to someone outside the field."""

    title: str
    meaning: str


MACRO_F1 = Metric(
    phrase("macro-F1"),
    phrase("A label's F1 falls when it is missed or wrongly given. In this mean, rare labels count fully."),
)
CALIBRATION_ERROR = Metric(
    phrase("calibration error"),
    phrase("How far the model's own confidence is from how often it is right. Lower is better."),
)


def of_100(part: float, whole: float = 1) -> int:
    """A share as a whole number. It is 100 only where nothing is wrong."""
    if part < whole:
        return min(round(100 * part / whole), 99)
    return 100


class Expectation(NamedTuple):
    """The share of its answers that a model gets right, and a sentence that says so in plain words."""

    share: float
    sentence: Message


class Task(ABC):
    """One kind of question about a picture. Its head is a classifier, which holds its decision rule."""

    name: str
    title: str
    # Each overall metric, by its key in the scores.
    metrics: Mapping[str, Metric]
    # Those that can choose a checkpoint, where higher is better. The first is the task's own.
    selection_metrics: tuple[str, ...]

    @property
    def metric(self) -> str:
        """The metric that the verdict is on."""
        return self.selection_metrics[0]

    @abstractmethod
    def expectation(self, scores: Scores) -> Expectation:
        """What these scores let a user expect."""

    @abstractmethod
    def applies_to(self, data: Annotations) -> bool:
        """Whether the data has answers of this kind."""

    @abstractmethod
    def head(self, encoder: TextEncoder, data: Annotations, classes: Sequence[ClassPrompts]) -> Classifier:
        """What answers for `data`, where the model chooses among `classes`."""

    @abstractmethod
    def targets(self, data: Annotations, head: Classifier) -> Targets:
        """The right answers, as numbers of the head's labels."""

    @abstractmethod
    def score(self, head: Classifier, images: Vectors, targets: Targets) -> Outcome:
        """Evaluate the head."""

    @abstractmethod
    def score_and_chance(self, scores: Scores, data: Annotations) -> tuple[float, float]:
        """A score that shows how much a model knows of the data, and what guessing would get."""

    def found_shares(self, scores: Scores) -> dict[str, float]:
        """For each label that the scored images have, the share of its images that were given it."""
        return {}

    def agreement(self, head: Classifier, images: Vectors, others: Vectors) -> float:
        """The share of its answers that stay the same with `others`, which are other vectors of the same images."""
        return float(np.mean(head.logits(images).argmax(axis=1) == head.logits(others).argmax(axis=1)))

    def narrowed(self, head: Classifier, data: Annotations) -> Classifier | None:
        """The head for a part of the data that it was made for, or None if that is too little to score."""
        return head if self.applies_to(data) else None

    def calibrate(
        self, head: Classifier, images: Vectors, targets: Targets, groups: NDArray[Any]
    ) -> Calibration | None:
        """Calibrate the head on held-out images. None where the task needs none, or they are too few."""
        return None
