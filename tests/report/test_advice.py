import pytest

from ernie_vil_ft.report.advice import WeakClass, steps_after_evaluation, steps_after_training, weak_classes
from ernie_vil_ft.report.score_tables import score_tables
from ernie_vil_ft.report.summary import readiness_of

SURE_HALF = {"precision": 0.95, "coverage": 0.5}


def tables_of(confusion):
    per_class = {}
    for label, row in confusion.items():
        samples = sum(row.values())
        per_class[label] = {"samples": samples, "accuracy": row.get(label, 0) / samples, "precision": 1, "f1": 1}
    return score_tables({"confusion": confusion, "per_class": per_class}, {})


LONGER = {"time_limit": "5m", "choice": {"image_blocks": 4}}
STRONG = tables_of({"a": {"a": 100}, "b": {"b": 80, "a": 20}})
WEAK = tables_of({"a": {"a": 7, "b": 1, "c": 2}, "b": {"a": 3}, "c": {"c": 9}})


def verdict(outcome, after=0.99, samples=200):
    return {"outcome": outcome, "after": after, "samples": samples}


def codes(steps):
    return [step.advice.code.removeprefix("next-") for step in steps]


def test_weak_classes_come_worst_first_with_their_commonest_mistake():
    assert weak_classes(WEAK) == [WeakClass("b", 0, 3, "a"), WeakClass("a", 7, 10, "c")]
    assert weak_classes(STRONG) == []


@pytest.mark.parametrize(
    ("verdict", "tables", "automatic", "longer", "expected"),
    [
        (None, STRONG, None, LONGER, ["hold-out"]),
        (verdict("better"), STRONG, None, LONGER, ["evaluate-fresh"]),
        (verdict("better", 0.8), STRONG, SURE_HALF, LONGER, ["min-precision", "last-blocks", "evaluate-fresh"]),
        (verdict("better", 0.8), WEAK, None, None, ["more-photos", "audit", "evaluate-fresh"]),
        (verdict("unclear", samples=20), STRONG, None, None, ["more-images", "evaluate-fresh"]),
        (verdict("worse"), STRONG, None, None, ["keep-base"]),
    ],
)
def test_the_steps_after_training(verdict, tables, automatic, longer, expected):
    assert codes(steps_after_training(verdict, tables, automatic, longer)) == expected


@pytest.mark.parametrize(
    ("unseen", "verdict", "expected"),
    [(0, None, ["use-unseen"]), (200, None, ["try"]), (200, verdict("worse"), ["keep-baseline"])],
)
def test_the_steps_after_an_evaluation(unseen, verdict, expected):
    assert codes(steps_after_evaluation(unseen, verdict, STRONG)) == expected


@pytest.mark.parametrize(
    ("share_right", "samples", "has_gaps", "is_worse", "level", "code"),
    [
        (0.99, 500, False, False, "yes", "ready"),
        (0.9, 500, False, False, "partly", "ready-with-mistakes"),
        (0.99, 500, True, False, "partly", "ready-in-part"),
        (1.0, 20, False, False, "partly", "ready-too-early"),
        (0.65, 500, True, False, "no", "ready-not-alone"),
        (0.99, 500, False, True, "no", "ready-worse"),
    ],
)
def test_only_a_model_with_no_gap_is_ready(share_right, samples, has_gaps, is_worse, level, code):
    readiness = readiness_of(share_right, samples, has_gaps, is_worse)
    assert (readiness.level, readiness.answer.code) == (level, code)
