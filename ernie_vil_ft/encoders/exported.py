"""Runs an exported folder."""

from __future__ import annotations

import hashlib
import threading
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Callable

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer

from ernie_vil_ft.core.errors import input_error
from ernie_vil_ft.core.names import TowerName
from ernie_vil_ft.core.parallel import batched
from ernie_vil_ft.core.vectors import Vectors
from ernie_vil_ft.encoders.base import Encoder
from ernie_vil_ft.formats.export_folder import CLASS_VECTORS, TOKENIZER, ExportFolder
from ernie_vil_ft.formats.head_file import HEAD, TagHead, read_head
from ernie_vil_ft.media.preprocess import Pixels, normalize
from ernie_vil_ft.system.hardware import available_cores
from ernie_vil_ft.tasks.tags import tagger_with

# From a batch of pixel values or token ids to unit vectors.
Tower = Callable[[NDArray[Any]], Vectors]
_IMAGE_BATCH = 8


def int8_batch() -> int:
    """How many pictures to hand an int8 tower at once, so that its cores seldom wait for each other."""
    return _IMAGE_BATCH * available_cores()


class ExportedEncoder(Encoder):
    """An export. Each tower is verified and loaded by its opener when it is first needed."""

    def __init__(self, export: ExportFolder, openers: Mapping[TowerName, Callable[[Path], Tower]]) -> None:
        super().__init__(
            export.images, export.text_length, export.embed_dim, export.padding_token, export.unknown_token
        )
        self.precision = export.precision
        self._export = export
        self._openers = openers
        self._towers: dict[TowerName, Tower] = {}
        self._loading = threading.Lock()
        self._tokenizer = Tokenizer.from_file(str(export.verified(TOKENIZER)))
        if export.classes:
            self.class_vectors = dict(zip(export.classes, np.load(export.verified(CLASS_VECTORS))))
        if export.has_tags:
            head = read_head(export.verified(HEAD).parent, len(export.classes), export.embed_dim)
            assert isinstance(head, TagHead)
            self.tagger = tagger_with(head, export.classes)

    @property
    def logit_scale(self) -> float:
        return self._export.logit_scale

    def image_fingerprint(self) -> str:
        export = self._export
        graph = export.files[export.towers["image"]]["sha256"]
        traits = [export.model_fingerprint, export.runtime, export.precision, graph]
        return hashlib.sha256(repr(traits).encode()).hexdigest()

    def embed_texts(self, texts: Sequence[str]) -> Vectors:
        if "text" not in self._export.towers:
            raise input_error(
                "export-has-no-text-tower",
                "{path} was exported with --towers image, so it knows its own classes and can read no other text.",
                fix="use the model that it was exported from, or export that again with both towers.",
                path=self._export.path,
            )
        return self._by_length(texts, lambda batches: map(self._tower("text"), batches))

    def _tokenize(self, text: str) -> list[int]:
        # The library takes no lone surrogate, and the stock tokenizer drops them.
        return list(self._tokenizer.encode(text.encode("utf-8", "ignore").decode()).ids)

    def _embed_crops(self, crops: Iterable[Pixels]) -> Iterable[Vectors]:
        for batch in batched(crops, self._image_batch):
            yield self._tower("image")(normalize(np.stack(batch), self.images))

    @property
    def _image_batch(self) -> int:
        if self.precision == "int8":
            return int8_batch()
        return self.batch or _IMAGE_BATCH

    def _tower(self, name: TowerName) -> Tower:
        with self._loading:
            if name in self._towers:
                return self._towers[name]
            with self._export.snapshot.unchanged():
                self._towers[name] = self._openers[name](self._export.verified_tower(name))
            return self._towers[name]
