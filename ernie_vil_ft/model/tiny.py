"""A small random model, with a vocabulary built from the data: for the quick start and for tests."""

from __future__ import annotations

import tempfile
from collections.abc import Iterable
from pathlib import Path

import paddle
from paddlenlp.transformers import BasicTokenizer, ErnieViLConfig, ErnieViLModel

from ernie_vil_ft.core.model_folder import VOCABULARY, ImageSettings
from ernie_vil_ft.core.model_source import TINY_TEXT_POSITIONS
from ernie_vil_ft.model.encoder import Encoder
from ernie_vil_ft.model.tokenizer import load_tokenizer

_SIDE = 32
_SHAPE = {"hidden_size": 64, "intermediate_size": 128, "num_hidden_layers": 2, "num_attention_heads": 2}


def build_tiny(captions: Iterable[str], text_length: int, seed: int) -> Encoder:
    splitter = BasicTokenizer(do_lower_case=True)
    words = {word for caption in captions for word in splitter.tokenize(caption)}
    tokens = ["[PAD]", "[CLS]", "[SEP]", "[MASK]", "[UNK]", *sorted(words)]
    with tempfile.TemporaryDirectory() as scratch:
        (Path(scratch) / VOCABULARY).write_bytes("\n".join(tokens).encode() + b"\n")
        tokenizer = load_tokenizer(Path(scratch))
    paddle.seed(seed)
    config = ErnieViLConfig(
        # At the stock initial scale of 0.02, all captions start with nearly the same vector.
        text_config={
            **_SHAPE,
            "vocab_size": len(tokens),
            "max_position_embeddings": TINY_TEXT_POSITIONS,
            "initializer_range": 0.1,
        },
        vision_config={**_SHAPE, "image_size": _SIDE, "patch_size": 8},
    )
    return Encoder(ErnieViLModel(config), *tokenizer, ImageSettings(shorter_side=_SIDE, crop=_SIDE), text_length)
