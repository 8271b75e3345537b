"""Both towers for a CPU: the stock weights and arithmetic, with less work around them."""

from __future__ import annotations

from functools import partial
from typing import Any

import paddle
from paddle.distributed.fleet.utils import recompute
from paddle.nn import functional

from ernie_vil_ft.encoders.tower_weights import PADDING_LOGIT
from ernie_vil_ft.model.fast_layers import feed_forward, layer_norm, linear, swap_middle


def image_features(tower: Any, pixel_values: paddle.Tensor) -> paddle.Tensor:
    """What the stock get_image_features returns."""
    return features_from(tower, tower.forward_pre(pixel_values), 0)


def image_states(tower: Any, pixel_values: paddle.Tensor, blocks: int) -> paddle.Tensor:
    """The hidden states after that many blocks, which are not all."""
    return _run_blocks(tower.transformer, tower.forward_pre(pixel_values), None, slice(blocks))


def features_from(tower: Any, states: paddle.Tensor, blocks_done: int) -> paddle.Tensor:
    """The image features, from the `image_states` after `blocks_done`."""
    states = _run_blocks(tower.transformer, states, None, slice(blocks_done, None))
    return layer_norm(tower.ln_post, states[:, 0])


def text_states(tower: Any, input_ids: paddle.Tensor) -> paddle.Tensor:
    """The [CLS] state alone, as a sequence of one token."""
    mask = (input_ids == tower.pad_token_id).astype("float32").unsqueeze([1, 2]) * PADDING_LOGIT
    # The gradient of the stock look-up takes sixty times as long as gather's.
    words = paddle.gather(tower.embeddings.word_embeddings.weight, input_ids.flatten())
    states = tower.embeddings(inputs_embeds=words.reshape([*input_ids.shape, -1]))
    return _run_blocks(tower.encoder, states, mask, slice(None))


def _run_blocks(encoder: Any, states: paddle.Tensor, mask: paddle.Tensor | None, chosen: slice) -> paddle.Tensor:
    blocks = list(encoder.layers)
    for block in blocks[chosen]:
        if block.training and getattr(block, "patch_dropout", 0):
            states = _drop_patches(states, block.patch_dropout)
        run = partial(_run_block, block, mask, block is blocks[-1])
        if getattr(encoder, "enable_recompute", False) and not states.stop_gradient:
            states = recompute(run, states)
        else:
            states = run(states)
    return states


def _drop_patches(states: paddle.Tensor, share: float) -> paddle.Tensor:
    """Keep the class token, and a random part of each image's patches."""
    images, tokens, size = states.shape
    kept = max(1, round((tokens - 1) * (1 - share)))
    patches = paddle.argsort(paddle.rand([images, tokens - 1]), axis=1)[:, :kept] + 1
    first_rows = paddle.arange(images).unsqueeze(1) * tokens
    rows = paddle.concat([first_rows, first_rows + patches], axis=1)
    return paddle.gather(states.reshape([-1, size]), rows.flatten()).reshape([images, kept + 1, size])


def _run_block(block: Any, mask: paddle.Tensor | None, is_last: bool, states: paddle.Tensor) -> paddle.Tensor:
    context = states
    if block.normalize_before:
        context = layer_norm(block.norm1, states)
    queries = context
    if is_last:
        # Only the first token leaves the tower.
        states = states[:, :1]
        queries = context[:, :1]
    states = states + block.dropout1(_attend(block.self_attn, queries, context, mask))
    if block.normalize_before:
        return states + block.dropout2(feed_forward(block, layer_norm(block.norm2, states)))
    states = layer_norm(block.norm1, states)
    return layer_norm(block.norm2, states + block.dropout2(feed_forward(block, states)))


def _attend(attention: Any, queries: paddle.Tensor, context: paddle.Tensor, mask: paddle.Tensor | None) -> Any:
    def by_head(layer: Any, states: paddle.Tensor) -> paddle.Tensor:
        return swap_middle(linear(layer, states).reshape([0, 0, attention.num_heads, attention.head_dim]))

    query = by_head(attention.q_proj, queries) * attention.head_dim**-0.5
    logits = paddle.matmul(query, by_head(attention.k_proj, context), transpose_y=True)
    if mask is not None:
        logits = logits + mask
    weights = functional.dropout(functional.softmax(logits), attention.dropout, training=attention.training)
    mixed = swap_middle(paddle.matmul(weights, by_head(attention.v_proj, context)))
    return linear(attention.out_proj, mixed.reshape([0, 0, -1]))
