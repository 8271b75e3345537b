"""Quantizes a loaded model's image tower, and checks it on the user's own pictures before it is used."""

from __future__ import annotations

import tempfile
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Callable

import numpy as np

from ernie_vil_ft.core.errors import Diagnostics
from ernie_vil_ft.core.messages import message
from ernie_vil_ft.core.observer import Observer
from ernie_vil_ft.encoders.base import Encoder, EncoderInFront
from ernie_vil_ft.encoders.onnx.int8 import MIN_COSINE, MIN_MEAN_COSINE, Closeness, Int8Encoder
from ernie_vil_ft.encoders.onnx.runtime import open_int8_tower, require_quantizer
from ernie_vil_ft.media.preprocess import Pixels, normalize

if TYPE_CHECKING:
    from ernie_vil_ft.model.encoder import PaddleEncoder


class CheckedInt8Encoder(EncoderInFront):
    """Runs `source` in int8, once that has passed a check on the first pictures that it is given."""

    def __init__(self, source: PaddleEncoder, observer: Observer) -> None:
        super().__init__(source)
        self.precision = "int8"
        self._unchecked: PaddleEncoder | None = source
        self._observer = observer
        self._lock = threading.Lock()

    def prepare_for(self, crops: Callable[[], Sequence[Pixels]]) -> None:
        with self._lock:
            pictures = crops() if self._unchecked else ()
            if self._unchecked is None or not pictures:
                return
            self._observer.note(message("quantizing", "Converting the image tower to int8, and checking it.").text)
            diagnostics = Diagnostics()
            self.inner = quantize_encoder(self._unchecked, pictures, diagnostics)
            self.precision = self.inner.precision
            self.warnings = [*self.warnings, *diagnostics.warnings]
            self._unchecked = None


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

    pictures = [[crop] for crop in crops]
    exact = source.embed_media(pictures)
    first_picture = normalize(np.stack(pictures[0]), source.images)
    for spared in write_int8_towers(image_weights(source.network), first_picture, path):
        encoder = Int8Encoder(source, open_int8_tower(path), spared)
        yield encoder, Closeness.of(encoder.embed_media(pictures), exact)
