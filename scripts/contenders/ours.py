"""ernie-ft with its defaults, through the code that its commands run.

`train` and `encode` also run on --other-version, so what they import must be in every release.
"""

from __future__ import annotations

import json
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np

import ernie_vil_ft as ft
from benchmarks.stored import read_split
from contenders.job import Figures, clock, serve, typical_seconds
from ernie_vil_ft.core.observer import Observer


class _Stopwatch(Observer):
    def __init__(self) -> None:
        self.step_ends: list[float] = []

    def throughput(self, text: str) -> None:
        self.step_ends.append(clock())


def train(model: str, data: str, batch: int, steps: int) -> Figures:
    """Time from the end of one step to the end of the next, with the loader and the Trainer."""
    from ernie_vil_ft.jobs.train import run_train

    watch = _Stopwatch()
    settings = {"model": model, "data_root": data, "tune": "full", "global_batch_size": batch, "max_steps": steps + 1}
    with tempfile.TemporaryDirectory(dir=".") as output:
        run_train({**settings, "output_dir": output, "align": False, "save_strategy": "no", "device": "cpu"}, watch)
    return {"rate": batch / float(np.median(np.diff(watch.step_ends)))}


def count_tokens(model: str, data: str) -> Figures:
    """The mean length of the captions, for PyTorch to match."""
    import ernie_vil_ft.model  # noqa: F401, I001  It sets Paddle up.
    from paddlenlp.transformers import ErnieViLTokenizer

    captions = list(set(read_split(Path(data), "train").captions))
    token_ids = ErnieViLTokenizer.from_pretrained(model)(captions)["input_ids"]
    return {"tokens": round(statistics.mean(map(len, token_ids)))}


def encode(model: str, data: str, steps: int) -> Figures:
    """Time encoding, with decoding."""
    loaded = ft.load(model, "cpu")
    photos = read_split(Path(data), "train").photos[:12]
    return {"rate": len(photos) / typical_seconds(lambda: loaded.encode_images(photos), steps)}


def _image_tower(model: str) -> tuple[dict[str, int], int]:
    """Its shape, and the tokens of one image."""
    shape = json.loads(Path(model, "config.json").read_text(encoding="utf-8"))["vision_config"]
    return shape, (shape["image_size"] // shape["patch_size"]) ** 2 + 1


def count_operations(model: str) -> Figures:
    """Those of the matrix products that one image really takes."""
    shape, tokens = _image_tower(model)
    size = shape["hidden_size"]
    layers = shape["num_hidden_layers"]
    keys_and_values = layers * tokens * 2 * size**2
    # In the last block, only the class token takes the rest.
    rest = ((layers - 1) * tokens + 1) * 2 * size * (size + shape["intermediate_size"] + tokens)
    patches = (tokens - 1) * 3 * shape["patch_size"] ** 2 * size
    return {"operations": 2 * (keys_and_values + rest + patches)}


def products(model: str) -> Figures:
    """The best rate of a plain matrix product: the widest of a batch of 8, or a square one."""
    import ernie_vil_ft.model  # noqa: F401, I001  It sets Paddle up.
    import paddle

    def rate(rows: int, inner: int, columns: int) -> float:
        left = paddle.randn([rows, inner])
        right = paddle.randn([inner, columns])
        return 2 * rows * inner * columns / min(typical_seconds(lambda: left @ right, 3) for _ in range(3))

    shape, tokens = _image_tower(model)
    wide = shape["intermediate_size"]
    return {"rate": max(rate(8 * tokens, shape["hidden_size"], wide), rate(wide, wide, wide))}


def load(model: str, data: str) -> Figures:
    """As far as normalised floats, where upstream's loader ends."""
    from ernie_vil_ft.data.dataset import find_dataset
    from ernie_vil_ft.data.sampler import BatchSampler
    from ernie_vil_ft.inference.model import load_model
    from ernie_vil_ft.inference.opening import open_on_paddle
    from ernie_vil_ft.media.preprocess import normalize
    from ernie_vil_ft.training.dataloader import TrainingSet

    encoder = open_on_paddle(load_model(model, Observer()).fetch_folder(), "cpu")
    split = find_dataset(Path(data), "").open("train")
    batches = TrainingSet(split, BatchSampler(len(split), 32), encoder).batches(0, workers=2)
    started = time.process_time()
    for batch in batches:
        normalize(np.concatenate(batch["pixel_values"]), encoder.images)
    return {"rate": len(split) / (time.process_time() - started)}


def open_data(data: str) -> Figures:
    """Open a dataset as training does."""
    from ernie_vil_ft.data.dataset import find_dataset

    split = find_dataset(Path(data), "").open("train")
    return {"samples": len(split.true_captions)}


if __name__ == "__main__":
    serve(train, count_tokens, encode, count_operations, products, load, open_data)
