"""Lines the text pooler up with captions or tags, in closed form.

With a caption or five for each picture, gradient steps on the pooler learn the training pairs by heart. A ridge
regression from text states to image vectors does not. Three things make it better at ranking:

- The images are partly whitened, or their few strongest directions would decide every match.
- Text vectors stay at right angles to the mean image, or some captions would score high with every picture.
- The penalty, and how much of the old pooler to keep, are chosen on a held-out part of the training images.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ernie_vil_ft.core.vectors import Vectors, l2_normalize
from ernie_vil_ft.data.split import Split
from ernie_vil_ft.model.dual_encoder import Affine
from ernie_vil_ft.model.encoder import PaddleEncoder
from ernie_vil_ft.tasks.captions import retrieval_scores
from ernie_vil_ft.tasks.tags import precision_at_each

# Penalties are in units of the mean variance.
_TEXT_PENALTIES = (0.03, 0.1, 0.3, 1.0, 3.0)
_IMAGE_PENALTY = 3.0
# How much of the pooler is the regression's. The rest is the base model's.
_NEW_SHARES = (0.0, 0.5, 0.8, 1.0)
# Small enough for the pooler's tanh to stay nearly linear.
_OUTPUT_STD = 0.25
# A sharper one would have the towers work only on the few training pairs that the fit gets wrong.
_LOGIT_SCALE = 12.0
_FOLDS = 5
_MAX_HELD_OUT = 1000


@dataclass(frozen=True)
class _Pairs:
    """Each caption's state, each image's vector, and the numbers of each image's captions."""

    states: Vectors
    images: Vectors
    captions_of: list[list[int]]
    # Whether a text stands for many images, as a class's does. Recall then soon reaches 1, and tells no more.
    texts_repeat: bool


def regress_pooler(encoder: PaddleEncoder, split: Split, images: Vectors, seed: int) -> None:
    """Set the text pooler by ridge regression. `images` holds the vectors of the split's samples."""
    old = encoder.network.pooler()
    captioned = [row for row, captions in enumerate(split.true_captions) if captions]
    split = split.select(captioned)
    images = images[captioned]
    index_of = {caption: index for index, caption in enumerate(split.captions)}
    captions_of = [sorted(map(index_of.__getitem__, captions)) for captions in split.true_captions]
    pairs = _Pairs(encoder.text_states(split.captions), images, captions_of, split.captions_repeat)

    recalls = _held_out_recalls(pairs, old, _folds(split, seed))
    penalty_index, share_index = divmod(int(recalls.argmax()), len(_NEW_SHARES))
    new = _ridge_fits(pairs, np.arange(len(split)))[penalty_index]
    share = _NEW_SHARES[share_index]
    encoder.network.set_pooler(old + share * (new - old))
    if share > 0.5 and encoder.logit_scale > _LOGIT_SCALE:
        encoder.set_logit_scale(_LOGIT_SCALE)


def _folds(split: Split, seed: int) -> NDArray[Any]:
    """Each sample's fold. They go by group, so that no photo is judged by a fit that has seen its like."""
    return np.random.default_rng(seed).permutation(split.groups.max() + 1)[split.groups] % _FOLDS


def _held_out_recalls(pairs: _Pairs, old: Affine, folds: NDArray[Any]) -> NDArray[Any]:
    """A table of penalties by shares. With much data, fewer folds are enough."""
    recalls = np.zeros((len(_TEXT_PENALTIES), len(_NEW_SHARES)))
    fold_count = min(_FOLDS, max(1, _FOLDS * _MAX_HELD_OUT // len(folds)))
    for fold in range(fold_count):
        held_out = np.flatnonzero(folds == fold)[:_MAX_HELD_OUT]
        fitted = np.flatnonzero(folds != fold)
        if not len(held_out) or not len(fitted):
            continue
        for row, new in enumerate(_ridge_fits(pairs, fitted)):
            recalls[row] += [_recall(old + share * (new - old), pairs, held_out) for share in _NEW_SHARES]
    return recalls


def _ridge_fits(pairs: _Pairs, rows: NDArray[Any]) -> list[Affine]:
    """A fit on the images of `rows` for each penalty."""
    image_rows = np.repeat(rows, [len(pairs.captions_of[row]) for row in rows])
    text_rows = np.concatenate([pairs.captions_of[row] for row in rows])
    text_mean = pairs.states[text_rows].mean(axis=0)
    image_mean = pairs.images[image_rows].mean(axis=0)
    texts = pairs.states[text_rows] - text_mean
    targets = pairs.images[image_rows] - image_mean
    text_moments = (texts.T @ texts).astype(np.float64)
    image_moments = (targets.T @ targets).astype(np.float64)
    wanted = np.linalg.solve(_penalized(image_moments, _IMAGE_PENALTY), targets.T @ texts).T
    mean_direction = l2_normalize(image_mean)
    wanted -= np.outer(wanted @ mean_direction, mean_direction)
    fits = []
    for penalty in _TEXT_PENALTIES:
        weight = np.linalg.solve(_penalized(text_moments, penalty), wanted)
        output_std = np.sqrt(np.sum(weight * (text_moments @ weight)) / texts.size)
        fits.append(np.vstack([weight, -(text_mean @ weight)]) * _OUTPUT_STD / max(output_std, 1e-12))
    return fits


def _penalized(moments: NDArray[Any], penalty: float) -> NDArray[Any]:
    return moments + (penalty * np.trace(moments) / len(moments) + 1e-12) * np.eye(len(moments))


def _recall(pooler: Affine, pairs: _Pairs, rows: NDArray[Any]) -> float:
    """The mean recall among the images of `rows` and their captions, plus mean average precision if those repeat."""
    captions = np.unique(np.concatenate([pairs.captions_of[row] for row in rows]))
    pooler = pooler.astype(np.float32)
    texts = l2_normalize(np.tanh(pairs.states[captions] @ pooler[:-1] + pooler[-1]))
    answers = [np.searchsorted(captions, pairs.captions_of[row]).tolist() for row in rows]
    scores, _ = retrieval_scores(pairs.images[rows], texts, answers)
    if not pairs.texts_repeat:
        return float(scores["mean_recall"])
    is_match = np.zeros((len(captions), len(rows)), bool)
    for row, answer in enumerate(answers):
        is_match[answer, row] = True
    precisions = map(precision_at_each, texts @ pairs.images[rows].T, is_match)
    return float(scores["mean_recall"] + np.mean([each.mean() for each in precisions]))
