"""Both towers for a CPU: the stock weights and arithmetic, with less work around them.

After the towers come stand-ins for the operators whose CPU kernels are slow, most of all going backward.
"""

from __future__ import annotations

from functools import lru_cache, partial
from typing import Any

import paddle
from paddle.autograd import PyLayer
from paddle.distributed.fleet.utils import recompute
from paddle.nn import functional

from ernie_vil_ft.encoders.tower_weights import PADDING_LOGIT

_QUICK = 1.702


def image_features(tower: Any, pixel_values: paddle.Tensor) -> paddle.Tensor:
    """What the stock get_image_features returns."""
    return features_from(tower, tower.forward_pre(pixel_values), 0)


def image_states(tower: Any, pixel_values: paddle.Tensor, blocks: int) -> paddle.Tensor:
    """The hidden states after that many blocks, which are not all."""
    return _run_blocks(tower.transformer, tower.forward_pre(pixel_values), None, slice(blocks))


def features_from(tower: Any, states: paddle.Tensor, blocks_done: int) -> paddle.Tensor:
    """The image features, from the `image_states` after `blocks_done`."""
    states = _run_blocks(tower.transformer, states, None, slice(blocks_done, None))
    return _layer_norm(tower.ln_post, states[:, 0])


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
        context = _layer_norm(block.norm1, states)
    queries = context
    if is_last:
        # Only the first token leaves the tower.
        states = states[:, :1]
        queries = context[:, :1]
    states = states + block.dropout1(_attend(block.self_attn, queries, context, mask))
    if block.normalize_before:
        return states + block.dropout2(_feed_forward(block, _layer_norm(block.norm2, states)))
    states = _layer_norm(block.norm1, states)
    return _layer_norm(block.norm2, states + block.dropout2(_feed_forward(block, states)))


def _attend(attention: Any, queries: paddle.Tensor, context: paddle.Tensor, mask: paddle.Tensor | None) -> Any:
    def by_head(layer: Any, states: paddle.Tensor) -> paddle.Tensor:
        return _swap_middle(_linear(layer, states).reshape([0, 0, attention.num_heads, attention.head_dim]))

    query = by_head(attention.q_proj, queries) * attention.head_dim**-0.5
    logits = paddle.matmul(query, by_head(attention.k_proj, context), transpose_y=True)
    if mask is not None:
        logits = logits + mask
    weights = functional.dropout(functional.softmax(logits), attention.dropout, training=attention.training)
    mixed = _swap_middle(paddle.matmul(weights, by_head(attention.v_proj, context)))
    return _linear(attention.out_proj, mixed.reshape([0, 0, -1]))


def _linear(layer: Any, inputs: paddle.Tensor) -> paddle.Tensor:
    """Apply a Linear, or PaddleNLP's LoRALinear."""
    operands = (inputs, layer.weight, layer.bias)
    if paddle.is_grad_enabled() and not all(operand.stop_gradient for operand in operands):
        outputs = _Linear.apply(*operands)
    else:
        outputs = _product(*operands)
    if hasattr(layer, "lora_A"):
        return outputs + layer.lora_dropout(inputs) @ layer.lora_A @ (layer.lora_B * layer.scaling)
    return outputs


def _feed_forward(block: Any, inputs: paddle.Tensor) -> paddle.Tensor:
    """Apply a transformer block's two linear layers, with its activation between them."""
    first = block.linear1
    second = block.linear2
    is_quick_gelu = block.activation is getattr(functional, "quick_gelu", None)
    if block.training or paddle.is_grad_enabled() or not is_quick_gelu:
        return _linear(second, block.activation(_linear(first, inputs)))
    # Quick-GELU is silu(kx) / k, and the products can take k in. Not for training: silu's gradient turns NaN below -50.
    inner = paddle.addmm(first.bias.unsqueeze(0), _as_rows(inputs), first.weight, beta=_QUICK, alpha=_QUICK)
    outputs = paddle.addmm(second.bias.unsqueeze(0), functional.silu(inner), second.weight, alpha=1 / _QUICK)
    return outputs.reshape(inputs.shape)


def _as_rows(tensor: paddle.Tensor) -> paddle.Tensor:
    return tensor.reshape([-1, tensor.shape[-1]])


def _product(inputs: paddle.Tensor, weight: paddle.Tensor, bias: paddle.Tensor) -> paddle.Tensor:
    return paddle.addmm(bias.unsqueeze(0), _as_rows(inputs), weight).reshape([*inputs.shape[:-1], -1])


