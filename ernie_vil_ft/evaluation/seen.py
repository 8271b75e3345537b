"""Which images a model has met, by content, so that they never count as test images."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ernie_vil_ft.data.split import Sample, Split
from ernie_vil_ft.formats.trust_file import SeenImages
from ernie_vil_ft.media.copies import SIGNATURE_BYTES, has_copy_among

_HEX_DIGITS = 16


def content_id_of(sha256: str) -> int:
    """The id of a file, from its hash in hex."""
    return int(sha256[:_HEX_DIGITS], 16)


def content_ids(samples: Sequence[Sample]) -> NDArray[np.uint64]:
    """For each sample, the start of the SHA-256 of the file that it was made from."""
    ids = np.empty(len(samples), np.uint64)
    for row, sample in enumerate(samples):
        digest = sample.image_hash
        if "image_hash" not in sample.batch.schema.names:
            # Upstream's files hold the original, and their samples have only a quick hash of it.
            digest = hashlib.sha256(sample.image_bytes()).hexdigest()
        ids[row] = content_id_of(digest)
    return ids


def seen_after_run(ancestor: SeenImages, train: Split, valid: Split | None) -> SeenImages:
    """What a model has met once `ancestor` is trained on `train`, and validated on `valid`."""
    run = SeenImages(
        training=content_ids(train.samples),
        validation=content_ids(valid.samples if valid else []),
        is_complete=True,
        signatures=train.signatures,
    )
    return seen_by_either(ancestor, run)


def seen_by_either(first: SeenImages, second: SeenImages) -> SeenImages:
    """The images that either model has met."""
    signatures = np.concatenate([seen.signatures.reshape(-1, SIGNATURE_BYTES) for seen in (first, second)])
    return SeenImages(
        training=np.union1d(first.training, second.training),
        validation=np.union1d(first.validation, second.validation),
        is_complete=first.is_complete and second.is_complete,
        signatures=np.unique(signatures, axis=0),
    )


def trained_on(seen: SeenImages, split: Split) -> NDArray[np.bool_]:
    """Whether the model was trained on each sample of `split`, or on a copy of it."""
    is_seen = np.isin(content_ids(split.samples), seen.training)
    if len(seen.signatures) and not is_seen.all():
        is_seen |= has_copy_among(split.signatures, seen.signatures)
    return is_seen
