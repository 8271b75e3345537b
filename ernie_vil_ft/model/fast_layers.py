"""Stand-ins for operators whose CPU kernels are slow, most of all going backward."""

from __future__ import annotations

from functools import lru_cache
from typing import Any

import paddle
from paddle.autograd import PyLayer
from paddle.nn import functional

_QUICK = 1.702


def linear(layer: Any, inputs: paddle.Tensor) -> paddle.Tensor:
    """`layer` is a Linear, or PaddleNLP's LoRALinear."""
    operands = (inputs, layer.weight, layer.bias)
    needs_gradient = paddle.is_grad_enabled() and not all(one.stop_gradient for one in operands)
    outputs = _Linear.apply(*operands) if needs_gradient else _product(*operands)
    if hasattr(layer, "lora_A"):
        return outputs + layer.lora_dropout(inputs) @ layer.lora_A @ (layer.lora_B * layer.scaling)
    return outputs


def feed_forward(block: Any, inputs: paddle.Tensor) -> paddle.Tensor:
    first, second = block.linear1, block.linear2
    if block.training or paddle.is_grad_enabled() or block.activation is not getattr(functional, "quick_gelu", None):
        return linear(second, block.activation(linear(first, inputs)))
    # Quick-GELU is silu(kx) / k, and the products can take k in. Not for training: silu's gradient turns NaN below -50.
    inner = paddle.addmm(first.bias.unsqueeze(0), _as_rows(inputs), first.weight, beta=_QUICK, alpha=_QUICK)
    return paddle.addmm(second.bias.unsqueeze(0), functional.silu(inner), second.weight, alpha=1 / _QUICK).reshape(
        inputs.shape
    )


def _as_rows(tensor: paddle.Tensor) -> paddle.Tensor:
    return tensor.reshape([-1, tensor.shape[-1]])


def _product(inputs: paddle.Tensor, weight: paddle.Tensor, bias: paddle.Tensor) -> paddle.Tensor:
    return paddle.addmm(bias.unsqueeze(0), _as_rows(inputs), weight).reshape([*inputs.shape[:-1], -1])


class _Linear(PyLayer):
    """The stock gradient of a broadcast bias takes longer than both matrix products. A product with ones does not."""

    @staticmethod
    def forward(context: Any, inputs: paddle.Tensor, weight: paddle.Tensor, bias: paddle.Tensor) -> paddle.Tensor:
        context.feeds_back, context.is_tuned = not inputs.stop_gradient, not weight.stop_gradient
        context.save_for_backward(weight, *([inputs] if context.is_tuned else []))
        return _product(inputs, weight, bias)

    @staticmethod
    def backward(context: Any, gradient: paddle.Tensor) -> tuple[paddle.Tensor | None, ...]:
        weight, *inputs = context.saved_tensor()
        rows, below = _as_rows(gradient), None
        if context.feeds_back:
            below = paddle.matmul(rows, weight, transpose_y=True).reshape([*gradient.shape[:-1], -1])
        if not context.is_tuned:
            return below, None, None
        return below, paddle.matmul(_as_rows(inputs[0]), rows, transpose_x=True), _column_sums(rows)


def _column_sums(rows: paddle.Tensor) -> paddle.Tensor:
    return (paddle.ones([1, rows.shape[0]]) @ rows).flatten()


def layer_norm(layer: Any, inputs: paddle.Tensor) -> paddle.Tensor:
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
        context.epsilon, context.is_tuned = epsilon, not weight.stop_gradient
        context.save_for_backward(inputs, weight)
        return functional.layer_norm(inputs, weight.shape, weight, bias, epsilon)

    @staticmethod
    def backward(context: Any, gradient: paddle.Tensor) -> tuple[paddle.Tensor | None, ...]:
        inputs, weight = context.saved_tensor()
        rows, above, width = _as_rows(inputs), _as_rows(gradient), weight.shape[0]
        normal = functional.layer_norm(rows, [width], epsilon=context.epsilon)
        mean, ones = paddle.full([width, 1], 1 / width), paddle.ones([1, width])
        centred = paddle.addmm(rows, rows @ mean, ones, alpha=-1.0)
        steepness = ((centred * centred) @ mean + context.epsilon).rsqrt()
        along, weighted_mean = above * normal, weight.unsqueeze(1) / width
        # A column times a row spreads it over the table sooner than broadcasting does.
        below = above * (steepness @ weight.unsqueeze(0)) - normal * ((along @ weighted_mean * steepness) @ ones)
        below = paddle.addmm(below, above @ weighted_mean * steepness, ones, alpha=-1.0).reshape(gradient.shape)
        return (below, _column_sums(along), _column_sums(above)) if context.is_tuned else (below, None, None)


def swap_middle(tensor: paddle.Tensor) -> paddle.Tensor:
    """transpose([0, 2, 1, 3]). Paddle's CPU transpose moves one number at a time, and gather moves whole rows."""
    return _swapped(tensor) if tensor.stop_gradient else _Swap.apply(tensor)


class _Swap(PyLayer):
    @staticmethod
    def forward(_: Any, tensor: paddle.Tensor) -> paddle.Tensor:
        return _swapped(tensor)

    @staticmethod
    def backward(_: Any, gradient: paddle.Tensor) -> paddle.Tensor:
        return _swapped(gradient)


def _swapped(tensor: paddle.Tensor) -> paddle.Tensor:
    batch, first, second, width = tensor.shape
    rows = paddle.gather(tensor.reshape([-1, width]), _swapped_rows(batch, first, second))
    return rows.reshape([batch, second, first, width])


@lru_cache(maxsize=16)
def _swapped_rows(batch: int, first: int, second: int) -> paddle.Tensor:
    return paddle.arange(batch * first * second).reshape([batch, first, second]).transpose([0, 2, 1]).flatten()
