"""What an export takes from a loaded model: its weights, a steady first norm, and the vectors to check against.

Where position embeddings dwarf the patches, as in the stand-in models, the image tower's first norm takes a small
difference of large numbers. In float32 each runtime then errs by nearly 1e-4 in its own way, and no export could be
checked to 1e-4. So an export gets a form that needs no such difference, and is checked against the source with this
one norm in float64.
"""

from __future__ import annotations

from dataclasses import asdict
from typing import Any

import numpy as np
import paddle

from ernie_vil_ft.core.vectors import Vectors, l2_normalize
from ernie_vil_ft.encoders.tower_weights import Array, TextWeights, TowerWeights, first_norm_constants
from ernie_vil_ft.model.dual_encoder import DualEncoder, Tower
from ernie_vil_ft.model.runtime import PADDLE_LOCK, computing_on


def image_weights(network: DualEncoder) -> TowerWeights:
    """A copy of the image tower's weights."""
    return _weights(network.image)


def text_weights(network: DualEncoder) -> TextWeights:
    """A copy of the text tower's weights."""
    tower = network.text
    return TextWeights(**vars(_weights(tower)), padding_token=network.padding_token, task_id=tower.config.task_id)


def exact_image_vectors(network: DualEncoder, pixel_values: Array) -> Vectors:
    """Unit vectors from the stock image tower, with its first norm in float64."""
    tower = network.image
    with computing_on("cpu"), paddle.no_grad():
        network.eval()
        states = float64_norm(tower.module, patch_tokens(tower.module, paddle.to_tensor(pixel_values)))
        for block in tower.blocks:
            states = block(states)
        return l2_normalize(tower.head(states[:, 0]).numpy())


def _weights(tower: Tower) -> TowerWeights:
    with PADDLE_LOCK:
        arrays = {name: np.array(param) for name, param in tower.module.named_parameters()}
    return TowerWeights(
        arrays=arrays,
        blocks=len(tower.blocks),
        heads=tower.config.num_attention_heads,
        activation=tower.config.hidden_act,
        epsilon=tower.epsilon,
    )


def patch_tokens(tower: Any, pixel_values: paddle.Tensor) -> paddle.Tensor:
    """The class token and the patches, before positions are added."""
    patches = tower.conv1(pixel_values).flatten(2).transpose([0, 2, 1])
    class_token = tower.class_embedding.unsqueeze([0, 1]).expand([patches.shape[0], -1, -1])
    return paddle.concat([class_token, patches], axis=1)


def float64_norm(tower: Any, tokens: paddle.Tensor) -> paddle.Tensor:
    """Add the positions and normalize, in float64."""
    norm = tower.ln_pre
    states = tokens.numpy().astype(np.float64) + tower.positional_embedding.weight.numpy()
    centered = states - states.mean(-1, keepdims=True)
    normalized = centered / np.sqrt(states.var(-1, keepdims=True) + norm._epsilon)
    return paddle.to_tensor((normalized * norm.weight.numpy() + norm.bias.numpy()).astype(np.float32))


class SteadyNorm(paddle.nn.Layer):
    """Adds the positions and normalizes, in float32.

    What the positions alone would give is worked out beforehand. The graph adds what the tokens change.
    """

    def __init__(self, tower: Any) -> None:
        super().__init__()
        norm = tower.ln_pre
        positions = tower.positional_embedding.weight.numpy()
        constants = first_norm_constants(positions, norm.weight.numpy(), norm.bias.numpy(), norm._epsilon)
        for name, value in asdict(constants).items():
            initializer = paddle.nn.initializer.Assign(value)
            setattr(self, name, self.create_parameter(list(value.shape), default_initializer=initializer))

    def forward(self, tokens: paddle.Tensor) -> paddle.Tensor:
        change = (tokens - tokens @ self.averaging) / self.std
        added_variance = (change * (change + 2.0 * self.normalized)) @ self.averaging
        growth = (added_variance + 1.0).sqrt()
        excess = added_variance / (growth + 1.0)  # This is growth - 1.
        return self.output + self.gain * (change - self.normalized * excess) / growth
