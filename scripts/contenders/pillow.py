"""Makes the benchmark's photos, and converts them as a plain Pillow script would."""

from __future__ import annotations

import io
from pathlib import Path

import numpy as np
from PIL import Image

from contenders.job import Figures, photos_in, serve

_DISTINCT = 16


def make_camera_photos(photos: str, folder: str, count: int, size: tuple[int, int]) -> Figures:
    """Enlarged, with grain, to the size and weight of a phone's. Each ends in its number, and is no exact copy."""
    random, sources, weights = np.random.default_rng(0), photos_in(photos), []
    for kind, source in enumerate(sources[:: len(sources) // _DISTINCT][:_DISTINCT]):
        large = np.asarray(Image.open(source).convert("RGB").resize(size, Image.Resampling.BICUBIC), np.float32)
        grainy = large + 4 * random.standard_normal((*large.shape[:2], 1), np.float32)
        Image.fromarray(grainy.clip(0, 255).astype(np.uint8)).save(stored := io.BytesIO(), "JPEG", quality=92)
        weights.append(stored.tell())
        Path(folder, f"类{kind}").mkdir(parents=True)
        for number in range(kind, count, _DISTINCT):
            Path(folder, f"类{kind}", f"{number}.jpg").write_bytes(stored.getvalue() + str(number).encode())
    return {"bytes": float(np.mean(weights))}


def make_many_photos(folder: str, count: int) -> Figures:
    """All different, and as large as convert stores them."""
    random = np.random.default_rng(0)
    for number in range(count):
        path = Path(folder, f"类{number % _DISTINCT}", f"{number}.jpg")
        path.parent.mkdir(parents=True, exist_ok=True)
        blotches = Image.fromarray(random.integers(0, 256, (12, 16, 3), np.uint8))
        blotches.resize((341, 256), Image.Resampling.BILINEAR).save(path, quality=90)
    return {}


def convert(photos: str) -> Figures:
    for path in photos_in(photos):
        picture = Image.open(path).convert("RGB")
        size = (256 * picture.width // min(picture.size), 256 * picture.height // min(picture.size))
        picture.resize(size, Image.Resampling.BICUBIC).save(io.BytesIO(), "JPEG", quality=95)
    return {}


if __name__ == "__main__":
    serve(make_camera_photos, make_many_photos, convert)
