"""A stock ErnieViLModel with its tokenizer and preprocessing: pictures and texts in, unit vectors out."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import paddle
from numpy.typing import NDArray

from ernie_vil_ft.core.model_folder import ImageSettings
from ernie_vil_ft.core.parallel import batched
from ernie_vil_ft.core.prompts import ClassPrompts
from ernie_vil_ft.media.preprocess import Pixels, normalise
from ernie_vil_ft.model import fast_towers

Vectors = NDArray[np.float32]
# The model's own clip of its temperature does nothing, and a large one overflows. This is CLIP's bound.
MAX_LOG_SCALE = math.log(100)
_TEXT_BATCH = 128
_CPU_PATCHES_AT_ONCE, _GPU_IMAGE_BATCH = 1200, 128


def unit(vectors: Vectors) -> Vectors:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), np.float32(1e-12))


@dataclass
class Encoder:
    network: Any
    tokenizer: Any
    tokenizer_files: dict[str, bytes]
    images: ImageSettings
    text_length: int
    image_batch: int | None = None
    _tokens: dict[str, list[int]] = field(default_factory=dict, repr=False)

    @property
    def logit_scale(self) -> float:
        return math.exp(min(self.network.temperature.item(), MAX_LOG_SCALE))

    def all_tokens(self, text: str) -> list[int]:
        """With [CLS] and [SEP], and not cut to length."""
        if text not in self._tokens:
            self._tokens[text] = self.tokenizer(text, verbose=False)["input_ids"]
        return self._tokens[text]

    def tokens(self, text: str) -> list[int]:
        ids = self.all_tokens(text)
        return ids if len(ids) <= self.text_length else [*ids[: self.text_length - 1], ids[-1]]

    def input_ids(self, texts: Sequence[str]) -> NDArray[np.int64]:
        """Padded to the longest of them only. The model masks the padding itself."""
        rows = [self.tokens(text) for text in texts]
        width, padding = max(map(len, rows)), self.network.text_model.pad_token_id
        return np.array([row + [padding] * (width - len(row)) for row in rows], dtype=np.int64)

    def text_features(self, input_ids: NDArray[np.int64]) -> paddle.Tensor:
        return self.network.text_model.pooler(self._text_states(input_ids)).astype("float32")

    def clip_features(self, clips: Sequence[Pixels]) -> paddle.Tensor:
        """For the loss, which normalises: so the sum of a clip's unit vectors will do for their mean."""
        features = self._image_features(np.concatenate(clips)).astype("float32")
        if len(features) == len(clips):
            return features
        frames_of_clip = np.repeat(np.eye(len(clips), dtype=np.float32), list(map(len, clips)), axis=1)
        with paddle.amp.auto_cast(enable=False):
            return paddle.to_tensor(frames_of_clip) @ paddle.nn.functional.normalize(features)

    def _text_states(self, input_ids: NDArray[np.int64]) -> paddle.Tensor:
        tower, ids = self.network.text_model, paddle.to_tensor(input_ids)
        return fast_towers.text_states(tower, ids) if _on_cpu() else tower(ids, return_dict=False)[0][:, :1]

    def _image_features(self, crops: Pixels) -> paddle.Tensor:
        pixels = paddle.to_tensor(normalise(crops, self.images))
        if _on_cpu():
            return fast_towers.image_features(self.network.vision_model, pixels)
        return self.network.get_image_features(pixels)

    def text_states(self, texts: Sequence[str]) -> Vectors:
        """The [CLS] states that the pooler turns into text features."""
        self.network.eval()
        order = sorted(range(len(texts)), key=lambda place: len(self.tokens(texts[place])))
        states = np.empty((len(texts), self.network.config.text_config.hidden_size), dtype=np.float32)
        with paddle.no_grad():
            for places in batched(order, _TEXT_BATCH):
                states[places] = self._text_states(self.input_ids([texts[place] for place in places])).numpy()[:, 0]
        return states

    def embed_texts(self, texts: Sequence[str]) -> Vectors:
        with paddle.no_grad():
            return unit(self.network.text_model.pooler(paddle.to_tensor(self.text_states(texts)[:, None])).numpy())

    def embed_classes(self, classes: Sequence[ClassPrompts]) -> Vectors:
        """A class is the mean of its prompts."""
        vectors = self.embed_texts([prompt for one in classes for prompt in one.prompts])
        ends = np.cumsum([len(one.prompts) for one in classes])
        return unit(np.stack([own.mean(axis=0) for own in np.split(vectors, ends[:-1])]))

    def embed_media(self, items: Iterable[Sequence[Pixels]]) -> Vectors:
        """Each item is a photo's one crop, or a clip's frames. A clip is the mean of its frames."""
        counts = []

        def frames() -> Iterator[Pixels]:
            for item in items:
                counts.append(len(item))
                yield from item

        vectors = self._embed_crops(frames())
        return unit(np.add.reduceat(vectors, np.cumsum([0, *counts[:-1]]))) if counts else vectors

    def _embed_crops(self, crops: Iterable[Pixels]) -> Vectors:
        self.network.eval()
        tower = self.network.vision_model
        usual = max(4, _CPU_PATCHES_AT_ONCE // tower.num_positions) if _on_cpu() else _GPU_IMAGE_BATCH
        vectors = [np.empty((0, tower.config.hidden_size), dtype=np.float32)]
        with paddle.no_grad():
            for batch in batched(crops, self.image_batch or usual):
                vectors.append(unit(self._image_features(np.stack(batch)).numpy()))
        return np.concatenate(vectors)


def _on_cpu() -> bool:
    return paddle.get_device() == "cpu"
