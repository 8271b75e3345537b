"""The warm-start policy: from how good the base model is, how to fit the text pooler and how fast to tune.

Everything here is a pure function.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from ernie_vil_ft.core.messages import Message, message
from ernie_vil_ft.core.names import Tune
from ernie_vil_ft.data.split import Split
from ernie_vil_ft.formats.results.scores import Scores
from ernie_vil_ft.tasks.captions import CAPTIONS
from ernie_vil_ft.tasks.registry import primary_task

Fit = Literal["none", "discriminant", "ridge"]

WELL_ALIGNED = 0.4
_RELEASED_EMBED_DIM = 768
_FROM_SCRATCH_RATE = 1e-3
# At the released size, for a badly aligned model. A well aligned one gets half.
_LEARNING_RATES = {"text": 1e-5, "full": 5e-6, "lora": 2e-4}
# Where early blocks are spared, the last ones can take more.
_LAYER_DECAY_RATE = 1.5e-5


@dataclass(frozen=True)
class Situation:
    """All that the policy depends on."""

    # See `chance_adjusted_score`.
    base_score: float
    is_random: bool
    embed_dim: int
    is_lora: bool
    tunes_images: bool
    tunes_text: bool
    has_layer_decay: bool
    # Classes, with no tags and no other captions.
    has_classes_only: bool
    # The user's own choices.
    align: bool | None = None
    learning_rate: float | None = None

    @property
    def tune(self) -> Tune:
        """What is tuned in effect: whole weights with a frozen image tower count as `text`."""
        if self.is_lora:
            return "lora"
        if self.tunes_images:
            return "full"
        return "text"

    @property
    def is_well_aligned(self) -> bool:
        """Whether the base model already knows much of this data."""
        return self.base_score >= WELL_ALIGNED and not self.is_random

    @property
    def is_from_scratch(self) -> bool:
        """Whether both towers start from random weights, and are tuned."""
        return self.is_random and self.tune == "full"


@dataclass(frozen=True)
class Policy:
    """What to do before tuning, and the peak learning rate of the tuning."""

    fit: Fit
    learning_rate: float

    @property
    def fits(self) -> bool:
        """Whether the text pooler is fitted."""
        return self.fit != "none"


def chance_adjusted_score(scores: Scores, split: Split) -> float:
    """A model's score on a split, rescaled to run from 0 for guessing to 1 for perfect."""
    task = CAPTIONS if split.is_catalog else primary_task(scores)
    score, chance = task.score_and_chance(scores, split)
    if chance >= 1:
        return score
    return max(0.0, (score - chance) / (1 - chance))


def choose_policy(situation: Situation) -> Policy:
    """Decide the warm start and the learning rate."""
    return Policy(fit=choose_fit(situation), learning_rate=choose_learning_rate(situation))


def choose_fit(situation: Situation) -> Fit:
    """How to fit the text pooler, if at all."""
    fits = situation.align
    if fits is None:
        # A regression would reshape every direction of a good model, where classes touch only a few.
        would_harm = situation.is_well_aligned and not situation.has_classes_only
        fits = situation.tunes_text and not situation.is_from_scratch and not would_harm
    if not fits:
        return "none"
    return "discriminant" if situation.has_classes_only else "ridge"


def choose_learning_rate(situation: Situation) -> float:
    """The peak learning rate: the user's, or a gentler one the better and the wider the model is."""
    if situation.learning_rate:
        return situation.learning_rate
    if situation.is_from_scratch:
        return _FROM_SCRATCH_RATE
    rate = _LEARNING_RATES[situation.tune]
    if situation.tune == "full" and situation.has_layer_decay:
        rate = _LAYER_DECAY_RATE
    # Adam moves every weight by about the learning rate, so the effect of a step grows with the width.
    rate = rate * _RELEASED_EMBED_DIM / situation.embed_dim
    if situation.is_well_aligned:
        return rate / 2
    return rate


def explain(situation: Situation, policy: Policy) -> Message:
    """Say what was decided, and why."""
    if situation.is_random:
        base = message("base-is-random", "The base model starts from random weights.")
    elif situation.is_well_aligned:
        base = message("base-is-well-aligned", "The base model is well aligned with this data.")
    else:
        base = message("base-is-badly-aligned", "The base model is badly aligned with this data.")
    if policy.fits:
        return message(
            "warm-start-then-tuning",
            "{base} The text pooler is fitted, and then tuning runs at a learning rate of {learning_rate:.2g}.",
            base=base,
            learning_rate=policy.learning_rate,
        )
    return message(
        "tuning-without-warm-start",
        "{base} Tuning runs at a learning rate of {learning_rate:.2g}.",
        base=base,
        learning_rate=policy.learning_rate,
    )
