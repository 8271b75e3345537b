"""What a report shows of an evaluation: the surest mistakes, sample queries, and precision against coverage."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ernie_vil_ft.core.prompts import ClassPrompts
from ernie_vil_ft.core.vectors import Vectors
from ernie_vil_ft.data.split import Sample, Split
from ernie_vil_ft.evaluation.scoring import Evaluation
from ernie_vil_ft.formats.examples_file import Examples, Hit, Mistake, Query, ShownSample
from ernie_vil_ft.media.stored import thumbnail
from ernie_vil_ft.tasks.calibration import PrecisionCurve
from ernie_vil_ft.tasks.classes import Predictions

_MISTAKES = 24
_QUERIES = 8
_HITS = 5


def examples_of(split: Split, classes: Sequence[ClassPrompts], evaluation: Evaluation) -> Examples:
    """Choose the examples, with their thumbnails."""
    sources = [part.source or str(part.origin) for part in split.parts or [split]]
    examples = Examples(
        sources=list(dict.fromkeys(sources)),
        names={image_class.label: image_class.name for image_class in classes},
        mistakes=[],
        queries=[],
        precision_curve=[],
    )
    if evaluation.predictions is not None:
        examples["mistakes"] = _mistakes(split, classes, evaluation.predictions)
        curve = PrecisionCurve.of(evaluation.predictions.confidence, evaluation.predictions.is_right)
        examples["precision_curve"] = curve.points()
    if evaluation.texts is not None:
        # Spread evenly over the captions, and not chosen by how well they do.
        for index in np.unique(np.linspace(0, len(split.captions) - 1, _QUERIES).astype(int)):
            cosines = evaluation.images @ evaluation.texts[index]
            examples["queries"].append(_query(split, split.captions[index], cosines))
    return examples


def _shown(sample: Sample, score: float) -> ShownSample:
    return ShownSample(path=sample.image_id, score=float(score), thumbnail=thumbnail(sample.image_bytes()))


def _mistakes(split: Split, classes: Sequence[ClassPrompts], predictions: Predictions) -> list[Mistake]:
    labelled = [sample for sample in split.samples if sample.label is not None]
    wrong = np.flatnonzero(~predictions.is_right)
    surest_first = wrong[np.argsort(-predictions.confidence[wrong], kind="stable")]
    mistakes = []
    for row in surest_first[:_MISTAKES]:
        mistake: Mistake = {
            **_shown(labelled[row], predictions.confidence[row]),
            "label": classes[predictions.truth[row]].label,
            "predicted": classes[predictions.predicted[row]].label,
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
