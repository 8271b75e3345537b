"""Whether one model is better than another on the same samples, in figures and in plain sentences."""

from __future__ import annotations

import math
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from ernie_vil_ft.core.language import Language, speaking
from ernie_vil_ft.core.messages import Message, localized, message, phrase
from ernie_vil_ft.formats.results.scores import Comparison, Verdict
from ernie_vil_ft.tasks.registry import METRICS

_Z_95 = 1.959964

_SPLIT_TITLES = {"train": phrase("training"), "valid": phrase("validation"), "test": phrase("test")}


def compare(baseline: ArrayLike, tuned: ArrayLike) -> Comparison:
    """Compare two models' scores for every sample, such as 1 for right and 0 for wrong.

    The 95% interval is Agresti and Min's for paired proportions: a normal one, after adding half a sample to each of
    the four outcomes. A plain or bootstrap interval has no width when all of a few samples move alike.
    """
    before = np.asarray(baseline, dtype=np.float64)
    after = np.asarray(tuned, dtype=np.float64)
    changes = after - before
    padded_count = len(changes) + 2
    center = changes.sum() / padded_count
    margin = _Z_95 * math.sqrt(np.square(changes).sum() + 1 - padded_count * center**2) / padded_count
    low = max(-1.0, float(center - margin))
    high = min(1.0, float(center + margin))
    return Comparison(
        samples=len(changes),
        before=float(before.mean()),
        after=float(after.mean()),
        change=float(changes.mean()),
        interval=[low, high],
        outcome=_outcome(low, high),
    )


def _outcome(low: float, high: float) -> Literal["better", "worse", "unclear"]:
    if low > 0:
        return "better"
    if high < 0:
        return "worse"
    return "unclear"


def split_title(split: str) -> str:
    """What to call a split for a person."""
    return _SPLIT_TITLES.get(split, split)


def verdict_text(verdict: Verdict | None, language: Language | None = None) -> str:
    """The verdict as a Text, or as a plain str in `language`."""
    text = _verdict_message(verdict).text
    if language is None:
        return text
    with speaking(language):
        return localized(text)


def verdict_headline(verdict: Verdict) -> Message:
    """The verdict's first sentence, which has no figures."""
    if verdict["outcome"] == "better":
        return message("verdict-better", "The model got better.")
    if verdict["outcome"] == "worse":
        return message("verdict-worse", "The model got worse.")
    change = round(verdict["change"], 9)
    if change > 0:
        return message("verdict-unclear-gain", "The gain may be noise: more held-out images would tell.")
    if change < 0:
        return message("verdict-unclear-drop", "The model may have got worse, though the drop may be noise.")
    return message("verdict-level", "The model scores the same as before.")


def _verdict_message(verdict: Verdict | None) -> Message:
    if verdict is None:
        return message("no-verdict", "There is no verdict: the data has no validation or test split.")
    low, high = verdict["interval"]
    figures = message(
        "verdict",
        "{headline} On {samples:,} {split} images, {metric} went from {before:.3f} to {after:.3f}: a change of "
        "{change:+.3f} (95% interval {low:+.3f} to {high:+.3f}).",
        headline=verdict_headline(verdict),
        samples=verdict["samples"],
        split=split_title(verdict["split"]),
        metric=METRICS[verdict["metric"]],
        before=verdict["before"],
        after=verdict["after"],
        change=verdict["change"],
        low=low,
        high=high,
    )
    if not verdict["chose_checkpoint"]:
        return figures
    return message(
        "verdict-on-validation",
        "{verdict} The validation split also chose the checkpoint, which flatters it: a test split would not.",
        verdict=figures,
    )
