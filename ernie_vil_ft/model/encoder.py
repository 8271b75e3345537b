"""The dual encoder with its tokenizer and preprocessing."""

from __future__ import annotations

import hashlib
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Callable

import numpy as np
import paddle
from numpy.typing import NDArray

from ernie_vil_ft.core.parallel import batched
from ernie_vil_ft.core.vectors import MAX_LOGIT_SCALE, Vectors, l2_normalize
from ernie_vil_ft.encoders.base import Encoder, TokenIds
from ernie_vil_ft.formats.image_settings import ImageSettings
from ernie_vil_ft.media.preprocess import Pixels, normalize, scale_and_shift
from ernie_vil_ft.model import fast_towers
from ernie_vil_ft.model.dual_encoder import DualEncoder
from ernie_vil_ft.model.runtime import computing_on, is_out_of_memory, no_memory_left

_CPU_PATCHES_A_BATCH = 1200
_MIN_CPU_IMAGE_BATCH = 4
_GPU_IMAGE_BATCH = 128
# Pixels or token ids.
Batch = NDArray[Any]


class PaddleEncoder(Encoder):
    """Runs `network` on the device that is Paddle's when this is made. The `*_features` methods keep gradients."""

    def __init__(
        self,
        network: DualEncoder,
        tokenizer: Any,
        tokenizer_files: dict[str, bytes],
        images: ImageSettings,
        text_length: int,
    ) -> None:
        super().__init__(
            images=images,
            text_length=text_length,
            embed_dim=network.text.config.hidden_size,
            padding=network.padding_token,
            unknown=tokenizer.unk_token_id,
        )
        self.network = network
        self.tokenizer = tokenizer
        self.tokenizer_files = tokenizer_files
        self.device: str = paddle.get_device()
        # By the shape of an input, once memory has run out for it.
        self._fitting_batches: dict[tuple[int, ...], int] = {}
        # By a text's token ids.
        self._kept_states: dict[tuple[int, ...], Vectors] = {}

    @property
    def logit_scale(self) -> float:
        with computing_on(self.device):
            return math.exp(min(self.network.log_logit_scale.item(), math.log(MAX_LOGIT_SCALE)))

    def set_logit_scale(self, scale: float) -> None:
        """Set the factor that turns cosines into logits."""
        with computing_on(self.device):
            self.network.log_logit_scale.set_value(np.log([scale], dtype=np.float32))

    def image_fingerprint(self, blocks: int | None = None) -> str:
        """With `blocks`, the fingerprint of the tower as far as that many blocks."""
        config = self.network.image.config
        shape = [config.hidden_act, config.num_attention_heads, config.layer_norm_eps]
        runtime = ["paddle", paddle.__version__, self.device.partition(":")[0], "float32"]
        digest = hashlib.sha256(repr([shape, blocks, self.images, runtime]).encode())
        with computing_on(self.device):
            for parameter in self._image_parameters(blocks):
                digest.update(np.array(parameter).data)
        return digest.hexdigest()

    def text_features(self, input_ids: TokenIds) -> paddle.Tensor:
        """The text tower's output, before it is normalized."""
        return self.network.text.head(self._text_states(input_ids)).astype("float32")

    def clip_features(self, clips: Sequence[NDArray[Any]], blocks_done: int = 0) -> paddle.Tensor:
        """The image tower's output, from each clip's pixels or from its `image_states` after `blocks_done`.

        This is for the loss, which normalizes: so the sum of a clip's unit vectors will do for their mean.
        """
        frames = np.concatenate(clips)
        if blocks_done:
            features = fast_towers.features_from(self.network.image.module, paddle.to_tensor(frames), blocks_done)
        else:
            features = self._image_features(frames).astype("float32")
        if len(features) == len(clips):
            return features
        frame_counts = [len(clip) for clip in clips]
        frames_of_clip = np.repeat(np.eye(len(clips), dtype=np.float32), frame_counts, axis=1)
        with paddle.amp.auto_cast(enable=False):
            return paddle.to_tensor(frames_of_clip) @ paddle.nn.functional.normalize(features)

    def image_states(self, crops: Iterable[Pixels], blocks: int) -> Iterator[Vectors]:
        """What the first `blocks` blocks make of the pictures, a batch at a time."""

        def states(batch: Pixels) -> paddle.Tensor:
            pixels = paddle.to_tensor(normalize(batch, self.images))
            return fast_towers.image_states(self.network.image.module, pixels, blocks)

        return self._infer(states, self._in_batches(crops))

    def text_states(self, texts: Sequence[str]) -> Vectors:
        """The [CLS] states that the pooler turns into text features."""

        def class_token_states(input_ids: TokenIds) -> paddle.Tensor:
            return self._text_states(input_ids)[:, 0]

        return self._by_length(texts, lambda batches: self._infer(class_token_states, batches))

    def keep_text_states(self, texts: Sequence[str]) -> None:
        """Run the text tower's blocks on these texts once. Nothing before the pooler may change afterwards."""
        states = self.text_states(texts)
        self._kept_states = {tuple(self.tokens(text)): state for text, state in zip(texts, states)}

    def embed_texts(self, texts: Sequence[str]) -> Vectors:
        features = self._by_length(texts, lambda batches: self._infer(self.text_features, batches))
        return l2_normalize(features)

    def _tokenize(self, text: str) -> list[int]:
        return self.tokenizer(text, verbose=False)["input_ids"]

    def _embed_crops(self, crops: Iterable[Pixels]) -> Iterable[Vectors]:
        for features in self._infer(self._image_features, self._in_batches(crops)):
            yield l2_normalize(features)

    def _image_parameters(self, blocks: int | None) -> list[paddle.Tensor]:
        tower = self.network.image
        left_out: set[int] = set()
        if blocks is not None:
            for layer in [*tower.blocks[blocks:], tower.head]:
                left_out.update(id(parameter) for parameter in layer.parameters())
        named = {name: param for name, param in tower.module.named_parameters() if id(param) not in left_out}
        if any("lora_B" in name and bool(parameter.abs().max()) for name, parameter in named.items()):
            return list(named.values())
        # An adapter that is still 0 changes nothing, so a LoRA run starts from the vectors of the stock tower.
        return [parameter for name, parameter in named.items() if ".lora_" not in name]

    def _in_batches(self, crops: Iterable[Pixels]) -> Iterable[Pixels]:
        if self.batch:
            size = self.batch
        elif self.device == "cpu":
            size = max(_MIN_CPU_IMAGE_BATCH, _CPU_PATCHES_A_BATCH // self.network.image_tokens)
        else:
            size = _GPU_IMAGE_BATCH
        return map(np.stack, batched(crops, size))

    def _infer(self, tower: Callable[[Batch], paddle.Tensor], batches: Iterable[Batch]) -> Iterator[Vectors]:
        with computing_on(self.device):
            self.network.eval()
        for batch in batches:
            # A batch at a time, so that a long call does not hold up other threads.
            with computing_on(self.device), paddle.no_grad():
                vectors = self._within_memory(tower, batch)
            yield vectors

    def _within_memory(self, tower: Callable[[Batch], paddle.Tensor], batch: Batch) -> Vectors:
        """Run a batch, in ever smaller parts while memory runs out."""
        shape = batch.shape[1:]
        size = min(len(batch), self._fitting_batches.get(shape, len(batch)))
        while size:
            try:
                parts = [tower(batch[start : start + size]).numpy() for start in range(0, len(batch), size)]
                return np.concatenate(parts)
            except Exception as error:
                if not is_out_of_memory(error):
                    raise
            size //= 2
            self._fitting_batches[shape] = max(size, 1)
        raise no_memory_left(self.device)

    def _text_states(self, input_ids: TokenIds) -> paddle.Tensor:
        if self._kept_states:
            keys = [tuple(row[row != self.padding_token].tolist()) for row in input_ids]
            if all(key in self._kept_states for key in keys):
                return paddle.to_tensor(np.stack([self._kept_states[key] for key in keys])[:, None])
        tower = self.network.text.module
        ids = paddle.to_tensor(input_ids)
        if _on_cpu():
            return fast_towers.text_states(tower, ids)
        hidden_states = tower(ids, return_dict=False)[0]
        return hidden_states[:, :1]

    def _image_features(self, crops: Pixels) -> paddle.Tensor:
        if _on_cpu():
            pixels = paddle.to_tensor(normalize(crops, self.images))
            return fast_towers.image_features(self.network.image.module, pixels)
        # Bytes cross to the device in a quarter of the time that floats take.
        scale, shift = scale_and_shift(self.images)
        pixels = paddle.to_tensor(crops).astype("float32") * paddle.to_tensor(scale) + paddle.to_tensor(shift)
        return self.network.stock.get_image_features(pixels.transpose([0, 3, 1, 2]))


def _on_cpu() -> bool:
    return paddle.get_device() == "cpu"
