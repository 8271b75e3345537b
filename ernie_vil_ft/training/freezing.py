"""Sets which weights a run changes, their learning rates and their dropout."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import paddle

from ernie_vil_ft.core.names import TowerName
from ernie_vil_ft.model.lora import add_lora
from ernie_vil_ft.settings.train import ResolvedSettings


@dataclass(frozen=True)
class _Tower:
    name: TowerName
    module: Any
    blocks: list[Any]
    # The final norm, or the pooler.
    head: Any

    def last_blocks(self, count: int | None) -> list[Any]:
        if count is None:
            return self.blocks
        return self.blocks[len(self.blocks) - count :]


def prepare_for_tuning(network: Any, settings: ResolvedSettings) -> None:
    """Freeze what the settings leave alone, add any adapters, and set dropout and layer decay."""
    vision = network.vision_model
    text = network.text_model
    towers = [
        _Tower("image", vision, list(vision.transformer.layers), vision.ln_post),
        _Tower("text", text, list(text.encoder.layers), text.pooler),
    ]
    tuned_towers = [tower for tower in towers if settings.tunes(tower.name)]
    for tower in towers:
        _set_dropout(tower, settings.dropout if settings.tunes(tower.name) else 0.0)
    if settings.lora:
        paddle.seed(settings.seed)
        add_lora(network, _tuned_blocks(tuned_towers, settings), settings.lora)
    else:
        _freeze_the_rest(network, tuned_towers, settings)
    if settings.patch_dropout:
        # The fast towers drop the patches as they enter this block.
        towers[0].last_blocks(max(1, settings.image_blocks or 0))[0].patch_dropout = settings.patch_dropout
    network.temperature.stop_gradient = False
    for tower in towers:
        _set_layer_decay(tower, settings.layer_decay)


def changeable_names(network: Any) -> list[str]:
    """The names of what is tuned, and of the text pooler, which the warm start fits even where it is not."""
    return [
        name
        for name, parameter in network.named_parameters()
        if not parameter.stop_gradient or name.startswith("text_model.pooler.")
    ]


def _tuned_blocks(tuned_towers: list[_Tower], settings: ResolvedSettings) -> list[Any]:
    blocks = []
    for tower in tuned_towers:
        blocks += tower.last_blocks(settings.last_blocks(tower.name))
    return blocks


def _freeze_the_rest(network: Any, tuned_towers: list[_Tower], settings: ResolvedSettings) -> None:
    tuned_layers = []
    for tower in tuned_towers:
        count = settings.last_blocks(tower.name)
        if count is None:
            tuned_layers.append(tower.module)
        else:
            tuned_layers += [*tower.last_blocks(count), tower.head]
    for parameter in network.parameters():
        parameter.stop_gradient = True
    for layer in tuned_layers:
        for parameter in layer.parameters():
            parameter.stop_gradient = False


def _set_layer_decay(tower: _Tower, decay: float) -> None:
    """Early blocks hold general features, which a small dataset would only blur. The embeddings come below all."""
    _scale_learning_rate(tower.module, decay ** len(tower.blocks))
    for depth, block in enumerate(reversed(tower.blocks)):
        _scale_learning_rate(block, decay**depth)
    _scale_learning_rate(tower.head, 1.0)


def _scale_learning_rate(layer: Any, factor: float) -> None:
    for parameter in layer.parameters():
        # Not AdamW's lr_ratio, which a CPU lacks.
        parameter.optimize_attr = {"learning_rate": factor}


def _set_dropout(tower: _Tower, probability: float) -> None:
    """Where BERT has it. The image tower ignores the dropout in its config."""
    for block in tower.blocks:
        block.dropout1.p = probability
        block.dropout2.p = probability
        block.self_attn.dropout = probability
    if tower.name == "text":
        tower.module.embeddings.dropout.p = probability
