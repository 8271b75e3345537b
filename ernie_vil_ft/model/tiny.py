"""A small random model, with a vocabulary built from the data: for the quick start and for tests."""

from __future__ import annotations

import tempfile
from collections.abc import Iterable
from pathlib import Path

import paddle
from paddlenlp.transformers import BasicTokenizer, ErnieViLConfig, ErnieViLModel

from ernie_vil_ft.formats.image_settings import ImageSettings
from ernie_vil_ft.formats.model_folder import VOCABULARY
from ernie_vil_ft.formats.model_shape import TINY_SIDE, tiny_config
from ernie_vil_ft.model.dual_encoder import DualEncoder
from ernie_vil_ft.model.encoder import PaddleEncoder
from ernie_vil_ft.model.storage import load_tokenizer


def build_tiny(captions: Iterable[str], text_length: int, seed: int) -> PaddleEncoder:
    """Build the model, with a token for each word or Chinese character of the captions."""
    splitter = BasicTokenizer(do_lower_case=True)
    words = set()
    for caption in captions:
        words.update(splitter.tokenize(caption))
    tokens = ["[PAD]", "[CLS]", "[SEP]", "[MASK]", "[UNK]", *sorted(words)]
    with tempfile.TemporaryDirectory() as scratch:
        (Path(scratch) / VOCABULARY).write_bytes("\n".join(tokens).encode() + b"\n")
        tokenizer = load_tokenizer(Path(scratch))
    paddle.seed(seed)
    network = DualEncoder(ErnieViLModel(ErnieViLConfig(**tiny_config(len(tokens)))))
    return PaddleEncoder(network, *tokenizer, ImageSettings(shorter_side=TINY_SIDE, crop=TINY_SIDE), text_length)
