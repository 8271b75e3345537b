"""The weak classes of a model, and what to do next."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from ernie_vil_ft.core.messages import Message, counted, message
from ernie_vil_ft.evaluation.verdict import WEAK_ACCURACY
from ernie_vil_ft.formats.results.scores import AutomaticShare, Verdict
from ernie_vil_ft.formats.results.training import LongerRun
from ernie_vil_ft.report.score_tables import ScoreTables

# Below this, it is worth trying for more, or answering only when sure.
GOOD_ACCURACY = 0.95
# With fewer images, an accuracy can be off by ten points.
FEW_IMAGES = 100


@dataclass(frozen=True)
class WeakClass:
    """`taken_for` is the class that its images are most often mistaken for. A tag has none."""

    label: str
    right: int
    samples: int
    taken_for: str | None

    @property
    def mistakes(self) -> int:
        """How many of its images were missed."""
        return self.samples - self.right


class NextStep(NamedTuple):
    """Advice, and the command or the flag that goes with it, if any."""

    advice: Message
    command: str = ""


EXPORT = NextStep(
    message("next-export", "Once it is good enough for your use, export it:"), "ernie-ft export --model MODEL"
)


def weak_classes(tables: ScoreTables) -> list[WeakClass]:
    """The classes under WEAK_ACCURACY, worst first."""
    if tables.has_tags:
        rows = sorted((row for row in tables.classes if row.recall < WEAK_ACCURACY), key=lambda row: row.recall)
        return [WeakClass(row.title, round(row.recall * row.samples), row.samples, None) for row in rows]
    taken_for: dict[str, str] = {}
    for pair in tables.pairs:
        taken_for.setdefault(pair.label, pair.predicted)
    weak = []
    for row in tables.classes:
        if row.after < WEAK_ACCURACY and row.title in taken_for:
            weak.append(WeakClass(row.title, round(row.after * row.samples), row.samples, taken_for[row.title]))
    return weak


def steps_after_training(
    verdict: Verdict | None, tables: ScoreTables, automatic: AutomaticShare | None, longer: LongerRun | None
) -> list[NextStep]:
    """What to do with a run that has this verdict and these scores."""
    if verdict is None:
        advice = message("next-hold-out", "Hold out some images to evaluate on, and train again.")
        return [NextStep(advice, "ernie-ft convert PHOTOS --valid-fraction 0.1")]
    steps = []
    if verdict["outcome"] == "worse":
        steps.append(
            NextStep(message("next-keep-base", "Do not use this model. The base model is better on this data."))
        )
    steps += _steps_for_scores(verdict["samples"], tables)
    if automatic and automatic["coverage"] < 1:
        advice = message(
            "next-min-precision", "Where mistakes are costly, accept only sure answers and let a person check the rest."
        )
        steps.append(
            NextStep(advice, f"ernie-ft predict PHOTOS --model MODEL --min-precision {automatic['precision']}")
        )
    if longer and verdict["after"] < GOOD_ACCURACY:
        steps.append(NextStep(longer_advice(longer), f"ernie-ft train --time_limit {longer['time_limit']}"))
    if verdict["outcome"] != "worse":
        advice = message(
            "next-evaluate-fresh", "Before you rely on the model, evaluate it on new photos from real use."
        )
        steps.append(NextStep(advice, "ernie-ft eval --model MODEL --data NEW_PHOTOS --report new.html"))
    return steps


def longer_advice(longer: LongerRun) -> Message:
    """What a longer run would try."""
    choice = longer["choice"]
    if "image_size" in choice:
        return message(
            "next-more-pixels",
            "With more time, a run would tune at {side} pixels, for finer detail:",
            side=choice["image_size"],
        )
    if "image_blocks" in choice:
        return message(
            "next-last-blocks",
            "With more time, a run would tune the last {blocks} of the image tower:",
            blocks=counted(choice["image_blocks"], "block"),
        )
    return message("next-whole-towers", "With more time, a run would tune both towers whole:")


def steps_after_evaluation(unseen_samples: int, verdict: Verdict | None, tables: ScoreTables) -> list[NextStep]:
    """What to do with a model that has these scores on images that it was not trained on."""
    if not unseen_samples:
        return [NextStep(message("next-use-unseen", "Evaluate on photos that the model was not trained on."))]
    steps = _steps_for_scores(unseen_samples, tables)
    if verdict and verdict["outcome"] == "worse":
        return [NextStep(message("next-keep-baseline", "Keep the baseline. It is better on this data.")), *steps]
    return [*steps, NextStep(message("next-try", "Try it in a browser."), "ernie-ft serve --model MODEL")]


def _steps_for_scores(samples: int, tables: ScoreTables) -> list[NextStep]:
    steps = []
    if weak_classes(tables):
        advice = message(
            "next-more-photos",
            "Add more varied photos of the weak classes. If people cannot tell two classes apart, merge them.",
        )
        steps.append(NextStep(advice))
        advice = message("next-audit", "Check the labels: wrong ones make a class weak.")
        steps.append(NextStep(advice, "ernie-ft audit --data DATASET"))
    if samples < FEW_IMAGES:
        advice = message("next-more-images", "Evaluate on more images. With so few, the scores are only rough.")
        steps.append(NextStep(advice))
    return steps
