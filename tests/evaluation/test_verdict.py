import numpy as np
import pytest

from ernie_vil_ft.evaluation.verdict import compare, verdict_text


def compare_photos(before, after):
    return compare(before, after, np.arange(len(before)))


@pytest.mark.parametrize(
    ("count", "burst", "gained", "lost"),
    [(20, 1, 0.1, 0.1), (50, 1, 0.2, 0.02), (400, 1, 0.05, 0.03), (60, 8, 0.2, 0.1)],
)
def test_the_interval_holds_the_true_change_19_times_in_20(count, burst, gained, lost):
    moves = np.random.default_rng(0).choice([1, -1, 0], (2000, count), p=[gained, lost, 1 - gained - lost])
    groups = np.arange(count).repeat(burst)
    intervals = np.array([compare(one < 0, one > 0, groups)["interval"] for one in moves.repeat(burst, axis=1)])
    assert 0.935 < np.mean((intervals[:, 0] <= gained - lost) & (gained - lost <= intervals[:, 1])) < 0.985


def test_pairing_shows_a_gain_that_the_totals_alone_would_not():
    before = np.arange(400) < 200
    assert compare_photos(before, np.arange(400) < 212)["outcome"] == "better"
    assert compare_photos(before, np.arange(400) >= 188)["outcome"] == "unclear"


@pytest.mark.parametrize(
    ("before", "after", "words"),
    [
        ([0] * 30, [1] * 30, "got better"),
        ([1] * 30, [0] * 30, "The model got worse"),
        ([0, 0], [1, 1], "may be noise"),
        ([1, 1, 0], [1, 0, 0], "may have got worse"),
        ([1, 0], [1, 0], "the same"),
    ],
)
def test_each_outcome_has_a_plain_sentence(before, after, words):
    verdict = {**compare_photos(before, after), "split": "valid", "metric": "accuracy", "chose_checkpoint": True}
    assert verdict["interval"][0] <= verdict["change"] <= verdict["interval"][1]
    assert words in verdict_text(verdict) and "also chose the checkpoint" in verdict_text(verdict)
    assert f"{verdict['after']:.3f}" in verdict_text(verdict, "zh")
