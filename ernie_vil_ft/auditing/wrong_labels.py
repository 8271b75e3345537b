"""The probability that each label is wrong.

1. kernel_ridge.py scores each sample's classes from the other samples.
2. A softmax turns the scores into probabilities of the true class, and a label is taken to be the true class except
   at some error rate. The softmax's scale and that rate are fitted to the labels by maximum likelihood, so where the
   vectors tell little, little is flagged.
3. People confuse some classes more than others, and label some splits with more care, so expectation-maximisation
   refines the rate for each pair of classes and each split. Bayes' rule then gives the probability that the
   true class is not the label.
4. Wrong labels also mislead their neighbours, so all this is done again without the suspects of the first round.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ernie_vil_ft.auditing.kernel_ridge import Advance, Candidates, Floats, candidates_of, fit_ridge
from ernie_vil_ft.auditing.sampling import Indices
from ernie_vil_ft.core.vectors import Vectors

# How often `advance` hears of each sample.
PASSES = 3
# From this probability on, a label is a suspect.
THRESHOLD = 0.5
_SCALES = np.geomspace(1, 60, 26)
_EM_STEPS = 12
# The share of labels that must be their sample's best class, for a tie between scales to go to the sharpest.
_CLEAR_AGREEMENT = 0.7
# Log-likelihoods this close are within the usual 95% interval.
_LIKELIHOOD_TIE = 2
# The prior on the overall error rate, and how many samples' worth of evidence it is.
_USUAL_ERROR_RATE = 0.05
_RATE_PRIOR_SAMPLES = 10
# How many samples' worth of evidence pulls each class's and each split's rates to the overall one.
_GROUP_PRIOR_SAMPLES = 100


@dataclass(frozen=True)
class LabelDoubts:
    """For each sample, the probability that its label is wrong, and the likeliest other class."""

    probability: Floats
    suggested: Indices


def doubt_labels(vectors: Vectors, labels: Indices, splits: Indices, advance: Advance) -> LabelDoubts:
    """Judge each label. `labels` are the numbers, from 0 and with no gaps, of two or more classes.

    `splits` are numbers too.
    """
    ridge = fit_ridge(vectors, labels, advance)
    first_round = _doubts_from(candidates_of(ridge, labels, np.empty(0, np.int64), advance), splits)
    suspects = np.flatnonzero(first_round.probability >= THRESHOLD)
    return _doubts_from(candidates_of(ridge, labels, suspects, advance), splits)


def _doubts_from(candidates: Candidates, splits: Indices) -> LabelDoubts:
    probabilities = _softmax(candidates, _fit_scale(candidates))
    error_rate, _ = _fit_error_rate(probabilities[:, 0], candidates.class_count)
    posterior = _posterior(candidates, probabilities, error_rate, splits)
    best_rival = 1 + posterior[:, 1:].argmax(axis=1)
    suggested = candidates.classes[np.arange(len(posterior)), best_rival]
    return LabelDoubts(probability=1 - posterior[:, 0], suggested=suggested)


def _fit_scale(candidates: Candidates) -> float:
    likelihoods = np.empty(len(_SCALES))
    for index, scale in enumerate(_SCALES):
        _, likelihoods[index] = _fit_error_rate(_softmax(candidates, scale)[:, 0], candidates.class_count)
    agreement = np.mean(candidates.scores[:, 0] >= candidates.scores[:, 1])
    if agreement < _CLEAR_AGREEMENT:
        return float(_SCALES[likelihoods.argmax()])
    # Where classes lie far apart, "sure, and 5% of the labels are wrong" fits as well as "95% sure, and none is".
    return float(_SCALES[likelihoods >= likelihoods.max() - _LIKELIHOOD_TIE].max())


def _softmax(candidates: Candidates, scale: float) -> Floats:
    """The probability of each candidate. The classes that are not candidates score about 0, and have the rest."""
    highest = candidates.scores.max(axis=1, keepdims=True).clip(min=0)
    odds = np.exp(scale * (candidates.scores - highest))
    unlisted = candidates.class_count - odds.shape[1]
    return odds / (odds.sum(axis=1, keepdims=True) + unlisted * np.exp(-scale * highest))


def _fit_error_rate(label_probability: Floats, class_count: int) -> tuple[float, float]:
    """The share of wrong labels if all errors are equally likely, and the labels' log-likelihood at that rate."""
    rate = _USUAL_ERROR_RATE
    for _ in range(_EM_STEPS):
        if_wrong = rate * (1 - label_probability) / (class_count - 1)
        likelihood = (1 - rate) * label_probability + if_wrong
        wrong = (if_wrong / likelihood).sum()
        rate = (wrong + _USUAL_ERROR_RATE * _RATE_PRIOR_SAMPLES) / (len(likelihood) + _RATE_PRIOR_SAMPLES)
    prior = _USUAL_ERROR_RATE * np.log(rate) + (1 - _USUAL_ERROR_RATE) * np.log(1 - rate)
    return rate, float(np.log(likelihood).sum() + _RATE_PRIOR_SAMPLES * prior)


def _posterior(candidates: Candidates, probabilities: Floats, error_rate: float, splits: Indices) -> Floats:
    """The probability that each candidate is the true class, now that the label is known too."""
    classes = candidates.classes
    class_count = candidates.class_count
    # A rate is the probability of the sample's label, were the candidate its true class.
    even_rates = np.full(classes.shape[1], error_rate / (class_count - 1))
    even_rates[0] = 1 - error_rate
    unlisted = (1 - probabilities.sum(axis=1, keepdims=True)).clip(min=0) * even_rates[1]
    _, pairs = np.unique((classes * class_count + classes[:, :1]).ravel(), return_inverse=True)

    rates = even_rates
    split_odds = np.ones((len(classes), 1))
    for _ in range(_EM_STEPS):
        joint = probabilities * rates
        joint[:, 1:] *= split_odds
        posterior = joint / (joint.sum(axis=1, keepdims=True) + unlisted * split_odds)
        split_odds = _split_odds(1 - posterior[:, 0], splits)[:, None]
        # Each sample's rates come from the others. Among many classes, its own doubt would outweigh the prior and grow.
        pair_sizes = np.bincount(pairs, weights=posterior.ravel())[pairs].reshape(classes.shape) - posterior
        class_sizes = np.bincount(classes.ravel(), weights=posterior.ravel())[classes] - posterior
        rates = (pair_sizes + _GROUP_PRIOR_SAMPLES * even_rates) / (class_sizes + _GROUP_PRIOR_SAMPLES)
    return posterior


def _split_odds(is_wrong: Floats, splits: Indices) -> Floats:
    """For each sample, its split's error rate over that of all splits."""
    overall = max(float(is_wrong.mean()), 1e-9)
    wrong = np.bincount(splits, weights=is_wrong) + _GROUP_PRIOR_SAMPLES * overall
    rates = wrong / (np.bincount(splits) + _GROUP_PRIOR_SAMPLES)
    return rates[splits] / overall
