"""Both towers as ONNX graphs of standard operators, from their inputs to unit vectors.

The graphs are written straight from the weights, which takes a second and needs no tracing. Only the first token
leaves a tower, so the last block computes only that token. `export` checks each graph against the stock model.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, Callable, Union

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

from ernie_vil_ft.core.errors import input_error
from ernie_vil_ft.encoders.tower_weights import PADDING_LOGIT, TextWeights, TowerWeights, first_norm_constants

OPSET = 17
# The file format that goes with that opset. The library's own default may be newer than the runtime reads.
_IR_VERSION = 8
# A value in the graph, by name, or a constant: an array, a float32 scalar, or int64 indices or sizes.
Operand = Union[str, "NDArray[Any]", float, int, list[int]]

# No activation function here goes further below 0.
_MIN_PEAK = 0.3


class Graph:
    """A graph with one input and one output. A size that is a string is free."""

    def __init__(self, input_name: str, dtype: type[np.generic], shape: Sequence[int | str]) -> None:
        self._model = onnx.ModelProto(ir_version=_IR_VERSION, producer_name="ernie-ft")
        self._model.opset_import.append(helper.make_opsetid("", OPSET))
        self._graph = self._model.graph
        element_type = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        self._graph.input.append(helper.make_tensor_value_info(input_name, element_type, shape))
        self.input = input_name

    def add(self, operator: str, *operands: Operand, name: str = "", **attributes: Any) -> str:
        """Add a node, and return the name of its result, which is also the node's."""
        name = name or f"{operator}_{len(self._graph.node)}"
        inputs = [self._value(operand, f"{name}.{number}") for number, operand in enumerate(operands)]
        self._graph.node.append(helper.make_node(operator, inputs, [name], name=name, **attributes))
        return name

    def finish(self, name: str, output: str, shape: Sequence[int | str]) -> onnx.ModelProto:
        """The model whose float32 result is `output`."""
        self._graph.name = name
        self._graph.output.append(helper.make_tensor_value_info(output, onnx.TensorProto.FLOAT, shape))
        return self._model

    def _value(self, operand: Operand, name: str) -> str:
        if isinstance(operand, str):
            return operand
        if isinstance(operand, float):
            operand = np.array(operand, dtype=np.float32)
        elif isinstance(operand, (int, list)):
            operand = np.array(operand, dtype=np.int64)
        self._graph.initializer.append(numpy_helper.from_array(operand, name))
        return name


def image_graph(weights: TowerWeights, side: int, scales_tokens: bool = False) -> onnx.ModelProto:
    """From float32 `pixel_values`, N x 3 x side x side. `scales_tokens` prepares it for int8: see `feed_forward`."""
    graph = Graph("pixel_values", np.float32, ["batch", 3, side, side])
    layers = _Layers(graph, weights)
    kernel = weights.arrays["conv1.weight"]
    patches = graph.add("Conv", graph.input, kernel, strides=kernel.shape[2:])
    patches = graph.add("Transpose", graph.add("Reshape", patches, [0, 0, -1]), perm=[0, 2, 1])
    class_shape = graph.add("Concat", graph.add("Shape", patches, end=1), [1, layers.width], axis=0)
    class_token = graph.add("Expand", weights.arrays["class_embedding"], class_shape)
    states = _first_norm(graph, weights, graph.add("Concat", class_token, patches, axis=1))
    for number in range(weights.blocks):
        block = f"transformer.layers.{number}"
        context = layers.norm(f"{block}.norm1", states)
        queries = context
        if number == weights.blocks - 1:
            states = layers.first_token(states)
            queries = layers.first_token(context)
        states = graph.add("Add", states, layers.attention(block, queries, context, mask=None))
        normalized = layers.norm(f"{block}.norm2", states)
        states = graph.add("Add", states, layers.feed_forward(block, normalized, scales_tokens))
    return layers.finish("image_tower", layers.norm("ln_post", states))


def text_graph(weights: TextWeights) -> onnx.ModelProto:
    """From int64 `input_ids`, N x length, padded with its padding token."""
    graph = Graph("input_ids", np.int64, ["batch", "length"])
    layers = _Layers(graph, weights)
    is_padding = graph.add("Cast", graph.add("Equal", graph.input, weights.padding_token), to=onnx.TensorProto.FLOAT)
    mask = graph.add("Unsqueeze", graph.add("Mul", is_padding, PADDING_LOGIT), [1, 2])
    states = layers.norm("embeddings.layer_norm", _text_embeddings(graph, weights))
    for number in range(weights.blocks):
        block = f"encoder.layers.{number}"
        context = states
        if number == weights.blocks - 1:
            states = layers.first_token(states)
        states = graph.add("Add", states, layers.attention(block, states, context, mask))
        states = layers.norm(f"{block}.norm1", states)
        states = graph.add("Add", states, layers.feed_forward(block, states))
        states = layers.norm(f"{block}.norm2", states)
    return layers.finish("text_tower", graph.add("Tanh", layers.linear("pooler.dense", states)))


def _first_norm(graph: Graph, weights: TowerWeights, tokens: str) -> str:
    """Add the positions and normalize, by the steps of SteadyNorm in model/export_source.py."""
    arrays = weights.arrays
    constants = first_norm_constants(
        arrays["positional_embedding.weight"], arrays["ln_pre.weight"], arrays["ln_pre.bias"], weights.epsilon
    )
    centered = graph.add("Sub", tokens, graph.add("ReduceMean", tokens, axes=[-1]))
    change = graph.add("Div", centered, constants.std)
    products = graph.add("Mul", change, graph.add("Add", change, 2 * constants.normalized))
    added_variance = graph.add("ReduceMean", products, axes=[-1])
    growth = graph.add("Sqrt", graph.add("Add", added_variance, 1.0))
    excess = graph.add("Div", added_variance, graph.add("Add", growth, 1.0))
    shift = graph.add("Sub", change, graph.add("Mul", excess, constants.normalized))
    shift = graph.add("Mul", graph.add("Div", shift, growth), constants.gain)
    return graph.add("Add", shift, constants.output)


