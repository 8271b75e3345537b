"""Both towers for a CPU: the stock weights and arithmetic, with less work around them."""

from __future__ import annotations

from typing import Any

import paddle
from paddle.distributed.fleet.utils import recompute
from paddle.nn import functional

from ernie_vil_ft.model.fast_layers import feed_forward, layer_norm, linear, swap_middle

_MASKED = -1e4


def image_features(tower: Any, pixel_values: paddle.Tensor) -> paddle.Tensor:
    return features_from(tower, tower.forward_pre(pixel_values), 0)


def image_states(tower: Any, pixel_values: paddle.Tensor, blocks: int) -> paddle.Tensor:
    """After that many blocks, which are not all."""
    return _through(tower.transformer, tower.forward_pre(pixel_values), None, slice(blocks))


def features_from(tower: Any, states: paddle.Tensor, blocks_done: int) -> paddle.Tensor:
    return layer_norm(tower.ln_post, _through(tower.transformer, states, None, slice(blocks_done, None))[:, 0])


def text_states(tower: Any, input_ids: paddle.Tensor) -> paddle.Tensor:
    """The [CLS] state alone, as a sequence of one token."""
    padding = (input_ids == tower.pad_token_id).astype("float32").unsqueeze([1, 2]) * _MASKED
    # The gradient of the stock look-up takes sixty times as long as gather's.
    words = paddle.gather(tower.embeddings.word_embeddings.weight, input_ids.flatten()).reshape([*input_ids.shape, -1])
    return _through(tower.encoder, tower.embeddings(inputs_embeds=words), padding, slice(None))


def _through(encoder: Any, states: paddle.Tensor, mask: paddle.Tensor | None, blocks: slice) -> paddle.Tensor:
    for number, block in list(enumerate(encoder.layers, 1))[blocks]:

        def run(states: paddle.Tensor, block: Any = block, is_last: bool = number == len(encoder.layers)) -> Any:
            return _block(block, states, mask, is_last)

        saves_memory = getattr(encoder, "enable_recompute", False) and not states.stop_gradient
        states = recompute(run, states) if saves_memory else run(states)
    return states


def _block(block: Any, states: paddle.Tensor, mask: paddle.Tensor | None, is_last: bool) -> paddle.Tensor:
    norms_first = block.normalize_before
    context = queries = layer_norm(block.norm1, states) if norms_first else states
    if is_last:
        # Only the first token leaves the tower.
        states, queries = states[:, :1], context[:, :1]
    states = states + block.dropout1(_attend(block.self_attn, queries, context, mask))
    states = states if norms_first else layer_norm(block.norm1, states)
    states = states + block.dropout2(feed_forward(block, layer_norm(block.norm2, states) if norms_first else states))
    return states if norms_first else layer_norm(block.norm2, states)


def _attend(attention: Any, queries: paddle.Tensor, context: paddle.Tensor, mask: paddle.Tensor | None) -> Any:
    def by_head(layer: Any, states: paddle.Tensor) -> paddle.Tensor:
        return swap_middle(linear(layer, states).reshape([0, 0, attention.num_heads, attention.head_dim]))

    query = by_head(attention.q_proj, queries) * attention.head_dim**-0.5
    logits = paddle.matmul(query, by_head(attention.k_proj, context), transpose_y=True)
    weights = functional.softmax(logits if mask is None else logits + mask)
    weights = functional.dropout(weights, attention.dropout, training=attention.training)
    mixed = swap_middle(paddle.matmul(weights, by_head(attention.v_proj, context)))
    return linear(attention.out_proj, mixed.reshape([0, 0, -1]))
