"""GradCache: the gradient of a whole contrastive batch, computed in micro-batches and over several processes.

The method is that of Gao, Zhang, Han and Callan, "Scaling Deep Contrastive Learning Batch Size under Memory Limited
Setup", 2021. A contrastive loss does not split into a sum over micro-batches, so plain gradient accumulation would lose
negatives. Instead:

1. Encode every micro-batch without keeping its activations, and gather the embeddings of all processes.
2. Compute the loss of the whole batch, and its gradient with respect to those embeddings.
3. Encode each micro-batch again, with the same dropout, and backpropagate its part of that gradient.

The last micro-batch keeps its activations from step 1, so a batch that fits is encoded only once.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Callable

import numpy as np
import paddle

from ernie_vil_ft.model.runtime import is_out_of_memory
from ernie_vil_ft.training.distributed import ProcessGroup

# Takes the embeddings of all images and of all captions, runs the loss's backward pass, and returns the loss.
LossStep = Callable[[paddle.Tensor, paddle.Tensor], paddle.Tensor]


@dataclass
class GradCacheTower:
    """One tower's work on this process's share of a batch. `encode` takes a slice of that share."""

    encode: Callable[[slice], paddle.Tensor]
    global_rows: int
    is_tuned: bool
    group: ProcessGroup
    micro_batch: int
    seed: Sequence[int]
    _with_activations: paddle.Tensor | None = field(default=None, repr=False)

    def chunks(self) -> list[slice]:
        """The micro-batches of this process's share."""
        # With no row of its own, a process encodes a placeholder, so that all have gradients for the same weights.
        rows = max(1, len(self.group.share(self.global_rows)))
        return [slice(start, min(start + self.micro_batch, rows)) for start in range(0, rows, self.micro_batch)]

    def encode_chunk(self, chunk: slice) -> paddle.Tensor:
        """Encode a micro-batch, with the same dropout each time."""
        entropy = np.random.SeedSequence([*self.seed, self.group.rank, chunk.start])
        paddle.seed(int(entropy.generate_state(1)[0] >> 1))
        return self.encode(chunk)

    def forward(self) -> paddle.Tensor:
        """Step 1: the embeddings of this process's share, cut off from the tower."""
        *early_chunks, last_chunk = self.chunks()
        with paddle.no_grad():
            embeddings = [self.encode_chunk(chunk) for chunk in early_chunks]
        self._with_activations = self.encode_chunk(last_chunk)
        return paddle.concat([*embeddings, self._with_activations.detach()])

    def backward(self, global_gradient: paddle.Tensor) -> None:
        """Step 3: backpropagate this process's part of the gradient of all the embeddings."""
        share = self.group.share(self.global_rows)
        if share:
            # Gradients are averaged over processes. That is right for the temperature, which each computes in full.
            gradient = global_gradient[share.start : share.stop] * self.group.world_size
        else:
            gradient = paddle.zeros_like(global_gradient[:1])
        *early_chunks, last_chunk = self.chunks()
        assert self._with_activations is not None
        self._with_activations.backward(gradient[last_chunk])
        self._with_activations = None
        for chunk in reversed(early_chunks):
            self.encode_chunk(chunk).backward(gradient[chunk])


class OutOfMemory(Exception):
    """Some process ran out of memory, and all of them know."""


def grad_cache_step(images: GradCacheTower, texts: GradCacheTower, loss_step: LossStep) -> paddle.Tensor:
    """Add the batch's gradients to the tuned weights, and return its loss."""
    group = images.group
    towers = (images, texts)
    with _sharing_out_of_memory(group):
        local_embeddings = [tower.forward() for tower in towers]
    global_embeddings = []
    for tower, local in zip(towers, local_embeddings):
        embeddings = group.all_gather(local, tower.global_rows).detach()
        embeddings.stop_gradient = not tower.is_tuned
        global_embeddings.append(embeddings)
    loss = loss_step(*global_embeddings)
    with _sharing_out_of_memory(group):
        for tower, embeddings in zip(towers, global_embeddings):
            if tower.is_tuned:
                tower.backward(embeddings.grad)
    return loss


@contextmanager
def _sharing_out_of_memory(group: ProcessGroup) -> Iterator[None]:
    """Raise OutOfMemory in every process if the block runs out in any."""
    ran_out = False
    try:
        yield
    except Exception as error:
        if not is_out_of_memory(error):
            raise
        ran_out = True
    if group.any(ran_out):
        raise OutOfMemory
