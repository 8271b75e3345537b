"""The image tower in NumPy, which has answered a few photos before Paddle would have started."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence

import numpy as np

from ernie_vil_ft.core.vectors import MAX_LOGIT_SCALE, Vectors, l2_normalize
from ernie_vil_ft.encoders.base import Encoder
from ernie_vil_ft.encoders.tower_weights import Array, TowerWeights
from ernie_vil_ft.formats.model_folder import SAFE_WEIGHTS, ModelFolder, unreadable_weights
from ernie_vil_ft.formats.model_shape import tower_config, towers_of
from ernie_vil_ft.formats.tensor_files import has_checksum, read_some_weights
from ernie_vil_ft.media.preprocess import Pixels, normalize
from ernie_vil_ft.tasks.classifier import softmax

_PREFIX = "vision_model."
_LOG_SCALE = "temperature"


def open_numpy_tower(folder: ModelFolder) -> NumpyImageEncoder | None:
    """The image tower of a folder that ernie-ft wrote, and that is as it was written. None for any other."""
    config = tower_config(folder.config, "vision")
    if folder.weights.name != SAFE_WEIGHTS or config.get("hidden_act") not in _ACTIVATIONS:
        return None
    with folder.snapshot.unchanged():
        if not has_checksum(folder.weights):
            return None
        try:
            stored = read_some_weights(folder.weights, lambda name: name.startswith((_PREFIX, _LOG_SCALE)))
        except ValueError as error:
            raise unreadable_weights(folder.weights, error) from error
    arrays = {name.removeprefix(_PREFIX): array for name, array in stored.items()}
    shape = towers_of(folder.config)["image"]
    blocks = sum(name.endswith(".linear1.weight") for name in arrays)
    if blocks != shape.blocks or arrays["positional_embedding.weight"].shape != (shape.positions, shape.width):
        return None
    weights = TowerWeights(arrays, blocks, shape.heads, config["hidden_act"], config.get("layer_norm_eps", 1e-5))
    return NumpyImageEncoder(folder, weights)


class NumpyImageEncoder(Encoder):
    """It has no text tower, so only a model's head can answer with it."""

    def __init__(self, folder: ModelFolder, weights: TowerWeights) -> None:
        super().__init__(folder.images, 0, len(weights.arrays["class_embedding"]), padding=0, unknown=0)
        self._folder = folder
        self._weights = weights

    @property
    def logit_scale(self) -> float:
        return math.exp(min(self._weights.arrays[_LOG_SCALE].item(), math.log(MAX_LOGIT_SCALE)))

    def image_fingerprint(self) -> str:
        return f"numpy {self._folder.fingerprint()}"

    def embed_texts(self, texts: Sequence[str]) -> Vectors:
        raise NotImplementedError

    def _tokenize(self, text: str) -> list[int]:
        raise NotImplementedError

    def _embed_crops(self, crops: Iterable[Pixels]) -> Iterable[Vectors]:
        for crop in crops:
            yield l2_normalize(self._features(normalize(crop[None], self.images)[0]))

    def _features(self, pixels: Array) -> Array:
        arrays = self._weights.arrays
        kernel = arrays["conv1.weight"]
        patch = kernel.shape[-1]
        grid = pixels.shape[-1] // patch
        squares = pixels[:, : grid * patch, : grid * patch].reshape(3, grid, patch, grid, patch)
        patches = squares.transpose(1, 3, 0, 2, 4).reshape(grid * grid, -1) @ kernel.reshape(len(kernel), -1).T
        tokens = np.vstack([arrays["class_embedding"], patches])
        states = self._norm("ln_pre", tokens.astype(np.float64) + arrays["positional_embedding.weight"])
        activation = _ACTIVATIONS[self._weights.activation]
        for number in range(self._weights.blocks):
            block = f"transformer.layers.{number}"
            states = states + self._attention(f"{block}.self_attn", self._norm(f"{block}.norm1", states))
            inner = activation(self._linear(f"{block}.linear1", self._norm(f"{block}.norm2", states)))
            states = states + self._linear(f"{block}.linear2", inner)
        return self._norm("ln_post", states[:1])

    def _attention(self, name: str, states: Array) -> Array:
        heads = self._weights.heads
        queries, keys, values = (
            self._linear(f"{name}.{part}_proj", states).reshape(len(states), heads, -1).swapaxes(0, 1) for part in "qkv"
        )
        logits = queries @ keys.swapaxes(1, 2) / np.float32(math.sqrt(keys.shape[-1]))
        mixed = softmax(logits.reshape(-1, len(states))).reshape(logits.shape) @ values
        return self._linear(f"{name}.out_proj", mixed.swapaxes(0, 1).reshape(states.shape))

    def _linear(self, name: str, inputs: Array) -> Array:
        return inputs @ self._weights.arrays[f"{name}.weight"] + self._weights.arrays[f"{name}.bias"]

    def _norm(self, name: str, inputs: Array) -> Array:
        centered = inputs - inputs.mean(axis=1, keepdims=True)
        normalized = centered / np.sqrt(centered.var(axis=1, keepdims=True) + self._weights.epsilon)
        arrays = self._weights.arrays
        return (normalized * arrays[f"{name}.weight"] + arrays[f"{name}.bias"]).astype(np.float32)


def _gelu(inputs: Array) -> Array:
    from scipy.special import ndtr

    return inputs * ndtr(inputs)


def _quick_gelu(inputs: Array) -> Array:
    # The sigmoid as a tanh, which cannot overflow.
    return inputs * (1 + np.tanh(1.702 / 2 * inputs)) / 2


_ACTIVATIONS = {"gelu": _gelu, "quick_gelu": _quick_gelu}
