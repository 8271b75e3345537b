"""Sets which weights a run changes, their learning rates and their dropout, and adds any LoRA adapters."""

from __future__ import annotations

import re
from typing import Any

import paddle
from paddlenlp.peft import LoRAConfig, LoRAModel

from ernie_vil_ft.model.dual_encoder import DualEncoder, Tower
from ernie_vil_ft.settings.train import LORA_TARGETS, LoraSettings, ResolvedSettings


def prepare_for_tuning(network: DualEncoder, settings: ResolvedSettings) -> None:
    """Freeze what the settings leave alone, add any adapters, and set dropout and layer decay."""
    tuned_towers = [tower for tower in network.towers if settings.tunes(tower.name)]
    for tower in network.towers:
        _set_dropout(tower, settings.dropout if settings.tunes(tower.name) else 0.0)
    if settings.lora:
        blocks = []
        for tower in tuned_towers:
            blocks += tower.last_blocks(settings.last_blocks(tower.name))
        paddle.seed(settings.seed)
        _add_lora(network, blocks, settings.lora)
    else:
        _freeze_the_rest(network, tuned_towers, settings)
    if settings.patch_dropout:
        # The fast towers drop the patches as they enter this block.
        network.image.last_blocks(max(1, settings.image_blocks or 0))[0].patch_dropout = settings.patch_dropout
    network.log_logit_scale.stop_gradient = False
    for tower in network.towers:
        _set_layer_decay(tower, settings.layer_decay)


def _add_lora(network: DualEncoder, blocks: list[Any], lora: LoraSettings) -> None:
    """Add PaddleNLP's adapters to the attention of the blocks, in place, and freeze all other layers."""
    chosen = set(map(id, blocks))
    names = [re.escape(name) for name, layer in network.stock.named_sublayers() if id(layer) in chosen]
    targets = rf"({'|'.join(names)})\.self_attn\.({'|'.join(LORA_TARGETS)})"
    # merge_weights would add and subtract the adapters at each evaluation, and the rounding would wear the weights.
    config = LoRAConfig(
        r=lora.rank, lora_alpha=lora.alpha, lora_dropout=lora.dropout, target_modules=[targets], merge_weights=False
    )
    LoRAModel(network.stock, config)


def _freeze_the_rest(network: DualEncoder, tuned_towers: list[Tower], settings: ResolvedSettings) -> None:
    tuned_layers = []
    for tower in tuned_towers:
        count = settings.last_blocks(tower.name)
        if count is None:
            tuned_layers.append(tower.module)
        else:
            tuned_layers += [*tower.last_blocks(count), tower.head]
    for parameter in network.stock.parameters():
        parameter.stop_gradient = True
    for layer in tuned_layers:
        for parameter in layer.parameters():
            parameter.stop_gradient = False


def _set_layer_decay(tower: Tower, decay: float) -> None:
    """Early blocks hold general features, which a small dataset would only blur. The embeddings come below all."""
    _scale_learning_rate(tower.module, decay ** len(tower.blocks))
    for depth, block in enumerate(reversed(tower.blocks)):
        _scale_learning_rate(block, decay**depth)
    _scale_learning_rate(tower.head, 1.0)


def _scale_learning_rate(layer: Any, factor: float) -> None:
    for parameter in layer.parameters():
        # Not AdamW's lr_ratio, which a CPU lacks.
        parameter.optimize_attr = {"learning_rate": factor}


def _set_dropout(tower: Tower, probability: float) -> None:
    """Where BERT has it. The image tower ignores the dropout in its config."""
    for block in tower.blocks:
        block.dropout1.p = probability
        block.dropout2.p = probability
        block.self_attn.dropout = probability
    if tower.name == "text":
        tower.module.embeddings.dropout.p = probability
