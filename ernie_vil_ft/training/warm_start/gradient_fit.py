"""Lines the text vectors up with the data before the towers are tuned.

A learning rate that moves text vectors far enough for a badly aligned model would wreck a good one. So that move is
made here, in the text pooler alone and on frozen features, where a step takes milliseconds, and only as far as the
model needs. The towers then get a gentle learning rate either way.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import paddle
from numpy.typing import NDArray

from ernie_vil_ft.core.messages import message
from ernie_vil_ft.core.observer import Observer
from ernie_vil_ft.core.vectors import Vectors
from ernie_vil_ft.data.sampler import positive_mask
from ernie_vil_ft.data.split import Split
from ernie_vil_ft.model.encoder import PaddleEncoder
from ernie_vil_ft.training.loss import contrastive_loss

_STEPS = 200
_BATCH = 512
_LOGIT_RATE = 3.0
_MIN_ASSUMED_SCALE = 15
_RIDGE = 0.03


def fit_pooler(
    encoder: PaddleEncoder, split: Split, images: Vectors, strength: float, seed: int, observer: Observer
) -> None:
    """Take gradient steps on the text pooler. `images` holds the vectors of the split's samples."""
    pooler = encoder.network.pooler()
    states = encoder.text_states(split.captions).astype(np.float64)
    projection, offset = _whitening(states)
    inputs = paddle.to_tensor((states @ projection + offset).astype(np.float32))
    weight = paddle.to_tensor(pooler[:-1])
    bias = paddle.to_tensor(pooler[-1])
    start = paddle.nn.functional.linear(paddle.to_tensor(states.astype(np.float32)), weight, bias)
    change = paddle.zeros([inputs.shape[1], start.shape[1]])
    change.stop_gradient = False
    # Steps are sized by their effect on the logits: that grows with the scale, and shrinks with the vectors' length.
    output_size = start.tanh().square().mean().sqrt().item()
    learning_rate = strength * _LOGIT_RATE / max(encoder.logit_scale, _MIN_ASSUMED_SCALE) * output_size
    schedule = paddle.optimizer.lr.CosineAnnealingDecay(learning_rate, _STEPS)
    optimizer = paddle.optimizer.Adam(schedule, parameters=[change])
    index_of = {caption: index for index, caption in enumerate(split.captions)}
    random = np.random.default_rng(seed)
    with observer.progress(message("warm-start-progress", "Warm start").text, _STEPS, "step") as advance:
        for _ in range(_STEPS):
            rows: Sequence[int] = random.choice(len(split), min(_BATCH, len(split)), replace=False).tolist()
            captions, matches = positive_mask(split, rows, random)
            drawn = paddle.to_tensor([index_of[caption] for caption in captions])
            texts = paddle.tanh(paddle.gather(start, drawn) + paddle.gather(inputs, drawn) @ change)
            targets = paddle.to_tensor(matches.astype(np.float32))
            contrastive_loss(paddle.to_tensor(images[rows]), texts, encoder.logit_scale, targets).backward()
            optimizer.step()
            optimizer.clear_grad()
            schedule.step()
            advance(1)
    encoder.network.set_pooler(pooler + np.vstack([projection @ change.numpy(), offset @ change.numpy()]))


def _whitening(states: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """An affine map under which the captions' states are uncorrelated, with a mean squared length of 1.

    Prompts that differ in one word have nearly equal states, which plain gradient steps would be slow to part. The
    ridge spares the directions in which they hardly differ, so the weights stay small. The last input is a constant.
    """
    center = states.mean(axis=0)
    _, spreads, directions = np.linalg.svd(states - center, full_matrices=False)
    gains = spreads / (spreads**2 + _RIDGE * np.mean(spreads**2) + 1e-12)
    projection = np.c_[directions.T * gains, np.zeros(len(center))]
    offset = -center @ projection
    offset[-1] = len(states) ** -0.5
    length = np.sqrt(np.square(states @ projection + offset).sum(axis=1).mean())
    return projection / length, offset / length
