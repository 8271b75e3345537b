"""What an export takes from a loaded model: its weights, and the vectors to check against. The model is only read."""

from __future__ import annotations

import numpy as np
import paddle

from ernie_vil_ft.core.vectors import Vectors, l2_normalize
from ernie_vil_ft.encoders.tower_weights import Array, TextWeights, TowerWeights
from ernie_vil_ft.model.dual_encoder import DualEncoder, Tower
from ernie_vil_ft.model.first_norm import float64_norm, patch_tokens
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
