"""Quantizes a loaded model's image tower, and checks it on the user's own pictures before it is used."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ernie_vil_ft.core.errors import Diagnostics
from ernie_vil_ft.core.parallel import evenly_spaced
from ernie_vil_ft.data.split import Sample
from ernie_vil_ft.encoders.base import Encoder
from ernie_vil_ft.encoders.onnx.int8 import MIN_COSINE, MIN_MEAN_COSINE, Closeness, Int8Encoder
from ernie_vil_ft.encoders.onnx.runtime import open_int8_tower, require_quantizer
from ernie_vil_ft.formats.image_settings import ImageSettings
from ernie_vil_ft.media.preprocess import Pixels, center_crop, normalize

if TYPE_CHECKING:
    from ernie_vil_ft.model.encoder import PaddleEncoder

CHECK_PICTURES = 16


def quantize_encoder(source: PaddleEncoder, crops: Sequence[Pixels], diagnostics: Diagnostics) -> Encoder:
    """An encoder that runs the image tower in int8 or, with a warning, `source` itself if that falls short.

    `crops` are one or more of the user's pictures, as the model takes them. Texts still go to `source`, so its text
    tower may be trained meanwhile. Its image tower must not be. Raises InputError if the quantizer is not installed.
    """
    require_quantizer()
    try:
        with tempfile.TemporaryDirectory(prefix="ernie-ft-") as scratch:
            for encoder, closeness in int8_attempts(source, crops, Path(scratch, "image_tower.onnx")):
                if closeness.is_enough:
                    return encoder
    except OSError as error:
        diagnostics.warning(
            "int8-cannot-write",
            "The int8 image tower cannot be written to the temporary folder ({cause}), so float32 is used.",
            cause=error.strerror or error,
        )
        return source
    diagnostics.warning(
        "int8-falls-short",
        "int8 is not exact enough for this model, so float32 is used. On your images its cosine to float32 was "
        "{mean:.3f} on average and {lowest:.3f} at lowest, and it needs {min_mean} and {min_lowest}.",
        mean=closeness.mean,
        lowest=closeness.lowest,
        min_mean=MIN_MEAN_COSINE,
        min_lowest=MIN_COSINE,
    )
    return source


def int8_attempts(
    source: PaddleEncoder, crops: Sequence[Pixels], path: Path
) -> Iterator[tuple[Int8Encoder, Closeness]]:
    """Yield ever more exact int8 encoders, each with its closeness on `crops`. `path` holds the graph of the latest."""
    from ernie_vil_ft.encoders.onnx.quantization import write_int8_towers
    from ernie_vil_ft.model.export_source import image_weights

    pictures = [[crop] for crop in evenly_spaced(crops, CHECK_PICTURES)]
    exact = source.embed_media(pictures)
    first_picture = normalize(np.stack(pictures[0]), source.images)
    for spared in write_int8_towers(image_weights(source.network), first_picture, path):
        encoder = Int8Encoder(source, open_int8_tower(path), spared)
        yield encoder, Closeness.of(encoder.embed_media(pictures), exact)


def check_crops(samples: Sequence[Sample], images: ImageSettings) -> list[Pixels]:
    """The `crops` to check on, taken from all over a split."""
    crops = []
    for sample in evenly_spaced(samples, CHECK_PICTURES):
        crops.append(center_crop(sample.pictures(images.shorter_side)[0], images))
    return crops
