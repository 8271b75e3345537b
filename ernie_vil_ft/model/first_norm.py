"""The image tower's first norm, in two forms that compute the same as the stock one with less rounding.

Where position embeddings dwarf the patches, as in the stand-in models, that norm takes a small difference of large
numbers. In float32 each runtime then errs by nearly 1e-4 in its own way, and no export could be checked to 1e-4. So an
export gets a form that needs no such difference, and is checked against the source with this one norm in float64.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import paddle
from numpy.typing import NDArray


class Float64Norm(paddle.nn.Layer):
    def __init__(self, positions: NDArray[Any], weight: NDArray[Any], bias: NDArray[Any], epsilon: float) -> None:
        super().__init__()
        self._parts = positions, weight, bias, epsilon

    def forward(self, patches: paddle.Tensor) -> paddle.Tensor:
        positions, weight, bias, epsilon = self._parts
        states = patches.numpy() + positions
        normal = (states - states.mean(-1, keepdims=True)) / np.sqrt(states.var(-1, keepdims=True) + epsilon)
        return paddle.to_tensor((normal * weight + bias).astype(np.float32))


class SteadyNorm(paddle.nn.Layer):
    """What the positions alone would give is worked out beforehand. The graph adds what the patches change."""

    def __init__(self, positions: NDArray[Any], weight: NDArray[Any], bias: NDArray[Any], epsilon: float) -> None:
        super().__init__()
        spread = np.sqrt(positions.var(-1, keepdims=True) + epsilon)
        normal = (positions - positions.mean(-1, keepdims=True)) / spread
        constants = {"spread": spread, "normal": normal, "gain": weight, "alone": normal * weight + bias}
        # A product, since Paddle Inference 3.3 prints to stdout when a graph has a mean.
        constants["mean"] = np.full((len(weight), 1), 1 / len(weight))
        for name, value in constants.items():
            start = paddle.nn.initializer.Assign(value.astype(np.float32))
            setattr(self, name, self.create_parameter(list(value.shape), default_initializer=start))

    def forward(self, patches: paddle.Tensor) -> paddle.Tensor:
        own = (patches - patches @ self.mean) / self.spread
        added_variance = (own * (own + 2.0 * self.normal)) @ self.mean
        growth = (added_variance + 1.0).sqrt()
        # The fraction is growth - 1.
        return self.alone + self.gain * (own - self.normal * (added_variance / (growth + 1.0))) / growth


@contextmanager
def first_norm_as(form: type[Float64Norm | SteadyNorm], tower: Any) -> Iterator[None]:
    """The form takes over adding the positions."""
    stock, table = tower.ln_pre, tower.positional_embedding.weight
    positions, weight, bias = (np.array(one).astype(np.float64) for one in (table, stock.weight, stock.bias))
    tower.ln_pre = form(positions, weight, bias, stock._epsilon)
    table.set_value(np.zeros(table.shape, np.float32))
    try:
        yield
    finally:
        tower.ln_pre = stock
        table.set_value(positions.astype(np.float32))
