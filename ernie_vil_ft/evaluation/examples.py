"""What a report shows of an evaluation: the surest mistakes, sample queries, and precision against coverage."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ernie_vil_ft.core.parallel import evenly_spaced
from ernie_vil_ft.core.prompts import ClassPrompts, tags_as_cell
from ernie_vil_ft.core.vectors import Vectors
from ernie_vil_ft.data.split import Sample, Split
from ernie_vil_ft.evaluation.scoring import Evaluation
from ernie_vil_ft.formats.examples_file import Examples, Hit, Mistake, Query, ShownSample
from ernie_vil_ft.media.stored import thumbnail
from ernie_vil_ft.tasks.calibration import PrecisionCurve
from ernie_vil_ft.tasks.captions import CAPTIONS
from ernie_vil_ft.tasks.tags import TAGS, truth_of
from ernie_vil_ft.tasks.task import Predictions

_MISTAKES = 24
_QUERIES = 8
_HITS = 5


def examples_of(evaluation: Evaluation, classes: Sequence[ClassPrompts]) -> Examples:
    """Choose the examples, with their thumbnails."""
    split = evaluation.split
    sources = [part.source or str(part.origin) for part in split.parts or [split]]
    examples = Examples(
        sources=list(dict.fromkeys(sources)),
        names={image_class.label: image_class.name for image_class in classes},
        mistakes=[],
        queries=[],
        precision_curve=[],
    )
    predictions = evaluation.outcomes[evaluation.task].predictions
    if predictions:
        examples["mistakes"] = _mistakes(split, classes, predictions)
        examples["precision_curve"] = PrecisionCurve.of(
            predictions.confidence, predictions.is_right, split.groups[predictions.rows]
        ).points()
    if TAGS in evaluation.heads:
        examples["mistakes"] = _wrong_tags(evaluation)
    if CAPTIONS in evaluation.heads:
        head = evaluation.heads[CAPTIONS]
        # Spread evenly over the captions, and not chosen by how well they do.
        for index in evenly_spaced(range(len(head.labels)), _QUERIES):
            cosines = evaluation.images[: len(split)] @ head.vectors[index]
            examples["queries"].append(_query(split, head.labels[index], cosines))
    return examples


def _shown(sample: Sample, score: float) -> ShownSample:
    return ShownSample(path=sample.image_id, score=float(score), thumbnail=thumbnail(sample.image_bytes()))


def _mistakes(split: Split, classes: Sequence[ClassPrompts], predictions: Predictions) -> list[Mistake]:
    wrong = np.flatnonzero(~predictions.is_right)
    surest_first = wrong[np.argsort(-predictions.confidence[wrong], kind="stable")]
    mistakes = []
    for row in surest_first[:_MISTAKES]:
        mistake: Mistake = {
            **_shown(split.samples[predictions.rows[row]], predictions.confidence[row]),
            "label": classes[predictions.truth[row]].label,
            "predicted": classes[predictions.predicted[row]].label,
        }
        mistakes.append(mistake)
    return mistakes


def _wrong_tags(evaluation: Evaluation) -> list[Mistake]:
    """The photos with the surest wrong decision on a tag. Each shows only the tags on which the two sides differ."""
    head = evaluation.heads[TAGS]
    rows, truth = truth_of(TAGS.targets(evaluation.split, head), len(head.labels))
    probabilities = head.probabilities(head.logits(evaluation.images[rows]))
    is_wrong = head.chosen(probabilities) != truth
    sureness = (np.abs(probabilities - truth) * is_wrong).max(axis=1)
    mistakes = []
    for index in np.argsort(-sureness, kind="stable")[: min(_MISTAKES, is_wrong.any(axis=1).sum())]:
        missed, added = (np.flatnonzero(is_wrong[index] & side) for side in (truth[index], ~truth[index]))
        mistake: Mistake = {
            **_shown(evaluation.split.samples[rows[index]], sureness[index]),
            "label": tags_as_cell([head.names[tag] for tag in missed]),
            "predicted": tags_as_cell([head.names[tag] for tag in added]),
        }
        mistakes.append(mistake)
    return mistakes


def _query(split: Split, text: str, cosines: Vectors) -> Query:
    """The best images for `text`, and its first true match if that is not among them."""
    order = np.argsort(-cosines, kind="stable")
    is_match = [text in split.true_captions[row] for row in order]
    positions = {*range(min(_HITS, len(order))), is_match.index(True)}
    hits = []
    for position in sorted(positions):
        row = order[position]
        hit: Hit = {**_shown(split.samples[row], cosines[row]), "rank": position + 1, "is_match": is_match[position]}
        hits.append(hit)
    return Query(text=text, hits=hits)
