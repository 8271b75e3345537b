"""Stand-ins for operators whose CPU kernels are slow, most of all going backward."""

from __future__ import annotations

from functools import lru_cache
from typing import Any

import paddle
from paddle.autograd import PyLayer


def linear(layer: Any, inputs: paddle.Tensor) -> paddle.Tensor:
    """`layer` is a Linear, or PaddleNLP's LoRALinear."""
    operands = (inputs, layer.weight, layer.bias)
    needs_gradient = paddle.is_grad_enabled() and not all(one.stop_gradient for one in operands)
    outputs = _Linear.apply(*operands) if needs_gradient else _product(*operands)
    if hasattr(layer, "lora_A"):
        return outputs + layer.lora_dropout(inputs) @ layer.lora_A @ (layer.lora_B * layer.scaling)
    return outputs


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
        column_sums = (paddle.ones([1, rows.shape[0]]) @ rows).flatten()
        return below, paddle.matmul(_as_rows(inputs[0]), rows, transpose_x=True), column_sums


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
