"""Gradient clipping for a CPU."""

from __future__ import annotations

from typing import Any

import paddle


class ClipInPlace(paddle.nn.ClipGradByGlobalNorm):
    """The stock one makes a scaled copy of every gradient, which takes longer than AdamW's own step."""

    def _dygraph_clip(self, params_grads: list[tuple[Any, Any]]) -> list[tuple[Any, Any]]:
        with paddle.no_grad():
            squares = [paddle._C_ops.squared_l2_norm(gradient) for _, gradient in params_grads]
            norm = paddle.add_n(squares).item() ** 0.5
            for _, gradient in params_grads if norm > self.clip_norm else []:
                gradient.scale_(self.clip_norm / norm)
        return params_grads
