"""Scores for one true class an image."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray


def classification_scores(truth: NDArray[Any], predicted: NDArray[Any], labels: Sequence[str]) -> dict[str, Any]:
    """`truth` and `predicted` index `labels`. As in scikit-learn, macro-F1 spans the classes that occur in either."""
    actual, guessed, right = (
        np.bincount(places, minlength=len(labels)) for places in (truth, predicted, truth[truth == predicted])
    )
    f1 = 2 * right / np.maximum(actual + guessed, 1)
    return {
        "accuracy": float(right.sum() / len(truth)),
        "macro_f1": float(f1[actual + guessed > 0].mean()),
        "per_class": {
            label: {
                "samples": int(actual[place]),
                "accuracy": float(right[place] / actual[place]),
                "precision": float(right[place] / max(guessed[place], 1)),
                "f1": float(f1[place]),
            }
            for place, label in enumerate(labels)
            if actual[place]
        },
    }
