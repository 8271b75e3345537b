"""The task in which images and their captions find each other: recall at K, counting every true match."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from types import MappingProxyType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ernie_vil_ft.core.messages import message, phrase
from ernie_vil_ft.core.prompts import ClassPrompts
from ernie_vil_ft.core.vectors import Vectors, row_chunks
from ernie_vil_ft.formats.results.scores import Recalls, RetrievalScores, Scores
from ernie_vil_ft.tasks.classifier import Classifier
from ernie_vil_ft.tasks.task import Annotations, Expectation, Metric, Outcome, Targets, Task, TextEncoder, of_100

_CUTS = (1, 5, 10)
# Equal inputs in batches of other sizes give scores that differ by rounding, and must still tie.
_TIE = 1e-6


class Captions(Task):
    """The head has a row for each caption of the data, and the answer is a ranking."""

    name = "captions"
    title = phrase("captions")
    metrics = MappingProxyType(
        {
            "mean_recall": Metric(
                phrase("mean recall"),
                phrase(
                    "Mean recall is how often the right match is in a search's first 1, 5 and 10 results, on average."
                ),
            )
        }
    )
    selection_metrics = ("mean_recall",)

    def expectation(self, scores: Scores) -> Expectation:
        recalls = scores["text_to_image"]
        sentence = message(
            "expect-search",
            "Among {samples:,} new photos, about {in_ten} of 100 searches by a caption will have its photo in the "
            "first ten results, and {first} will have it first. Among more photos it is harder.",
            samples=scores["samples"],
            in_ten=of_100(recalls["r10"]),
            first=of_100(recalls["r1"]),
        )
        return Expectation(recalls["r10"], sentence)

    def applies_to(self, data: Annotations) -> bool:
        return data.has_own_captions

    def head(self, encoder: TextEncoder, data: Annotations, classes: Sequence[ClassPrompts]) -> Classifier:
        return Classifier(data.captions, data.captions, encoder.embed_texts(data.captions), encoder.logit_scale)

    def targets(self, data: Annotations, head: Classifier) -> Targets:
        numbers = {caption: number for number, caption in enumerate(head.labels)}
        return [[numbers[caption] for caption in captions] for captions in data.true_captions]

    def score(self, head: Classifier, images: Vectors, targets: Targets) -> Outcome:
        scores, per_sample = retrieval_scores(images, head.vectors, targets)
        return Outcome(
            scores, np.flatnonzero([len(target) for target in targets]), per_sample, top1=scores["image_to_text"]["r1"]
        )

    def narrowed(self, head: Classifier, data: Annotations) -> Classifier | None:
        if len(data.captions) < 2:
            return None
        numbers = {caption: number for number, caption in enumerate(head.labels)}
        vectors = head.vectors[[numbers[caption] for caption in data.captions]]
        return Classifier(data.captions, data.captions, vectors, head.logit_scale)

    def score_and_chance(self, scores: Scores, data: Annotations) -> tuple[float, float]:
        if len(data.captions) >= 100:
            return scores["image_to_text"]["r10"], _recall_of_commonest(data, 10)
        return scores["image_to_text"]["r1"], _recall_of_commonest(data, 1)


CAPTIONS = Captions()


def retrieval_scores(images: Vectors, texts: Vectors, texts_of_image: Targets) -> tuple[RetrievalScores, NDArray[Any]]:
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


def _recall_of_commonest(data: Annotations, k: int) -> float:
    """At most the recall of always answering with the k commonest captions."""
    counts: Counter[str] = Counter()
    for captions in data.true_captions:
        counts.update(captions)
    return min(1.0, sum(count for _, count in counts.most_common(k)) / len(data.true_captions))


def _recalls(hits: NDArray[np.bool_]) -> Recalls:
    r1, r5, r10 = hits.mean(axis=0).tolist()
    return Recalls(r1=r1, r5=r5, r10=r10)


def _hits(queries: Vectors, items: Vectors, answers: Targets) -> NDArray[np.bool_]:
    """Whether each query has an answer in each top K. Ties count against, or a constant model would score 1."""
    wrong_ahead = []
    for rows in row_chunks(len(queries), len(items)):
        for cosines, right in zip(queries[rows] @ items.T, answers[rows]):
            right_cosines = cosines[list(right)]
            bar = right_cosines.max() - np.float32(_TIE)
            # Not `cosines >= bar`, by which NaN would count as a hit.
            ahead = len(cosines) - np.count_nonzero(cosines < bar)
            wrong_ahead.append(ahead - np.count_nonzero(right_cosines >= bar))
    return np.array(wrong_ahead)[:, None] < np.array(_CUTS)
