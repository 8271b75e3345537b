"""The contrastive loss, and the steps that the fp16 loss scaler skips, which the stock Trainer counts as made."""

from __future__ import annotations

import paddle
from paddle.nn import functional

from ernie_vil_ft.core.errors import input_error
from ernie_vil_ft.core.messages import counted, message
from ernie_vil_ft.core.observer import Observer

# CLIP's bound on the logit scale, for tuning the image tower. The model's own clip does nothing.
MAX_TRAINING_SCALE = 100.0
# Far below any logit, yet finite: an infinity would turn the gradient of a row with no negative into NaN.
_MASKED = -1e4


def contrastive_loss(
    images: paddle.Tensor, texts: paddle.Tensor, scale: paddle.Tensor | float, matches: paddle.Tensor
) -> paddle.Tensor:
    """The symmetric InfoNCE loss. `matches` is the positive mask: an images x texts table of 0 and 1.

    An image may match several captions, and a caption several images. Each matching pair competes with the negatives
    of its image and with those of its text, never with other matches. So a perfect model scores 0 however often
    captions repeat, and with no repeats this is CLIP's loss.
    """
    cosines = paddle.matmul(functional.normalize(images), functional.normalize(texts), transpose_y=True)
    logits = scale * cosines
    negatives = logits + _MASKED * matches

    def along(axis: int) -> paddle.Tensor:
        pair_losses = functional.softplus(paddle.logsumexp(negatives, axis=axis, keepdim=True) - logits)
        # A photo with no tag matches nothing, and is only a negative.
        return ((pair_losses * matches).sum(axis) / matches.sum(axis).clip(min=1)).mean()

    return (along(1) + along(0)) / 2


def lost_every_step(skipped: int, steps: int, warmup_steps: int) -> bool:
    """Whether skipping has left the weights as they were."""
    applied = steps - skipped
    if warmup_steps:
        applied -= 1  # Warm-up starts at a learning rate of 0.
    return skipped > 0 and applied <= 0


def report_skipped_steps(skipped: int, steps: int, warmup_steps: int, observer: Observer) -> None:
    """At the end of a run: warn of any skipped steps, and raise an InputError if no other step changed the model."""
    if lost_every_step(skipped, steps, warmup_steps):
        raise input_error(
            "fp16-skipped-every-step",
            "The gradients overflowed fp16 in {skipped:,} of {steps}, and no step changed the model. It was not saved.",
            fix="start again with --fp16 false, or with a lower --scale_loss.",
            settings=("fp16",),
            skipped=skipped,
            steps=counted(steps, "step"),
        )
    if skipped:
        warning = message(
            "fp16-skipped-steps",
            "The gradients overflowed fp16 in {skipped:,} of {steps}, which were skipped. A few are normal while the "
            "loss scale settles. If there are many, lower --scale_loss or use --fp16 false.",
            skipped=skipped,
            steps=counted(steps, "step"),
        )
        observer.warn(warning)
