"""The image tower in int8, by ONNX Runtime's dynamic quantization.

Weights are rounded once, with a scale for each output channel. Activations are rounded as they pass, with one scale
for a whole tensor. So a vector would depend on the other pictures of its batch, and an int8 tower takes one at a time.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import onnx

from ernie_vil_ft.encoders.onnx.graphs import image_graph
from ernie_vil_ft.encoders.onnx.runtime import onnx_session
from ernie_vil_ft.encoders.tower_weights import Array, TowerWeights
from ernie_vil_ft.system.host import root_logger_kept

# Of the linear layers, how many stay float32 in each attempt after the first. Past half, little time is saved.
_SPARED_SHARES = (0.1, 0.25, 0.5)
_ACTIVATION_STEPS = 255
_MAX_WEIGHT = 64


def write_int8_towers(weights: TowerWeights, pixel_values: Array, path: Path) -> Iterator[tuple[str, ...]]:
    """Write ever more exact int8 towers to `path`, and after each yield the layers that it leaves in float32.

    The first spares none. The others spare those that rounding harms most on `pixel_values`, a picture or two.
    """
    side = pixel_values.shape[-1]
    _quantize(weights, side, (), path)
    yield ()
    errors = rounding_errors(weights, pixel_values)
    worst_first = sorted(errors, key=errors.__getitem__, reverse=True)
    for share in _SPARED_SHARES:
        spared = tuple(sorted(worst_first[: math.ceil(share * len(worst_first))]))
        _quantize(weights, side, spared, path)
        yield spared


def rounding_errors(weights: TowerWeights, pixel_values: Array) -> dict[str, float]:
    """For each linear layer, by how much int8 changes a token's output, as a share of its length."""
    model = image_graph(weights, pixel_values.shape[-1], scales_tokens=True)
    inputs = {node.name: node.input[0] for node in model.graph.node if f"{node.name}.weight" in weights.arrays}
    watched = sorted(set(inputs.values()))
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in watched)
    outputs = onnx_session(model.SerializeToString()).run(watched, {"pixel_values": pixel_values})
    activations = dict(zip(watched, outputs))
    errors = {}
    for layer, source in inputs.items():
        errors[layer] = _rounding_error(activations[source], weights.arrays[f"{layer}.weight"])
    return errors


def _rounding_error(states: Array, weight: Array) -> float:
    tokens = states.reshape(-1, len(weight))
    exact = tokens @ weight
    rounded_tokens = _rounded(tokens, np.ptp(tokens) / _ACTIVATION_STEPS)
    rounded_weight = _rounded(weight, np.abs(weight).max(axis=0) / _MAX_WEIGHT)
    errors = np.linalg.norm(rounded_tokens @ rounded_weight - exact, axis=1)
    return float(np.mean(errors / np.maximum(np.linalg.norm(exact, axis=1), 1e-12)))


def _rounded(values: Array, step: Array) -> Array:
    step = np.maximum(step, 1e-12)
    return np.round(values / step) * step


def _quantize(weights: TowerWeights, side: int, spared: Sequence[str], path: Path) -> None:
    model = image_graph(weights, side, scales_tokens=True)
    # The graph needs none of the preparation that the quantizer would otherwise advise.
    onnx.helper.set_model_props(model, {"onnx.quant.pre_process": "onnxruntime.quant"})
    with root_logger_kept():
        from onnxruntime.quantization import QuantType, quantize_dynamic

        quantize_dynamic(
            model,
            path,
            op_types_to_quantize=["MatMul"],
            nodes_to_exclude=list(spared),
            weight_type=QuantType.QInt8,
            per_channel=True,
            # Weights of 7 bits. With 8, sums overflow on processors without VNNI, to which an export may be copied.
            reduce_range=True,
        )
