"""Runs an export beside its source on fixed inputs, in batches of several sizes and lengths."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from ernie_vil_ft.core.errors import JobFailed
from ernie_vil_ft.core.messages import Text, message, phrase
from ernie_vil_ft.core.prompts import ClassPrompts
from ernie_vil_ft.core.vectors import Vectors
from ernie_vil_ft.encoders.base import Encoder
from ernie_vil_ft.media.preprocess import Pixels, normalize

if TYPE_CHECKING:
    from ernie_vil_ft.model.encoder import PaddleEncoder

TOLERANCE = 1e-4
_TEXTS = ("猫", "一张红色苹果的照片，很新鲜。", "Café ＡＢＣ 3.5kg ¥12 😀x²", "长" * 600)
_MAX_PROMPTS_ENCODED = 16


def check_image_tower(exported: Encoder, source: PaddleEncoder) -> float:
    """The largest difference between their vectors. Raises JobFailed if it is over the tolerance."""
    from ernie_vil_ft.model.export_source import exact_image_vectors

    crops = _blotches(source.images.crop)
    expected = exact_image_vectors(source.network, normalize(crops, source.images))
    items = [[crop] for crop in crops]
    found = [exported.embed_media(batch) for batch in (items[:1], items[1:])]
    return _require_close(phrase("image tower"), np.concatenate(found), expected)


def check_text_tower(exported: Encoder, source: Encoder, classes: Sequence[ClassPrompts]) -> float:
    """As `check_image_tower`. The tokens must be equal too, also for each prompt of `classes`."""
    prompts: list[str] = []
    for candidate in classes:
        prompts += candidate.prompts
    for text in (*_TEXTS, *prompts):
        if exported.tokens(text) != source.tokens(text):
            raise JobFailed(
                message(
                    "export-tokens-differ",
                    'The exported tokenizer reads "{text}" differently, so nothing was written.',
                    text=text[:40],
                )
            )
    batches = (_TEXTS[:1], _TEXTS[1:], prompts[:_MAX_PROMPTS_ENCODED])
    found = [exported.embed_texts(batch) for batch in batches]
    expected = [source.embed_texts(batch) for batch in batches]
    return _require_close(phrase("text tower"), np.concatenate(found), np.concatenate(expected))


def _blotches(side: int) -> Pixels:
    """Four pictures, each of 8 x 8 squares of random colours."""
    squares = np.random.default_rng(0).integers(0, 256, (4, 8, 8, 3), dtype=np.uint8)
    square_of_pixel = np.arange(side) * 8 // side
    return squares[:, square_of_pixel][:, :, square_of_pixel]


def _require_close(tower: Text, found: Vectors, expected: Vectors) -> float:
    difference = float(np.abs(found - expected).max())
    if not difference <= TOLERANCE:  # So that NaN fails.
        raise JobFailed(
            message(
                "export-tower-differs",
                "The exported {tower} differs from the source by {difference:.2e}, which is over "
                "{tolerance:.0e}, so nothing was written.",
                tower=tower,
                difference=difference,
                tolerance=TOLERANCE,
            )
        )
    return difference
