"""The image tower for inference on a CPU: the stock weights and arithmetic, with less work around them."""

from __future__ import annotations

from typing import Any

import paddle
from paddle.nn import functional


def image_features(tower: Any, pixel_values: paddle.Tensor) -> paddle.Tensor:
    states = tower.forward_pre(pixel_values)
    blocks = tower.transformer.layers
    for number, block in enumerate(blocks, 1):
        normed = queries = block.norm1(states)
        if number == len(blocks):
            # Only the class token leaves the tower.
            states, queries = states[:, :1], normed[:, :1]
        states = states + _attend(block.self_attn, queries, normed)
        states = states + block.linear2(block.activation(block.linear1(block.norm2(states))))
    return tower.ln_post(states[:, 0])


def _attend(attention: Any, queries: paddle.Tensor, context: paddle.Tensor) -> paddle.Tensor:
    def by_head(states: paddle.Tensor) -> paddle.Tensor:
        return _swap_middle(states.reshape([0, 0, attention.num_heads, attention.head_dim]))

    query = by_head(attention.q_proj(queries) * attention.head_dim**-0.5)
    weights = functional.softmax(paddle.matmul(query, by_head(attention.k_proj(context)), transpose_y=True))
    mixed = _swap_middle(paddle.matmul(weights, by_head(attention.v_proj(context))))
    return attention.out_proj(mixed.reshape([0, 0, -1]))


def _swap_middle(tensor: paddle.Tensor) -> paddle.Tensor:
    """transpose([0, 2, 1, 3]). Paddle's CPU transpose moves one number at a time, and gather moves whole rows."""
    batch, first, second, width = tensor.shape
    rows = paddle.arange(batch * first * second).reshape([batch, first, second]).transpose([0, 2, 1]).flatten()
    return paddle.gather(tensor.reshape([-1, width]), rows).reshape([batch, second, first, width])
