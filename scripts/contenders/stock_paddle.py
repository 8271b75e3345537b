"""PaddleNLP's example as a plain loop: its loader, its settings, and Paddle as it is installed."""

from __future__ import annotations

import io
import math
import random
import time
import zlib  # noqa: F401  Before Paddle 2.6, whose own zlib symbols crash other libraries.
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from contenders.job import Figures, captions_of, photos_in, serve, typical_seconds

_MEAN, _STD = np.array([0.485, 0.456, 0.406], np.float32), np.array([0.229, 0.224, 0.225], np.float32)
_TEXT_LENGTH = 32


def _crop_box(width: int, height: int) -> tuple[int, int, int, int]:
    """90-100% of the area, at a ratio from 3:4 to 4:3, or else the middle."""
    for _ in range(10):
        area, ratio = width * height * random.uniform(0.9, 1), math.exp(random.uniform(-1, 1) * math.log(4 / 3))
        across, down = round(math.sqrt(area * ratio)), round(math.sqrt(area / ratio))
        if across <= width and down <= height:
            left, top = random.randint(0, width - across), random.randint(0, height - down)
            return left, top, left + across, top + down
    across, down = min(width, height * 4 // 3), min(height, width * 4 // 3)
    return (width - across) // 2, (height - down) // 2, (width + across) // 2, (height + down) // 2


def _pixels(stored: Sequence[bytes], side: int, augments: bool) -> NDArray[np.float32]:
    """Upstream's Arrow files hold the original bytes, which it decodes in full each time."""
    batch = []
    for data in stored:
        picture: Image.Image = Image.open(io.BytesIO(data))
        picture = picture.crop(_crop_box(*picture.size)) if augments else picture
        picture = picture.resize((side, side), Image.Resampling.BICUBIC)
        picture = picture.transpose(Image.Transpose.FLIP_LEFT_RIGHT) if augments and random.random() < 0.5 else picture
        batch.append(((np.asarray(picture.convert("RGB"), np.float32) / 255 - _MEAN) / _STD).transpose(2, 0, 1))
    return np.stack(batch)


def _load(model: str) -> tuple[Any, int]:
    from paddlenlp.transformers import ErnieViLModel

    network = ErnieViLModel.from_pretrained(model)
    return network, network.config.vision_config.image_size


def train(model: str, photos: str, batch: int, steps: int) -> Figures:
    import paddle
    from paddlenlp.transformers import ErnieViLTokenizer

    (network, side), tokenizer = _load(model), ErnieViLTokenizer.from_pretrained(model)
    network.train()
    network.vision_model.transformer.enable_recompute = network.text_model.encoder.enable_recompute = True
    clip = paddle.nn.ClipGradByGlobalNorm(1.0)
    optimizer = paddle.optimizer.AdamW(5e-5, parameters=network.parameters(), weight_decay=0.001, grad_clip=clip)
    chosen = random.Random(0).sample(photos_in(photos), batch)
    # Loaded beforehand, as if its eight workers had cores of their own.
    pixels = paddle.to_tensor(_pixels([photo.read_bytes() for photo in chosen], side, augments=True))
    ids = tokenizer(captions_of(chosen), padding="max_length", max_length=_TEXT_LENGTH, truncation=True)["input_ids"]

    def step() -> None:
        network(paddle.to_tensor(ids), pixels, return_loss=True, return_dict=True).loss.backward()
        optimizer.step()
        optimizer.clear_grad()

    return {"rate": batch / typical_seconds(step, steps)}


def encode(model: str, photos: str, batch: int, steps: int) -> Figures:
    import paddle

    network, side = _load(model)
    network.eval()
    stored = [photo.read_bytes() for photo in photos_in(photos)[:batch]]

    def step() -> None:
        with paddle.no_grad():
            network.get_image_features(paddle.to_tensor(_pixels(stored, side, augments=False))).numpy()

    return {"rate": batch / typical_seconds(step, steps)}


def load(photos: str, count: int) -> Figures:
    stored = [photo.read_bytes() for photo in photos_in(photos)[:count]]
    started = time.process_time()
    _pixels(stored, 224, augments=True)
    return {"rate": len(stored) / (time.process_time() - started)}


if __name__ == "__main__":
    serve(train, encode, load)