def _text_embeddings(graph: Graph, weights: TextWeights) -> str:
    arrays = weights.arrays
    words = arrays["embeddings.word_embeddings.weight"].copy()
    words[weights.padding_token] = 0
    # Every token has type 0 and the one task, so those embeddings go in with the positions.
    positions = arrays["embeddings.position_embeddings.weight"]
    if "embeddings.token_type_embeddings.weight" in arrays:
        positions = positions + arrays["embeddings.token_type_embeddings.weight"][0]
    if "embeddings.task_type_embeddings.weight" in arrays:
        positions = positions + arrays["embeddings.task_type_embeddings.weight"][weights.task_id]
    length = graph.add("Shape", graph.input, start=1)
    return graph.add("Add", graph.add("Gather", words, graph.input), graph.add("Slice", positions, [0], length, [0]))


class _Layers:
    """Adds a tower's layers to its graph, by their names. States are N x tokens x width."""

    def __init__(self, graph: Graph, weights: TowerWeights) -> None:
        if weights.activation not in _ACTIVATIONS:
            raise input_error(
                "onnx-unknown-activation",
                'The model has the activation "{activation}", which cannot be written as ONNX.',
                fix="use --format paddle, in float32.",
                activation=weights.activation,
            )
        self._graph = graph
        self._weights = weights
        self.width = next(len(array) for name, array in weights.arrays.items() if name.endswith("norm1.weight"))

    def linear(self, name: str, states: str, scale: str | None = None) -> str:
        """The product's node has the layer's name. It takes `states` divided by `scale`, to the same result."""
        if scale is not None:
            states = self._graph.add("Div", states, scale)
        product = self._graph.add("MatMul", states, self._weights.arrays[f"{name}.weight"], name=name)
        if scale is not None:
            product = self._graph.add("Mul", product, scale)
        return self._graph.add("Add", product, self._weights.arrays[f"{name}.bias"])

    def norm(self, name: str, states: str) -> str:
        gain = self._weights.arrays[f"{name}.weight"]
        bias = self._weights.arrays[f"{name}.bias"]
        return self._graph.add("LayerNormalization", states, gain, bias, epsilon=self._weights.epsilon)

    def first_token(self, states: str) -> str:
        return self._graph.add("Slice", states, [0], [1], [1])

    def attention(self, block: str, queries: str, context: str, mask: str | None) -> str:
        graph = self._graph
        head_width = self.width // self._weights.heads

        def by_head(projection: str, states: str, order: list[int]) -> str:
            projected = self.linear(f"{block}.self_attn.{projection}", states)
            split = graph.add("Reshape", projected, [0, 0, self._weights.heads, head_width])
            return graph.add("Transpose", split, perm=order)

        query = graph.add("Mul", by_head("q_proj", queries, [0, 2, 1, 3]), head_width**-0.5)
        logits = graph.add("MatMul", query, by_head("k_proj", context, [0, 2, 3, 1]))
        if mask is not None:
            logits = graph.add("Add", logits, mask)
        mixed = graph.add("MatMul", graph.add("Softmax", logits), by_head("v_proj", context, [0, 2, 1, 3]))
        mixed = graph.add("Reshape", graph.add("Transpose", mixed, perm=[0, 2, 1, 3]), [0, 0, self.width])
        return self.linear(f"{block}.self_attn.out_proj", mixed)

    def feed_forward(self, block: str, states: str, scales_tokens: bool = False) -> str:
        """A few tokens have huge activations, and int8 would round all the others on their scale.

        So `scales_tokens` brings every token to the same peak for the second product.
        """
        activate = _ACTIVATIONS[self._weights.activation]
        hidden = activate(self._graph, self.linear(f"{block}.linear1", states))
        peaks = None
        if scales_tokens:
            peaks = self._graph.add("Max", self._graph.add("ReduceMax", hidden, axes=[-1]), _MIN_PEAK)
        return self.linear(f"{block}.linear2", hidden, peaks)

    def finish(self, name: str, first_token: str) -> onnx.ModelProto:
        """End the graph with the first token's state, scaled to length 1."""
        features = self._graph.add("Reshape", first_token, [-1, self.width])
        length = self._graph.add("Max", self._graph.add("ReduceL2", features, axes=[1]), 1e-12)
        vectors = self._graph.add("Div", features, length, name="vectors")
        return self._graph.finish(name, vectors, ["batch", self.width])


# Each is spelt as ONNX Runtime expects, so that it becomes one operator there.
def _gelu(graph: Graph, states: str) -> str:
    gate = graph.add("Add", graph.add("Erf", graph.add("Div", states, math.sqrt(2))), 1.0)
    return graph.add("Mul", graph.add("Mul", states, gate), 0.5)


def _quick_gelu(graph: Graph, states: str) -> str:
    return graph.add("Mul", states, graph.add("Sigmoid", graph.add("Mul", states, 1.702)))


def _silu(graph: Graph, states: str) -> str:
    return graph.add("Mul", states, graph.add("Sigmoid", states))


def _relu(graph: Graph, states: str) -> str:
    return graph.add("Relu", states)


_ACTIVATIONS: dict[str, Callable[[Graph, str], str]] = {
    "gelu": _gelu,
    "quick_gelu": _quick_gelu,
    "silu": _silu,
    "swish": _silu,
    "relu": _relu,
}
