"""Chooses how hard to push, from how good the base model already is."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from typing import Any

from ernie_vil_ft.core.train_settings import TrainSettings
from ernie_vil_ft.data.split import Split

_WELL_ALIGNED = 0.4
_RELEASED_WIDTH = 768
_TINY_RATE = 1e-3
# At the released width, by what is tuned and whether the base model is well aligned.
_RATES = {("text", True): 1e-5, ("text", False): 1e-5, ("full", True): 2.5e-6, ("full", False): 5e-6}


@dataclass(frozen=True)
class Approach:
    align: bool
    learning_rate: float
    reason: str


def skill(scores: dict[str, Any], split: Split) -> float:
    """0 for guessing, 1 for perfect."""
    if "accuracy" in scores:
        # Always naming the largest class takes no skill.
        score, chance = scores["accuracy"], max(Counter(one.label for one in split.samples).values()) / len(split)
    else:
        k = 10 if len(split) >= 100 else 1
        score, chance = scores["text_to_image"][f"r{k}"], k / len(split)
    return max(0.0, (score - chance) / (1 - chance)) if chance < 1 else score


def choose_approach(settings: TrainSettings, base_skill: float, width: int, is_random: bool) -> Approach:
    is_good = base_skill >= _WELL_ALIGNED and not is_random
    from_scratch = is_random and settings.tune == "full"
    align = not (is_good or from_scratch) if settings.align is None else settings.align
    # Adam moves every weight by about the rate, so the effect of a step grows with the width.
    usual = _TINY_RATE if from_scratch else _RATES[settings.tune, is_good] * _RELEASED_WIDTH / width
    rate = settings.learning_rate or usual
    state = "starts from random weights" if is_random else f"is {'well' if is_good else 'badly'} aligned with this data"
    first = "the text pooler is fitted first, then " if align else ""
    return Approach(align, rate, f"The base model {state}: {first}tuning runs at a rate of {rate:.2g}.")
