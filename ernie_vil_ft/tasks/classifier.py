"""From image vectors to answers.

It needs only NumPy and imports nothing of ours, since an export's predict.py holds a copy of it.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Callable

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]


def softmax(logits: Floats) -> Floats:
    """The probabilities of each row."""
    odds = np.exp(logits - logits.max(axis=1, keepdims=True))
    return odds / odds.sum(axis=1, keepdims=True)


@dataclass(frozen=True)
class Classifier:
    """Chooses among `labels`, each with its name and its unit vector.

    `familiarity` scores images against the training photos, and is below 0 for an unknown one. With a
    `min_probability`, each answer says whether it is accepted.
    """

    labels: Sequence[str]
    names: Sequence[str]
    vectors: Floats
    logit_scale: float
    familiarity: Callable[[Floats], Floats] | None = None
    min_probability: float | None = None

    def logits(self, images: Floats) -> Floats:
        """A row for each image, and a column for each class."""
        return self.logit_scale * (images @ self.vectors.T)

    def probabilities(self, logits: Floats) -> Floats:
        """The classes exclude each other, so each row adds up to 1."""
        return softmax(logits)

    def predict(self, images: Floats, top: int) -> list[dict[str, Any]]:
        """An answer for each image, with its `top` classes. Of classes that tie, the first ranks higher."""
        familiarities = [None] * len(images)
        if self.familiarity:
            familiarities = self.familiarity(images).tolist()
        probabilities = self.probabilities(self.logits(images))
        return [self._answer(row, score, top) for row, score in zip(probabilities, familiarities)]

    def _answer(self, probabilities: Floats, familiarity: float | None, top: int) -> dict[str, Any]:
        best = [self._scored(index, probabilities) for index in np.argsort(-probabilities, kind="stable")[:top]]
        is_unknown = None if familiarity is None else familiarity < 0
        answer = {"top": best, "unknown": is_unknown, "familiarity": familiarity}
        if self.min_probability is None:
            return answer
        return {**answer, "accepted": best[0]["score"] >= self.min_probability and not is_unknown}

    def _scored(self, index: int, probabilities: Floats) -> dict[str, Any]:
        return {"label": self.labels[index], "name": self.names[index], "score": float(probabilities[index])}
