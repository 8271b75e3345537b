"""An encoder whose image tower runs in int8, and the measure of how close it comes to float32."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from ernie_vil_ft.core.parallel import batched
from ernie_vil_ft.core.vectors import Vectors
from ernie_vil_ft.encoders.base import Encoder, EncoderInFront
from ernie_vil_ft.encoders.exported import Tower, int8_batch
from ernie_vil_ft.media.preprocess import Pixels, normalize

# On the base stand-in, a classifier fitted on vectors of mean cosine 0.992 lost up to 0.9 points of accuracy.
MIN_MEAN_COSINE = 0.995
MIN_COSINE = 0.97
# Raise it whenever the quantized graph changes, so that cached vectors are not mixed with new ones.
_GRAPH_VERSION = 1


@dataclass(frozen=True)
class Closeness:
    """The cosines between int8 vectors and the float32 vectors of the same pictures."""

    mean: float
    lowest: float

    @classmethod
    def of(cls, vectors: Vectors, exact: Vectors) -> Closeness:
        """Compare unit vectors row by row."""
        cosines = np.sum(vectors * exact, axis=1)
        return cls(mean=float(cosines.mean()), lowest=float(cosines.min()))

    @property
    def is_enough(self) -> bool:
        """Whether the int8 vectors can stand in."""
        return self.mean >= MIN_MEAN_COSINE and self.lowest >= MIN_COSINE


class Int8Encoder(EncoderInFront):
    """Encodes pictures with `image_tower`, and texts with `source`. `spared` names the layers left in float32."""

    def __init__(self, source: Encoder, image_tower: Tower, spared: tuple[str, ...]) -> None:
        super().__init__(source)
        self.precision = "int8"
        self.spared = spared
        self._image_tower = image_tower

    def image_fingerprint(self) -> str:
        traits = [self.inner.image_fingerprint(), self.precision, _GRAPH_VERSION, self.spared]
        return hashlib.sha256(repr(traits).encode()).hexdigest()

    def _embed_crops(self, crops: Iterable[Pixels]) -> Iterable[Vectors]:
        for batch in batched(crops, int8_batch()):
            yield self._image_tower(normalize(np.stack(batch), self.images))
