"""Makes a model's probabilities mean what they say, and finds the confidence that a given precision needs."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ernie_vil_ft.core.parallel import evenly_spaced
from ernie_vil_ft.core.vectors import MAX_LOGIT_SCALE, MIN_LOGIT_SCALE, Vectors
from ernie_vil_ft.formats.results.scores import AutomaticShare, CoveragePoint
from ernie_vil_ft.formats.trust_file import HeldOutAnswers
from ernie_vil_ft.tasks.classifier import softmax

_BISECTIONS = 20
_ERROR_BINS = 15
# One-sided, for 95% confidence.
_Z = 1.644854
_CURVE_POINTS = 50
USUAL_PRECISIONS = (0.8, 0.9, 0.95, 0.99)

# With fewer, a fitted temperature says more about the split than about the model.
MIN_IMAGES_TO_CALIBRATE = 10

# With no --min-precision, a photo below this probability is unsure.
SURE_PROBABILITY = 0.8


def fit_logit_scale(cosines: Vectors, truth: NDArray[Any]) -> float:
    """Temperature scaling: the logit scale with the least cross-entropy on held-out images.

    `cosines` has a row for each image, and a column for each class. As in Platt scaling, 1 / (n + 2) of each target
    goes to a wrong class, here the likeliest. Otherwise a few right answers would push the scale to infinity.
    """
    rows = np.arange(len(truth))
    wrong_cosines = cosines.copy()
    wrong_cosines[rows, truth] = -np.inf
    doubt = 1 / (len(truth) + 2)
    target = np.mean((1 - doubt) * cosines[rows, truth] + doubt * wrong_cosines.max(axis=1))

    # The loss is convex in the scale, and its slope is the expected cosine less the target.
    low = MIN_LOGIT_SCALE
    high = MAX_LOGIT_SCALE
    for _ in range(_BISECTIONS):
        scale = math.sqrt(low * high)
        expected = (softmax(scale * cosines) * cosines).sum(axis=1).mean()
        if expected < target:
            low = scale
        else:
            high = scale
    return math.sqrt(low * high)


def calibration_error(confidence: NDArray[Any], is_right: NDArray[np.bool_]) -> float:
    """The expected calibration error: the mean gap between confidence and accuracy, over 15 equal bins."""
    bins = np.minimum((np.nan_to_num(confidence) * _ERROR_BINS).astype(int), _ERROR_BINS - 1)
    gaps = np.bincount(bins, weights=confidence - is_right)
    # Rounded, since the last digits of a probability depend on the batch size.
    return round(float(np.abs(gaps).sum() / len(confidence)), 4)


@dataclass(frozen=True)
class PrecisionCurve:
    """What accepting each threshold of confidence, from the highest down, gives on held-out images."""

    thresholds: NDArray[Any]
    accepted: NDArray[Any]
    right: NDArray[Any]
    # How many groups the accepted images are from.
    groups: NDArray[Any]

    @classmethod
    def of(cls, confidence: NDArray[Any], is_right: NDArray[np.bool_], groups: NDArray[Any]) -> PrecisionCurve:
        """Build the curve. Images of equal confidence are accepted together, or not at all."""
        order = np.argsort(-confidence, kind="stable")
        descending = confidence[order]
        ends = np.flatnonzero(np.append(descending[1:] != descending[:-1], True))
        _, first_of_each_group = np.unique(groups[order], return_index=True)
        return cls(
            thresholds=descending[ends],
            accepted=ends + 1,
            right=np.cumsum(is_right[order])[ends],
            groups=np.searchsorted(np.sort(first_of_each_group), ends, side="right"),
        )

    def lower_bounds(self) -> NDArray[Any]:
        """For each threshold, Wilson's one-sided 95% bound on the precision of new images of the same kind.

        It counts groups, since the photos of one are right or wrong together.
        """
        count = self.groups.astype(np.float64)
        precision = self.right / self.accepted
        margin = _Z * np.sqrt(precision * (1 - precision) / count + (_Z / (2 * count)) ** 2)
        return (precision + _Z**2 / (2 * count) - margin) / (1 + _Z**2 / count)

    def threshold_for(self, min_precision: float) -> float | None:
        """The lowest threshold whose bound reaches `min_precision`, or None if none does."""
        return next((threshold for bound, threshold in self.promises() if bound >= min_precision), None)

    def promises(self) -> list[tuple[float, float]]:
        """Each bound with its threshold, from the lowest threshold up, where it beats the bounds of all lower ones."""
        promises: list[tuple[float, float]] = []
        for bound, threshold in zip(self.lower_bounds()[::-1].tolist(), self.thresholds[::-1].tolist()):
            if not promises or bound > promises[-1][0]:
                promises.append((bound, threshold))
        # Any threshold below all the held-out answers accepts the same ones, so it keeps the same promise.
        promises[0] = (promises[0][0], min(promises[0]))
        return promises

    def points(self) -> list[CoveragePoint]:
        """Some evenly spaced points of precision against coverage, for a chart."""
        points = []
        for index in evenly_spaced(range(len(self.thresholds)), _CURVE_POINTS):
            point = CoveragePoint(
                threshold=float(self.thresholds[index]),
                coverage=float(self.accepted[index] / self.accepted[-1]),
                precision=float(self.right[index] / self.accepted[index]),
            )
            points.append(point)
        return points


def automatic_shares(answers: HeldOutAnswers) -> list[AutomaticShare]:
    """The share of the held-out answers that --min-precision accepts, for each usual precision."""
    curve = PrecisionCurve.of(answers.confidence, answers.is_right, answers.groups)
    shares = []
    for precision in USUAL_PRECISIONS:
        threshold = curve.threshold_for(precision)
        coverage = 0.0 if threshold is None else float(np.mean(answers.confidence >= threshold))
        shares.append(AutomaticShare(precision=precision, coverage=coverage))
    return shares


def groups_needed(min_precision: float) -> int:
    """How many held-out groups, all right, it takes for the bound to reach `min_precision`."""
    return math.ceil(_Z**2 * min_precision / (1 - min_precision))
