"""Loads the stock tokenizer, and keeps its files in memory."""

from __future__ import annotations

import tempfile
from pathlib import Path
from typing import Any

from paddlenlp.transformers import ErnieViLTokenizer

from ernie_vil_ft.files.outputs import full_disk_reported


def load_tokenizer(folder: Path) -> tuple[Any, dict[str, bytes]]:
    """The tokenizer, and its files by name.

    save_pretrained copies the vocabulary from where it was loaded, which may be a checkpoint since removed.
    """
    tokenizer = ErnieViLTokenizer.from_pretrained(str(folder))
    # These would put paths of this machine into the saved model.
    for key in ("special_tokens_map_file", "tokenizer_file"):
        tokenizer.init_kwargs.pop(key, None)
    with full_disk_reported(Path(tempfile.gettempdir())), tempfile.TemporaryDirectory() as scratch:
        tokenizer.save_pretrained(scratch)
        return tokenizer, {path.name: path.read_bytes() for path in Path(scratch).iterdir()}
