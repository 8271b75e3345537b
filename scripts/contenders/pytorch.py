"""transformers' ChineseCLIPModel in float32, of the same shape, with random weights and PyTorch's quickest settings."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

import torch
from transformers import ChineseCLIPConfig, ChineseCLIPModel

from contenders.job import Figures, serve, typical_seconds

_SHAPE = ("hidden_size", "intermediate_size", "num_hidden_layers", "num_attention_heads", "hidden_act")


def _build(model: str) -> tuple[Any, int]:
    stored = json.loads(Path(model, "config.json").read_text(encoding="utf-8"))
    text = {name: stored["text_config"][name] for name in (*_SHAPE, "vocab_size", "max_position_embeddings")}
    vision = {name: stored["vision_config"][name] for name in (*_SHAPE, "image_size", "patch_size")}
    text.update(hidden_dropout_prob=0.0, attention_probs_dropout_prob=0.0)
    config = ChineseCLIPConfig(text_config=text, vision_config=vision, projection_dim=text["hidden_size"])
    return ChineseCLIPModel(config), vision["image_size"]


def train(model: str, batch: int, steps: int, tokens: int) -> Figures:
    """Its captions have `tokens` tokens, as ours do, and no padding."""
    network, side = _build(model)
    network.train()
    optimizer = torch.optim.AdamW(network.parameters(), 5e-5, weight_decay=0.001, fused=True)
    pixels, ids = torch.randn(batch, 3, side, side), torch.randint(5, 1000, (batch, tokens))

    def step() -> None:
        network(input_ids=ids, pixel_values=pixels, return_loss=True).loss.backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()

    return {"rate": batch / typical_seconds(step, steps)}


def encode(model: str, batch: int, steps: int) -> Figures:
    network, side = _build(model)
    network.eval()
    pixels = torch.randn(batch, 3, side, side)
    with torch.inference_mode():
        return {"rate": batch / typical_seconds(lambda: network.get_image_features(pixel_values=pixels), steps)}


def products() -> Figures:
    left, right = torch.randn(1576, 768), torch.randn(768, 3072)
    return {"rate": 2 * left.numel() * 3072 / min(typical_seconds(lambda: left @ right, 5) for _ in range(5))}


if __name__ == "__main__":
    serve(train, encode, products)
