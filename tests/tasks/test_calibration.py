import numpy as np
import pytest

from ernie_vil_ft.tasks.calibration import PrecisionCurve, calibration_error, fit_logit_scale, groups_needed
from ernie_vil_ft.tasks.classifier import softmax


def answers_of_a_model(count, scale, seed):
    """Cosines, with true classes drawn from their softmax at `scale`."""
    random = np.random.default_rng(seed)
    cosines = random.normal(0.2, 3 / scale, (count, 8)).astype(np.float32)
    truth = np.argmax(scale * cosines + random.gumbel(size=cosines.shape), axis=1)
    return cosines, truth


@pytest.mark.parametrize("scale", [5, 74, 300])
def test_the_fit_finds_the_true_scale(scale):
    assert fit_logit_scale(*answers_of_a_model(5000, scale, seed=0)) == pytest.approx(scale, rel=0.05)


def test_a_few_right_answers_do_not_make_the_model_certain():
    cosines = np.tile(np.float32([0.3, 0.1]), (18, 1))
    scale = fit_logit_scale(cosines, np.zeros(18, int))
    assert softmax(scale * cosines)[0, 0] == pytest.approx(19 / 20, abs=1e-3)


def test_the_calibration_error_weighs_each_bins_gap():
    confidence = np.array([1.0, 1.0, 1.0, 1.0, 0.5, 0.5])
    is_right = np.array([True, True, True, False, True, True])
    assert calibration_error(confidence, is_right) == pytest.approx(4 / 6 * 0.25 + 2 / 6 * 0.5, abs=1e-4)


def test_a_threshold_from_a_small_split_keeps_its_promise_on_new_images():
    def confidence_and_rightness(count, seed):
        cosines, truth = answers_of_a_model(count, 50, seed)
        return softmax(50 * cosines).max(axis=1), cosines.argmax(axis=1) == truth

    new_confidence, new_is_right = confidence_and_rightness(50_000, seed=0)
    precisions = []
    for seed in range(1, 201):
        threshold = PrecisionCurve.of(*confidence_and_rightness(200, seed), np.arange(200)).threshold_for(0.9)
        if threshold is not None:
            precisions.append(new_is_right[new_confidence >= threshold].mean())
    assert len(precisions) > 100
    assert np.mean(np.array(precisions) >= 0.9) >= 0.85


@pytest.mark.parametrize("precision", [0.8, 0.95, 0.99])
def test_groups_needed_is_the_fewest_that_can_promise_a_precision(precision):
    def threshold(count):
        """However many photos each group has."""
        groups = np.arange(count).repeat(10)
        return PrecisionCurve.of(np.full(len(groups), 0.9), np.ones(len(groups), bool), groups).threshold_for(precision)

    assert threshold(groups_needed(precision)) == pytest.approx(min(precision, 0.9), abs=0.02)
    assert threshold(groups_needed(precision) - 1) is None


def test_equal_confidences_are_accepted_together():
    curve = PrecisionCurve.of(np.array([0.5, 0.9, 0.9, 0.2]), np.array([True, True, False, False]), np.arange(4))
    assert curve.points() == [
        {"threshold": 0.9, "coverage": 0.5, "precision": 0.5},
        {"threshold": 0.5, "coverage": 0.75, "precision": 2 / 3},
        {"threshold": 0.2, "coverage": 1.0, "precision": 0.5},
    ]
