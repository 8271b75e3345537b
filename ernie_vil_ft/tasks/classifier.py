"""From image vectors to answers.

It needs only NumPy and imports nothing of ours, since an export's predict.py holds a copy of it.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from types import SimpleNamespace
from typing import Any, Callable, ClassVar

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]


def softmax(logits: Floats) -> Floats:
    """The probabilities of each row."""
    odds = np.exp(logits - logits.max(axis=1, keepdims=True))
    return odds / odds.sum(axis=1, keepdims=True)


def sigmoid(logits: NDArray[Any]) -> NDArray[Any]:
    """The probability of each logit by itself."""
    return np.exp(-np.logaddexp(0, -logits))


def kernel(images: Floats, anchors: Floats, gamma: float) -> NDArray[np.float64]:
    """The RBF kernel of each image to each anchor. The weights on it nearly cancel, so it needs 64 bits."""
    rows = images.astype(np.float64)
    columns = anchors.astype(np.float64)
    squared_distances = np.square(rows).sum(axis=1)[:, None] + np.square(columns).sum(axis=1) - 2 * rows @ columns.T
    return np.exp(-gamma * squared_distances)


def profile_scores(profile: Any, images: Floats) -> Floats:
    """Two scores for each image, both higher for a familiar one. `profile` has the fields of a ClassProfile.

    The first is the best cosine to a class's direction from the center, which finds a new class among similar ones.
    The second is minus the distance to the nearest class, which finds unrelated photos.
    """
    whitened = (images - profile.center) @ profile.whitening
    products = whitened @ profile.offsets.T
    lengths = np.linalg.norm(whitened, axis=1, keepdims=True)
    class_lengths = np.linalg.norm(profile.offsets, axis=1)
    cosines = products / np.maximum(lengths * class_lengths, 1e-12)
    squared_distances = lengths**2 + class_lengths**2 - 2 * products
    return np.stack([cosines.max(axis=1), -np.sqrt(squared_distances.min(axis=1).clip(0))], axis=1)


def familiarity(profile: Any, images: Floats) -> Floats:
    """How far each image lies above the nearer of the two thresholds, in standard deviations. Below 0 is unknown."""
    return ((profile_scores(profile, images) - profile.thresholds) / profile.spreads).min(axis=1)


@dataclass(frozen=True)
class Classifier:
    """Chooses among `labels`, each with its name and its vector.

    `familiarity` scores images against the training photos, and is below 0 for an unknown one. With a
    `min_probability`, each answer says whether it is accepted. One of the `unchecked` labels never is.
    """

    labels: Sequence[str]
    names: Sequence[str]
    vectors: Floats
    logit_scale: float
    familiarity: Callable[[Floats], Floats] | None = None
    min_probability: float | None = None
    unchecked: Collection[str] = ()

    def logits(self, images: Floats) -> Floats:
        """A row for each image, and a column for each class."""
        return self.logit_scale * (images @ self.vectors.T)

    def probabilities(self, logits: Floats) -> Floats:
        """The classes exclude each other, so each row adds up to 1."""
        return softmax(logits)

    def chosen(self, probabilities: Floats) -> NDArray[np.bool_]:
        """For each image and label, whether the image is given that label."""
        return np.arange(len(self.labels)) == probabilities.argmax(axis=-1)[..., None]

    def predict(self, images: Floats, top: int) -> list[dict[str, Any]]:
        """An answer for each image, with its `top` classes. Of classes that tie, the first ranks higher."""
        familiarities = [None] * len(images)
        if self.familiarity:
            familiarities = self.familiarity(images).tolist()
        probabilities = self.probabilities(self.logits(images))
        return [self._answer(row, score, top) for row, score in zip(probabilities, familiarities)]

    def _answer(self, probabilities: Floats, score: float | None, top: int) -> dict[str, Any]:
        best = [self._scored(index, probabilities) for index in np.argsort(-probabilities, kind="stable")[:top]]
        is_unknown = None if score is None else score < 0
        answer = {"top": best, "unknown": is_unknown, "familiarity": score}
        if self.min_probability is None:
            return answer
        is_sure = best[0]["score"] >= self.min_probability and best[0]["label"] not in self.unchecked
        return {**answer, "accepted": is_sure and not is_unknown}

    def _scored(self, index: int, probabilities: Floats) -> dict[str, Any]:
        return {"label": self.labels[index], "name": self.names[index], "score": float(probabilities[index])}


@dataclass(frozen=True)
class Tagger(Classifier):
    """Gives an image every label that applies. `head` has the fields of a TagHead."""

    # The fields of the head that have a row for each tag.
    PER_TAG: ClassVar = ("weights", "vectors", "biases", "thresholds")
    head: Any = None

    def among(self, labels: Sequence[str]) -> Tagger:
        """The tagger for some of its tags."""
        numbers = {label: number for number, label in enumerate(self.labels)}
        rows = [numbers[label] for label in labels]
        head = SimpleNamespace(**vars(self.head))
        for name in self.PER_TAG:
            setattr(head, name, getattr(self.head, name)[rows])
        return replace(self, labels=labels, names=[self.names[row] for row in rows], vectors=head.vectors, head=head)

    def logits(self, images: Floats) -> Floats:
        """A row for each image, and a column for each tag."""
        head = self.head
        logits = images @ head.vectors.T + head.biases
        for start in range(0, len(images), 4096):
            rows = slice(start, start + 4096)
            logits[rows] += kernel(images[rows] @ head.whitening, head.anchors, head.gamma) @ head.weights.T
        return logits.astype(np.float32)

    def probabilities(self, logits: Floats) -> Floats:
        """Each tag has its own."""
        return sigmoid(logits)

    def chosen(self, probabilities: Floats) -> NDArray[np.bool_]:
        """A tag applies from its threshold on."""
        return probabilities >= self.head.thresholds

    def _answer(self, probabilities: Floats, score: float | None, top: int) -> dict[str, Any]:
        applies = self.chosen(probabilities)
        order = np.argsort(-probabilities, kind="stable")
        tags = [self._scored(index, probabilities) for index in order[applies[order]]]
        return {**super()._answer(probabilities, score, top), "tags": tags}
