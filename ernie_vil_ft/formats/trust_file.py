"""trust.npz: what a model has seen, its answers on held-out photos, and which photos it knows.

docs/formats.md describes it. A stock model has no such file, and a tuned one may lack it.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ernie_vil_ft.core.messages import message
from ernie_vil_ft.formats.array_files import Arrays, part_of, reading_parts, require, write_parts

TRUST = "trust.npz"
# Version 2 added the signatures, the answers' groups and classes, and `class_profile`.
FORMAT_VERSION = 2


def _no_numbers() -> NDArray[np.int64]:
    return np.empty(0, np.int64)


@dataclass(frozen=True)
class SeenImages:
    """The first 64 bits of the content hashes of the images that a model and its ancestors have met, sorted.

    `is_complete` is false where an ancestor was tuned, and has no such list. `signatures` tell the training images'
    copies, and are empty in an export.
    """

    training: NDArray[np.uint64]
    validation: NDArray[np.uint64]
    is_complete: bool
    signatures: NDArray[np.uint8] = field(default_factory=lambda: np.empty((0, 0), np.uint8))


@dataclass(frozen=True)
class HeldOutAnswers:
    """For each held-out image: the probability of the model's answer, whether that was right, and the image's group.

    `truth` and `predicted` are class numbers, and are empty in version 1. `unchecked` has the numbers of the classes
    that were added with too few photos to check.
    """

    confidence: NDArray[np.float32]
    is_right: NDArray[np.bool_]
    groups: NDArray[Any] = field(default_factory=_no_numbers)
    truth: NDArray[Any] = field(default_factory=_no_numbers)
    predicted: NDArray[Any] = field(default_factory=_no_numbers)
    unchecked: NDArray[Any] = field(default_factory=_no_numbers)

    def select(self, rows: NDArray[Any]) -> HeldOutAnswers:
        """Some of the answers."""
        return HeldOutAnswers(
            self.confidence[rows],
            self.is_right[rows],
            self.groups[rows],
            self.truth[rows],
            self.predicted[rows],
            self.unchecked,
        )


@dataclass(frozen=True)
class ClassProfile:
    """Where each class's photos lie, and how they vary. tasks/unknown.py builds it.

    `offsets` are the class means, less `center`, times `whitening`. The last two have a value for each of two scores.
    """

    center: NDArray[np.float32]
    whitening: NDArray[np.float32]
    offsets: NDArray[np.float32]
    thresholds: NDArray[np.float32]
    spreads: NDArray[np.float32]


@dataclass(frozen=True)
class PhotoProfile:
    """Version 1's profile: some training photos' vectors, with an RBF kernel ridge regression to their classes."""

    photos: NDArray[np.float16]
    gamma: float
    coefficients: NDArray[np.float32]
    thresholds: NDArray[np.float32]
    spreads: NDArray[np.float32]


@dataclass(frozen=True)
class Trust:
    """A checkpoint has only `seen`. `answers` needs held-out images with classes."""

    seen: SeenImages
    answers: HeldOutAnswers | None = None
    profile: ClassProfile | PhotoProfile | None = None


def nothing_seen(is_complete: bool) -> SeenImages:
    """An empty list of images."""
    return SeenImages(training=np.empty(0, np.uint64), validation=np.empty(0, np.uint64), is_complete=is_complete)


def write_trust(folder: Path, trust: Trust) -> None:
    """Write the file into a model folder or an export."""
    profile_name = "profile" if isinstance(trust.profile, PhotoProfile) else "class_profile"
    write_parts(
        folder / TRUST, FORMAT_VERSION, {"seen": trust.seen, "answers": trust.answers, profile_name: trust.profile}
    )


def read_trust(folder: Path, embed_dim: int | None = None) -> Trust | None:
    """Read the file of a model folder or an export, whose vectors have that width. Returns None if it has none."""
    path = folder / TRUST
    if not path.exists():
        return None
    fix = message(
        "copy-model-for-trust",
        "copy the model again. Without this file it still predicts, but cannot tell unknown photos.",
    )
    with reading_parts(path, FORMAT_VERSION, fix) as arrays:
        seen = part_of(arrays, "seen", SeenImages)
        require(seen and seen.training.ndim == seen.validation.ndim == 1 and seen.signatures.ndim == 2, "seen")
        profile = part_of(arrays, "class_profile", ClassProfile) or part_of(arrays, "profile", PhotoProfile)
        if profile:
            _require_sound(profile, embed_dim)
        return Trust(seen, answers_in(arrays), profile)


def answers_in(arrays: Arrays) -> HeldOutAnswers | None:
    """The part "answers" of a file. In version 1, each image is a group."""
    answers = part_of(arrays, "answers", HeldOutAnswers)
    if answers is None:
        return None
    if not len(answers.groups):
        answers = replace(answers, groups=np.arange(len(answers.confidence)))
    require(
        answers.confidence.shape == answers.is_right.shape == answers.groups.shape == (len(answers.groups),), "answers"
    )
    require(
        len(answers.groups) and answers.confidence.min() >= 0 and answers.confidence.max() <= 1, "answers.confidence"
    )
    return answers


def _require_sound(profile: ClassProfile | PhotoProfile, embed_dim: int | None) -> None:
    require(profile.thresholds.shape == profile.spreads.shape == (2,) and profile.spreads.min() > 0, "profile.spreads")
    if isinstance(profile, PhotoProfile):
        count, width = profile.photos.shape
        require(count and profile.coefficients.shape[0] == count, "profile.coefficients")
    else:
        count, width = profile.offsets.shape
        require(count and profile.whitening.shape == (width, width) and profile.center.shape == (width,), "profile")
    require(embed_dim in (None, width), "profile")
