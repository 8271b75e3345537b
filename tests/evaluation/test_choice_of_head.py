from dataclasses import replace

import numpy as np
import pytest

from ernie_vil_ft.core.prompts import ClassPrompts
from ernie_vil_ft.evaluation.calibration import Evidence, beats_its_priors
from ernie_vil_ft.formats.head_file import Head, Mixture
from ernie_vil_ft.tasks.cross_validation import HeldOut, LabelledVectors

CLASSES = [ClassPrompts.from_templates(name, name, ("{}",)) for name in "猫狗"]
RIGHT, WRONG = np.eye(2, dtype=np.float32)


def is_head_chosen(wins, losses):
    """On photos of the first class, of which 50 are answered rightly by both the head and its priors."""
    by_priors = np.array([RIGHT] * 50 + [WRONG] * wins + [RIGHT] * losses)
    by_head = np.array([RIGHT] * 50 + [RIGHT] * wins + [WRONG] * losses)
    count = len(by_head)
    images = LabelledVectors(by_priors, np.zeros(count, int), np.arange(count), np.ones(count, bool))
    statistics = images.statistics(2)
    held_out = HeldOut(np.arange(count), images, by_head, np.zeros((count, 2)))
    untested = replace(images, may_test=~images.may_test)
    evidence = Evidence(statistics, statistics.counts, held_out, held_out, True, False, by_photo=untested)
    mixture = Mixture(weight=1, prior_weight=0, priors=np.eye(2, dtype=np.float32), prior_scale=30, pooler=None)
    return beats_its_priors(Head(None, None, statistics, mixture, None), CLASSES, evidence)


@pytest.mark.parametrize(("wins", "losses"), [(1, 0), (5, 5), (5, 7)])
def test_a_head_within_chance_of_its_priors_is_chosen(wins, losses):
    assert is_head_chosen(wins, losses)


@pytest.mark.parametrize(("wins", "losses"), [(0, 0), (0, 1), (5, 10), (100, 120)])
def test_a_head_that_mends_nothing_or_is_clearly_behind_is_not(wins, losses):
    assert not is_head_chosen(wins, losses)
