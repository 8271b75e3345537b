"""ERNIE-ViL's insides under our own names. Outside this package, nothing reaches into the stock model."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import paddle
from numpy.typing import NDArray
from paddle.nn import Layer
from paddlenlp.peft.lora import LoRALinear
from paddlenlp.transformers import ErnieViLModel

from ernie_vil_ft.core.names import TowerName

# Arrays by the names that a model folder stores them under.
Weights = dict[str, NDArray[Any]]
# A linear layer's weights, with the bias as their last row.
Affine = NDArray[Any]


@dataclass(frozen=True)
class Tower:
    """One of the two transformers. `module` and `config` are the stock ones, and `epsilon` is that of its norms."""

    name: TowerName
    module: Any
    config: Any
    # The patch projection, or the embeddings.
    stem: Layer
    blocks: list[Any]
    # The final norm, or the pooler.
    head: Layer
    epsilon: float

    @property
    def is_tuned(self) -> bool:
        """Whether any of its weights takes a gradient."""
        return any(not parameter.stop_gradient for parameter in self.module.parameters())

    def last_blocks(self, count: int | None) -> list[Any]:
        """That many blocks from the end, or with None all of them."""
        if count is None:
            return self.blocks
        return self.blocks[len(self.blocks) - count :]


class DualEncoder:
    """An image tower and a text tower whose outputs meet in one space, and the logit scale of their cosines."""

    def __init__(self, stock: ErnieViLModel) -> None:
        self.stock = stock
        vision = stock.vision_model
        text = stock.text_model
        self.image = Tower(
            name="image",
            module=vision,
            config=stock.config.vision_config,
            stem=vision.conv1,
            blocks=list(vision.transformer.layers),
            head=vision.ln_post,
            epsilon=stock.config.vision_config.layer_norm_eps,
        )
        self.text = Tower(
            name="text",
            module=text,
            config=stock.config.text_config,
            stem=text.embeddings,
            blocks=list(text.encoder.layers),
            head=text.pooler,
            # The stock tower ignores the layer_norm_eps of its config.
            epsilon=1e-12,
        )
        self.towers = (self.image, self.text)
        # The patches and the class token.
        self.image_tokens: int = vision.num_positions
        self.padding_token: int = text.pad_token_id
        self.log_logit_scale: paddle.Tensor = stock.temperature

    def eval(self) -> None:
        """Turn dropout off."""
        self.stock.eval()

    def clamp_logit_scale(self, max_scale: float) -> None:
        """Hold the logit scale between 1 and `max_scale`."""
        with paddle.no_grad():
            self.log_logit_scale.set_value(self.log_logit_scale.clip(0.0, math.log(max_scale)))

    def pooler(self) -> Affine:
        """A copy of the text pooler. A text's features are the tanh of what this makes of its [CLS] state."""
        dense = self.text.module.pooler.dense
        return np.vstack([dense.weight.numpy(), dense.bias.numpy()])

    def set_pooler(self, affine: Affine) -> None:
        """Replace the text pooler."""
        dense = self.text.module.pooler.dense
        _assign(dense.weight, affine[:-1])
        _assign(dense.bias, affine[-1])

    def parameters(self) -> dict[str, paddle.Tensor]:
        """The live weights, adapters among them, by name."""
        return dict(self.stock.named_parameters())

    def names_in(self, layer: Layer) -> set[str]:
        """The names of a layer's weights."""
        own = set(map(id, layer.parameters()))
        return {name for name, parameter in self.parameters().items() if id(parameter) in own}

    def set_weights(self, weights: Mapping[str, NDArray[Any]]) -> None:
        """Copy arrays into the weights of the same names."""
        parameters = self.parameters()
        for name, value in weights.items():
            _assign(parameters[name], value)

    def take_weights(self, weights: Weights) -> None:
        """As `set_weights`, but empties `weights` as it goes, so that the model is never in memory twice."""
        parameters = self.parameters()
        for name in list(weights):
            _assign(parameters[name], weights.pop(name))

    def changeable_weights(self) -> Weights:
        """Copies of what is tuned, and of the text pooler, which the warm start fits even where it is not."""
        pooler = self.names_in(self.text.head)
        parameters = self.parameters()
        return self._copies(name for name in parameters if name in pooler or not parameters[name].stop_gradient)

    def unmerged_weights(self) -> Weights:
        """Copies of the LoRA adapters, and of the weights that they would merge into. Empty with no adapters."""
        names = []
        for layer in self.adapted_layers():
            names += [f"{layer}.weight", f"{layer}.lora_A", f"{layer}.lora_B"]
        return self._copies(names)

    def merged_state(self) -> dict[str, paddle.Tensor]:
        """The state of a stock model with no adapters that computes the same. This one stays as it is."""
        state = dict(self.stock.state_dict())
        with paddle.no_grad():
            for name, layer in self.adapted_layers().items():
                state[f"{name}.weight"] = layer.weight + layer.lora_A @ layer.lora_B * layer.scaling
                del state[f"{name}.lora_A"], state[f"{name}.lora_B"]
        return state

    def adapted_layers(self) -> dict[str, LoRALinear]:
        """The layers that have LoRA adapters, by name."""
        return {name: layer for name, layer in self.stock.named_sublayers() if isinstance(layer, LoRALinear)}

    def _copies(self, names: Iterable[str]) -> Weights:
        parameters = self.parameters()
        return {name: np.array(parameters[name]) for name in names}


def _assign(parameter: paddle.Tensor, value: NDArray[Any]) -> None:
    parameter.set_value(np.ascontiguousarray(value, dtype=np.float32).reshape(parameter.shape))
