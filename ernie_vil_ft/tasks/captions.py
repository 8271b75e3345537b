"""Recall at K over a whole split, counting every true match."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ernie_vil_ft.core.vectors import Vectors, similarities
from ernie_vil_ft.formats.results.scores import Recalls, RetrievalScores

_CUTS = (1, 5, 10)
# Equal inputs in batches of other sizes give scores that differ by rounding, and must still tie.
_TIE = 1e-6


def retrieval_scores(
    images: Vectors, texts: Vectors, texts_of_image: Sequence[Sequence[int]]
) -> tuple[RetrievalScores, NDArray[Any]]:
    """The recalls, and a score for each captioned image. The mean of those is the mean recall.

    Every text needs an image. An image with no text is only a wrong answer, and no query. The score of a text goes
    to its first image, since the captions of one picture do not succeed or fail independently.
    """
    images_of_text: list[list[int]] = [[] for _ in texts]
    captioned = []
    for image, own_texts in enumerate(texts_of_image):
        if own_texts:
            captioned.append(image)
        for text in own_texts:
            images_of_text[text].append(image)

    image_queries = images
    if len(captioned) < len(images):
        image_queries = images[captioned]
    text_hits = _hits(texts, images, images_of_text)
    image_hits = _hits(image_queries, texts, [texts_of_image[image] for image in captioned])

    first_images = [own_images[0] for own_images in images_of_text]
    text_parts = np.bincount(first_images, weights=text_hits.mean(axis=1), minlength=len(images))
    per_image = (text_parts[captioned] * len(captioned) / len(texts) + image_hits.mean(axis=1)) / 2
    scores = RetrievalScores(
        text_to_image=_recalls(text_hits),
        image_to_text=_recalls(image_hits),
        mean_recall=float(np.mean([text_hits.mean(axis=0), image_hits.mean(axis=0)])),
    )
    return scores, per_image


def _recalls(hits: NDArray[np.bool_]) -> Recalls:
    r1, r5, r10 = hits.mean(axis=0).tolist()
    return Recalls(r1=r1, r5=r5, r10=r10)


def _hits(queries: Vectors, items: Vectors, answers: Sequence[Sequence[int]]) -> NDArray[np.bool_]:
    """Whether each query has an answer in each top K. Ties count against, or a constant model would score 1."""
    wrong_ahead = []
    for rows, table in similarities(queries, items):
        for cosines, right in zip(table, answers[rows]):
            right_cosines = cosines[list(right)]
            bar = right_cosines.max() - np.float32(_TIE)
            # Not `cosines >= bar`, by which NaN would count as a hit.
            ahead = len(cosines) - np.count_nonzero(cosines < bar)
            wrong_ahead.append(ahead - np.count_nonzero(right_cosines >= bar))
    return np.array(wrong_ahead)[:, None] < np.array(_CUTS)
