"""Recall at K over a whole split, counting every true match."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Vectors = NDArray[np.float32]
_SCORES_AT_ONCE = 1 << 24


def retrieval_scores(images: Vectors, texts: Vectors, texts_of_image: Sequence[Sequence[int]]) -> dict[str, Any]:
    images_of_text: list[list[int]] = [[] for _ in texts]
    for image, own_texts in enumerate(texts_of_image):
        for text in own_texts:
            images_of_text[text].append(image)
    both = {
        "text_to_image": _recalls(texts, images, images_of_text),
        "image_to_text": _recalls(images, texts, texts_of_image),
    }
    return {**both, "mean_recall": float(np.mean([list(recalls.values()) for recalls in both.values()]))}


def _recalls(queries: Vectors, items: Vectors, answers: Sequence[Sequence[int]]) -> dict[str, float]:
    """The share of queries with an answer in the top K. Ties count against, or a constant model would score 1."""
    wrong_ahead = []
    step = max(1, _SCORES_AT_ONCE // len(items))
    for start in range(0, len(queries), step):
        for scores, right in zip(queries[start : start + step] @ items.T, answers[start : start + step]):
            right_scores = scores[list(right)]
            best = right_scores.max()
            wrong_ahead.append(np.count_nonzero(scores >= best) - np.count_nonzero(right_scores >= best))
    return {f"r{k}": float(np.mean(np.array(wrong_ahead) < k)) for k in (1, 5, 10)}
