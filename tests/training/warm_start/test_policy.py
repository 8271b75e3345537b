from dataclasses import replace
from pathlib import Path

import pytest

from ernie_vil_ft.data.split import Sample, Split
from ernie_vil_ft.training.warm_start.policy import Situation, chance_adjusted_score, choose_policy, explain

CLASSES = Situation(
    base_score=0.0,
    is_random=False,
    embed_dim=768,
    is_lora=False,
    tunes_images=False,
    tunes_text=True,
    has_layer_decay=False,
    has_classes_only=True,
)
GOOD = {"base_score": 0.4}
CAPTIONS = {"has_classes_only": False}
FULL = {"tunes_images": True, "has_layer_decay": True}
TINY = {"is_random": True}


@pytest.mark.parametrize(
    ("changes", "fit", "learning_rate"),
    [
        ({}, "discriminant", 1e-5),
        ({"base_score": 0.39}, "discriminant", 1e-5),
        (GOOD, "discriminant", 5e-6),
        ({"embed_dim": 384}, "discriminant", 2e-5),
        ({"is_lora": True, "tunes_images": True}, "discriminant", 2e-4),
        (FULL, "discriminant", 1.5e-5),
        ({**FULL, **GOOD}, "discriminant", 7.5e-6),
        ({"tunes_images": True}, "discriminant", 5e-6),
        ({**FULL, "tunes_text": False}, "none", 1.5e-5),
        ({**FULL, "tunes_text": False, "align": True}, "discriminant", 1.5e-5),
        (CAPTIONS, "ridge", 1e-5),
        ({**CAPTIONS, **FULL}, "ridge", 1.5e-5),
        ({**CAPTIONS, **GOOD}, "none", 5e-6),
        ({**CAPTIONS, **GOOD, "align": True}, "ridge", 5e-6),
        ({"align": False}, "none", 1e-5),
        ({**GOOD, "learning_rate": 1e-6}, "discriminant", 1e-6),
        ({**GOOD, "learning_rate": 5e-6}, "discriminant", 5e-6),
        ({**TINY, "tunes_images": True}, "none", 1e-3),
        ({**TINY, **GOOD}, "discriminant", 1e-5),
    ],
)
def test_the_policy(changes, fit, learning_rate):
    policy = choose_policy(replace(CLASSES, **changes))
    assert (policy.fit, policy.learning_rate) == (fit, pytest.approx(learning_rate))


def test_the_explanation_gives_the_cause_and_the_learning_rate():
    situation = replace(CLASSES, **GOOD, **CAPTIONS)
    text = explain(situation, choose_policy(situation)).text
    assert "well aligned" in text and "5e-06" in text


def captioned(count):
    samples = [Sample(str(row), str(row), None, (f"图 {row}",), Path(), None, row) for row in range(count)]
    return Split("valid", Path(), samples, (), ())


@pytest.mark.parametrize(("accuracy", "adjusted"), [(0.5, 0), (0.8, 0), (0.9, 0.5), (1, 1)])
def test_naming_the_largest_class_counts_as_guessing(accuracy, adjusted):
    scores = {"accuracy": accuracy, "per_class": {"a": {"samples": 8}, "b": {"samples": 2}}}
    assert chance_adjusted_score(scores, captioned(10)) == pytest.approx(adjusted)


@pytest.mark.parametrize(("captions", "adjusted"), [(10, (0.4 - 0.1) / 0.9), (100, (0.7 - 0.1) / 0.9), (1, 0.4)])
def test_captions_are_judged_by_recall_at_10_where_there_are_enough(captions, adjusted):
    scores = {"mean_recall": 0.5, "image_to_text": {"r1": 0.4, "r10": 0.7}}
    assert chance_adjusted_score(scores, captioned(captions)) == pytest.approx(adjusted)