class _Linear(PyLayer):
    """The stock gradient of a broadcast bias takes longer than both matrix products. A product with ones does not."""

    @staticmethod
    def forward(context: Any, inputs: paddle.Tensor, weight: paddle.Tensor, bias: paddle.Tensor) -> paddle.Tensor:
        context.needs_input_gradient = not inputs.stop_gradient
        context.is_tuned = not weight.stop_gradient
        if context.is_tuned:
            context.save_for_backward(weight, inputs)
        else:
            context.save_for_backward(weight)
        return _product(inputs, weight, bias)

    @staticmethod
    def backward(context: Any, gradient: paddle.Tensor) -> tuple[paddle.Tensor | None, ...]:
        weight, *inputs = context.saved_tensor()
        rows = _as_rows(gradient)
        input_gradient = None
        if context.needs_input_gradient:
            input_gradient = paddle.matmul(rows, weight, transpose_y=True).reshape([*gradient.shape[:-1], -1])
        if not context.is_tuned:
            return input_gradient, None, None
        return input_gradient, paddle.matmul(_as_rows(inputs[0]), rows, transpose_x=True), _column_sums(rows)


def _column_sums(rows: paddle.Tensor) -> paddle.Tensor:
    return (paddle.ones([1, rows.shape[0]]) @ rows).flatten()


def _layer_norm(layer: Any, inputs: paddle.Tensor) -> paddle.Tensor:
    """Apply a LayerNorm."""
    if inputs.stop_gradient or not paddle.is_grad_enabled():
        return layer(inputs)
    return _LayerNorm.apply(inputs, layer.weight, layer.bias, layer._epsilon)


class _LayerNorm(PyLayer):
    """The stock CPU gradient is wrong where the norm is frozen, as under LoRA: it leaves the weight out.

    It also takes thirty times as long as the forward pass, mostly in sums that products do better.
    """

    @staticmethod
    def forward(
        context: Any, inputs: paddle.Tensor, weight: paddle.Tensor, bias: paddle.Tensor, epsilon: float
    ) -> paddle.Tensor:
        context.epsilon = epsilon
        context.is_tuned = not weight.stop_gradient
        context.save_for_backward(inputs, weight)
        return functional.layer_norm(inputs, weight.shape, weight, bias, epsilon)

    @staticmethod
    def backward(context: Any, gradient: paddle.Tensor) -> tuple[paddle.Tensor | None, ...]:
        inputs, weight = context.saved_tensor()
        rows = _as_rows(inputs)
        output_gradient = _as_rows(gradient)
        size = weight.shape[0]
        # Products with these take a row's mean, and spread a column over the table, sooner than the plain operators.
        mean = paddle.full([size, 1], 1 / size)
        weighted_mean = weight.unsqueeze(1) / size
        ones = paddle.ones([1, size])

        normalized = functional.layer_norm(rows, [size], epsilon=context.epsilon)
        centered = paddle.addmm(rows, rows @ mean, ones, alpha=-1.0)
        inverse_std = ((centered * centered) @ mean + context.epsilon).rsqrt()
        weight_gradients = output_gradient * normalized
        direct = output_gradient * (inverse_std @ weight.unsqueeze(0))
        through_variance = normalized * ((weight_gradients @ weighted_mean * inverse_std) @ ones)
        through_mean = output_gradient @ weighted_mean * inverse_std
        input_gradient = paddle.addmm(direct - through_variance, through_mean, ones, alpha=-1.0).reshape(gradient.shape)
        if not context.is_tuned:
            return input_gradient, None, None
        return input_gradient, _column_sums(weight_gradients), _column_sums(output_gradient)


def _swap_middle(tensor: paddle.Tensor) -> paddle.Tensor:
    """Swap the two middle axes. Paddle's CPU transpose moves one number at a time, and gather moves whole rows."""
    if tensor.stop_gradient:
        return _swapped(tensor)
    return _Swap.apply(tensor)


class _Swap(PyLayer):
    @staticmethod
    def forward(_: Any, tensor: paddle.Tensor) -> paddle.Tensor:
        return _swapped(tensor)

    @staticmethod
    def backward(_: Any, gradient: paddle.Tensor) -> paddle.Tensor:
        return _swapped(gradient)


def _swapped(tensor: paddle.Tensor) -> paddle.Tensor:
    batch, first, second, size = tensor.shape
    rows = paddle.gather(tensor.reshape([-1, size]), _swapped_rows(batch, first, second))
    return rows.reshape([batch, second, first, size])


@lru_cache(maxsize=16)
def _swapped_rows(batch: int, first: int, second: int) -> paddle.Tensor:
    return paddle.arange(batch * first * second).reshape([batch, first, second]).transpose([0, 2, 1]).flatten()
