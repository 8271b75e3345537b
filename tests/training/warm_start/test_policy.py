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
    has_free_captions=False,
    images=1000,
)
GOOD = {"base_score": 0.4}
CAPTIONS = {"has_free_captions": True}
FULL = {"tunes_images": True, "has_layer_decay": True}
TINY = {"is_random": True}


@pytest.mark.parametrize(
    ("changes", "fit", "halves_scale", "learning_rate"),
    [
        ({}, "gradient", False, 1e-5),
        ({"base_score": 0.39}, "gradient", False, 1e-5),
        (GOOD, "gradient", False, 5e-6),
        ({"embed_dim": 384}, "gradient", False, 2e-5),
        ({"is_lora": True, "tunes_images": True}, "gradient", False, 2e-4),
        (FULL, "gradient", True, 1.5e-5),
        ({**FULL, **GOOD}, "gradient", False, 7.5e-6),
        ({"tunes_images": True}, "gradient", True, 5e-6),
        ({**FULL, "tunes_text": False}, "none", False, 1.5e-5),
        ({**FULL, "tunes_text": False, "align": True}, "gradient", True, 1.5e-5),
        (CAPTIONS, "ridge", False, 1e-5),
        ({**CAPTIONS, **FULL}, "ridge", False, 1.5e-5),
        ({**CAPTIONS, "images": 99}, "gradient", False, 1e-5),
        ({**CAPTIONS, **GOOD}, "none", False, 5e-6),
        ({**CAPTIONS, **GOOD, "align": True}, "ridge", False, 5e-6),
        ({"align": False}, "none", False, 1e-5),
        ({**GOOD, "learning_rate": 1e-6}, "gradient", False, 1e-6),
        ({**GOOD, "learning_rate": 5e-6}, "gradient", False, 5e-6),
        ({**TINY, "tunes_images": True}, "none", False, 1e-3),
        ({**TINY, **GOOD}, "gradient", False, 1e-5),
    ],
)
def test_the_policy(changes, fit, halves_scale, learning_rate):
    policy = choose_policy(replace(CLASSES, **changes))
    assert (policy.fit, policy.halves_scale, policy.learning_rate) == (fit, halves_scale, pytest.approx(learning_rate))


@pytest.mark.parametrize(
    ("changes", "strength"),
    [({}, 1), ({"base_score": 0.5}, 0.25), ({"base_score": 1}, 0.01), ({**TINY, "base_score": 0.5}, 1)],
)
def test_a_better_model_is_moved_less(changes, strength):
    assert choose_policy(replace(CLASSES, **changes)).strength == strength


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
