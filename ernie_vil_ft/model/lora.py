"""PaddleNLP's LoRA on the attention of chosen blocks, and the stock weights that it merges into."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

import paddle
from paddlenlp.peft import LoRAConfig, LoRAModel
from paddlenlp.peft.lora import LoRALinear

from ernie_vil_ft.settings.train import LORA_TARGETS, LoraSettings


def add_lora(network: Any, blocks: Sequence[Any], lora: LoraSettings) -> None:
    """Add adapters to the blocks, in place, and freeze all other layers of `network`."""
    chosen = set(map(id, blocks))
    names = [re.escape(name) for name, layer in network.named_sublayers() if id(layer) in chosen]
    targets = rf"({'|'.join(names)})\.self_attn\.({'|'.join(LORA_TARGETS)})"
    # merge_weights would add and subtract the adapters at each evaluation, and the rounding would wear the weights.
    config = LoRAConfig(
        r=lora.rank, lora_alpha=lora.alpha, lora_dropout=lora.dropout, target_modules=[targets], merge_weights=False
    )
    LoRAModel(network, config)


def adapted_layers(network: Any) -> dict[str, Any]:
    """The layers that have adapters, by name."""
    return {name: layer for name, layer in network.named_sublayers() if isinstance(layer, LoRALinear)}


def merged_state(network: Any) -> dict[str, paddle.Tensor]:
    """The state of a stock model that computes the same. `network` stays as it is."""
    state = dict(network.state_dict())
    with paddle.no_grad():
        for name, layer in adapted_layers(network).items():
            state[f"{name}.weight"] = layer.weight + layer.lora_A @ layer.lora_B * layer.scaling
            del state[f"{name}.lora_A"], state[f"{name}.lora_B"]
    return state
