"""Whether one model is better than another on the same samples, in figures and in plain sentences."""

from __future__ import annotations

import math
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ernie_vil_ft.core.language import Language, speaking
from ernie_vil_ft.core.messages import Message, localized, message, phrase, some
from ernie_vil_ft.formats.results.scores import Comparison, Verdict
from ernie_vil_ft.tasks.registry import METRICS

# A class that is found less often than this is weak.
WEAK_ACCURACY = 0.8

_Z_95 = 1.959964

_SPLIT_TITLES = {"train": phrase("training"), "valid": phrase("validation"), "test": phrase("test")}


def compare(baseline: ArrayLike, tuned: ArrayLike, groups: NDArray[Any]) -> Comparison:
    """Compare two models' scores for every sample, such as 1 for right and 0 for wrong. `groups` numbers their groups.

    The 95% interval is Agresti and Min's for paired proportions: a normal one, after adding half a sample to each of
    the four outcomes. A plain or bootstrap interval has no width when all of a few samples move alike. The photos of a
    group move together, so the variance is that between groups, and the added samples grow with the groups.
    """
    before = np.asarray(baseline, dtype=np.float64)
    after = np.asarray(tuned, dtype=np.float64)
    changes = after - before
    _, groups = np.unique(groups, return_inverse=True)
    # The design effect of a group whose photos correlate by a half.
    added_size = (1 + len(changes) / (groups.max() + 1)) / 2
    padded_count = len(changes) + 2 * added_size
    center = changes.sum() / padded_count
    squares = np.square(np.bincount(groups, weights=changes - center)).sum() + added_size**2 * (1 + 2 * center**2)
    margin = _Z_95 * math.sqrt(squares) / padded_count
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
    if verdict["outcome"] == "better" and verdict.get("never_found"):
        return message("verdict-better-with-gaps", "The model got better overall, but not for every class.")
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


def verdict_figures(verdict: Verdict) -> Message:
    """The verdict's first line."""
    low, high = verdict["interval"]
    return message(
        "verdict",
        "{headline} On {samples:,} {split} images, {metric} went from {before:.3f} to {after:.3f}: a change of "
        "{change:+.3f} (95% interval {low:+.3f} to {high:+.3f}).",
        headline=verdict_headline(verdict),
        samples=verdict["samples"],
        split=split_title(verdict["split"]),
        metric=METRICS[verdict["metric"]].title,
        before=verdict["before"],
        after=verdict["after"],
        change=verdict["change"],
        low=low,
        high=high,
    )


def _verdict_message(verdict: Verdict | None) -> Message:
    if verdict is None:
        return message("no-verdict", "There is no verdict: that takes images that the model was not trained on.")
    sentences = [verdict_figures(verdict)]
    if verdict.get("never_found"):
        sentences.append(never_found_line(verdict))
    if verdict["chose_checkpoint"]:
        sentences.append(
            message(
                "verdict-chose-checkpoint",
                "The validation split also chose the checkpoint, which flatters it: a test split would not.",
            )
        )
    if "method" in verdict:
        sentences.append(method_line(verdict))
    return message("verdict-sentences", "{sentences}", sentences=some(sentences, len(sentences), separator="\n"))


def never_found_line(verdict: Verdict) -> Message:
    """Names the classes of which no image was recognised."""
    labels = some(verdict["never_found"], limit=10)
    return message("verdict-never-found", "It never finds these classes: {labels}.", labels=labels)


def method_line(verdict: Verdict) -> Message:
    """How a run's score was obtained, and what it cannot show."""
    groups = verdict["groups"]
    methods = {
        "cross-validation": message(
            "method-cross-validation",
            "Each photo was scored by a fit that had not seen its group "
            "({groups:,} groups of photos that belong together).",
            groups=groups,
        ),
        "held-out-groups": message(
            "method-held-out-groups",
            "The score is from {groups:,} groups of photos that belong together, held out whole.",
            groups=groups,
        ),
        "given-split": message(
            "method-given-split", "The score is from the data's own split, less any copies of training photos."
        ),
        "random-split": message(
            "method-random-split",
            "This dataset was split photo by photo, which flatters the score: "
            "convert it again to hold out whole groups.",
        ),
    }
    return message(
        "method-and-limit",
        "{method} Only fresh photos can show how it does with a new camera or in a new shop.",
        method=methods[verdict["method"]],
    )
