"""The sizes of a model's towers, known before it loads."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ernie_vil_ft.core.errors import input_error
from ernie_vil_ft.core.messages import Message
from ernie_vil_ft.core.stored_values import check_values, count, positive, text, whole

TINY_SIDE = 32
TINY_TEXT_POSITIONS = 512
_TINY_TOWER = {"hidden_size": 64, "intermediate_size": 128, "num_hidden_layers": 2, "num_attention_heads": 2}
# PaddleNLP's defaults, which are the released model's.
_STOCK = {
    "hidden_size": 768, "intermediate_size": 3072, "num_hidden_layers": 12, "num_attention_heads": 12,
    "image_size": 224, "patch_size": 16, "vocab_size": 40_000, "max_position_embeddings": 2048, "type_vocab_size": 0,
    "use_task_id": False, "task_type_vocab_size": 3,
}  # fmt: skip


def tiny_config(vocabulary: int) -> dict[str, dict[str, Any]]:
    """The config of the small random model `tiny`, for a vocabulary of this size."""
    # At the stock initial scale of 0.02, all captions start with nearly the same vector.
    text = {"vocab_size": vocabulary, "max_position_embeddings": TINY_TEXT_POSITIONS, "initializer_range": 0.1}
    return {
        "text_config": {**_TINY_TOWER, **text},
        "vision_config": {**_TINY_TOWER, "image_size": TINY_SIDE, "patch_size": 8},
    }


def tower_config(config: dict[str, Any], name: str) -> dict[str, Any]:
    """The part of a config.json for the "vision" or the "text" tower, or an empty dict."""
    return config.get(f"{name}_config_dict") or config.get(f"{name}_config") or {}


def require_valid_shape(config: dict[str, Any], path: Path, fix: Message) -> None:
    """Raise InputError unless a network can be built from the config.json at `path`."""
    try:
        for name in ("vision", "text"):
            _check_tower({**_STOCK, **tower_config(config, name)})
    except (TypeError, ValueError) as error:
        raise input_error(
            "bad-model-config", "{path} holds a value that makes no sense: {cause}.", fix=fix, path=path, cause=error
        ) from error


def _check_tower(tower: dict[str, Any]) -> None:
    check_values(tower, hidden_size=count, intermediate_size=count, num_hidden_layers=count, num_attention_heads=count)
    check_values(tower, image_size=count, patch_size=count, vocab_size=count, max_position_embeddings=count)
    check_values(tower, type_vocab_size=whole, task_type_vocab_size=whole, hidden_act=text, layer_norm_eps=positive)
    if tower["hidden_size"] % tower["num_attention_heads"]:
        raise ValueError("hidden_size is no multiple of num_attention_heads")


@dataclass(frozen=True)
class Tower:
    """A transformer's sizes. `stem` and `head` count the parameters before the first block and after the last."""

    width: int
    inner_width: int
    blocks: int
    heads: int
    positions: int
    stem: int
    head: int
    # Of an image tower, in pixels.
    side: int = 0
    patch: int = 0

    @property
    def block(self) -> int:
        """The number of parameters in one block."""
        return 4 * self.width**2 + 2 * self.width * self.inner_width + 9 * self.width + self.inner_width

    @property
    def parameters(self) -> int:
        """The number of parameters in the whole tower."""
        return self.stem + self.blocks * self.block + self.head


def towers_of(config: dict[str, Any], image_size: int | None = None) -> dict[str, Tower]:
    """The "image" and "text" towers of a config.json, at any `image_size`. An empty one gives the released model's."""
    vision = {**_STOCK, **tower_config(config, "vision")}
    if image_size:
        vision["image_size"] = image_size
    text = {**_STOCK, **tower_config(config, "text")}
    return {"image": _image_tower(vision), "text": _text_tower(text)}


def _image_tower(config: dict[str, Any]) -> Tower:
    patches = (config["image_size"] // config["patch_size"]) ** 2
    # The patch projection, the class token, and a layer norm at each end.
    tower = _tower(config, positions=patches + 1, stem_rows=3 * config["patch_size"] ** 2 + 1 + 2, head_rows=2)
    return replace(tower, side=config["image_size"], patch=config["patch_size"])


def _text_tower(config: dict[str, Any]) -> Tower:
    embeddings = config["vocab_size"] + config["type_vocab_size"]
    if config["use_task_id"]:
        embeddings += config["task_type_vocab_size"]
    # A layer norm follows the embeddings, and the pooler is a square layer with a bias.
    pooler_rows = config["hidden_size"] + 1
    return _tower(config, config["max_position_embeddings"], stem_rows=embeddings + 2, head_rows=pooler_rows)


def _tower(config: dict[str, Any], positions: int, stem_rows: int, head_rows: int) -> Tower:
    """A row is as many parameters as the tower is wide."""
    width = config["hidden_size"]
    return Tower(
        width=width,
        inner_width=config["intermediate_size"],
        blocks=config["num_hidden_layers"],
        heads=config["num_attention_heads"],
        positions=positions,
        stem=(positions + stem_rows) * width,
        head=head_rows * width,
    )
