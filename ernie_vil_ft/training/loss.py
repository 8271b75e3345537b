"""The contrastive loss, for batches in which an image may match several captions, and a caption several images."""

from __future__ import annotations

import paddle
from paddle.nn import functional

# CLIP's bound on the logit scale, for tuning the image tower. The model's own clip does nothing.
MAX_TRAINING_SCALE = 100.0
# Far below any logit, yet finite: an infinity would turn the gradient of a row with no negative into NaN.
_MASKED = -1e4


def contrastive_loss(
    images: paddle.Tensor, texts: paddle.Tensor, scale: paddle.Tensor | float, matches: paddle.Tensor
) -> paddle.Tensor:
    """The symmetric InfoNCE loss. `matches` is the positive mask: an images x texts table of 0 and 1.

    Each matching pair competes with the negatives of its image and with those of its text, never with other matches.
    So a perfect model scores 0 however often captions repeat, and with no repeats this is CLIP's loss.
    """
    cosines = paddle.matmul(functional.normalize(images), functional.normalize(texts), transpose_y=True)
    logits = scale * cosines
    negatives = logits + _MASKED * matches

    def along(axis: int) -> paddle.Tensor:
        pair_losses = functional.softplus(paddle.logsumexp(negatives, axis=axis, keepdim=True) - logits)
        return ((pair_losses * matches).sum(axis) / matches.sum(axis)).mean()

    return (along(1) + along(0)) / 2
