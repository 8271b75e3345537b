"""Writes the int8 image tower of an export, if it gives the source's answers on the user's data."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ernie_vil_ft.core.errors import input_error
from ernie_vil_ft.core.messages import Message, message
from ernie_vil_ft.core.observer import Observer
from ernie_vil_ft.core.parallel import evenly_spaced
from ernie_vil_ft.core.prompts import ClassPrompts
from ernie_vil_ft.data.split import Sample, Split
from ernie_vil_ft.encoders.onnx.int8 import MIN_COSINE, MIN_MEAN_COSINE, Closeness, Int8Encoder
from ernie_vil_ft.evaluation.scoring import Evaluation, score_split
from ernie_vil_ft.files.outputs import full_disk_reported
from ernie_vil_ft.formats.results.export import Int8Check
from ernie_vil_ft.inference.encoding import embed_samples, read_sample, some_crops
from ernie_vil_ft.inference.int8 import int8_attempts

if TYPE_CHECKING:
    from ernie_vil_ft.model.encoder import PaddleEncoder

MAX_SAMPLES = 500
# Each is a share of the samples. One sample is always allowed, since it may be a tie.
MAX_CHANGED_ANSWERS = 0.03
MAX_ACCURACY_LOSS = 0.01


def write_int8_tower(
    source: PaddleEncoder, split: Split, classes: Sequence[ClassPrompts], path: Path, observer: Observer
) -> tuple[Int8Check, float]:
    """Write to `path` the fastest tower that passes on `split`. Raises InputError if none does.

    Returns its figures, and the largest difference between its vectors and the source's.
    """
    samples = evenly_spaced(split.samples, MAX_SAMPLES)
    split = replace(split, samples=samples)
    exact = embed_samples(source, samples, message("int8-progress-source", "Encoding in float32").text, observer)
    exact_evaluation = score_split(source, split, exact, classes)
    title = message("int8-progress-export", "Encoding in int8").text
    for encoder, closeness in _attempts(source, samples, path):
        # A tower that fails on a few pictures is not worth running on all.
        shortfall = _distance_shortfall(closeness)
        if shortfall is None:
            vectors = embed_samples(encoder, samples, title, observer, use_cache=False)
            check = _compare(score_split(encoder, split, vectors, classes), exact_evaluation, encoder.spared)
            shortfall = _distance_shortfall(Closeness.of(vectors, exact)) or _answer_shortfall(check)
            if shortfall is None:
                return check, float(np.abs(vectors - exact).max())
        note = message(
            "int8-attempt-failed",
            "With {spared} layers left in float32: {shortfall}",
            spared=len(encoder.spared),
            shortfall=shortfall,
        )
        observer.note(note.text)
    raise input_error(
        "int8-export-falls-short",
        "This model loses too much in int8, even with half its layers left in float32, so nothing was written.",
        detail=note,
        fix="export with --format onnx, and leave out --precision int8.",
    )


def _attempts(source: PaddleEncoder, samples: Sequence[Sample], path: Path) -> Iterator[tuple[Int8Encoder, Closeness]]:
    # The quantizer writes a copy of the float32 tower to the temporary folder.
    with full_disk_reported(Path(tempfile.gettempdir())):
        yield from int8_attempts(source, some_crops(samples, partial(read_sample, images=source.images)), path)


def _compare(evaluation: Evaluation, exact: Evaluation, spared: Sequence[str]) -> Int8Check:
    closeness = Closeness.of(evaluation.images, exact.images)
    return Int8Check(
        samples=len(exact.images),
        agreement=exact.task.agreement(exact.heads[exact.task], exact.images, evaluation.images),
        accuracy={"source": exact.outcomes[exact.task].top1, "export": evaluation.outcomes[evaluation.task].top1},
        cosine={"mean": closeness.mean, "lowest": closeness.lowest},
        spared_layers=list(spared),
    )


def _distance_shortfall(closeness: Closeness) -> Message | None:
    if closeness.is_enough:
        return None
    return message(
        "int8-too-far",
        "the cosine to float32 is {mean:.3f} on average and {lowest:.3f} at lowest, and must be {min_mean} and "
        "{min_lowest}.",
        mean=closeness.mean,
        lowest=closeness.lowest,
        min_mean=MIN_MEAN_COSINE,
        min_lowest=MIN_COSINE,
    )


def _answer_shortfall(check: Int8Check) -> Message | None:
    count = check["samples"]
    accuracy = check["accuracy"]
    changed = round((1 - check["agreement"]) * count)
    lost = round((accuracy["source"] - accuracy["export"]) * count)
    if changed <= max(1, MAX_CHANGED_ANSWERS * count) and lost <= max(1, MAX_ACCURACY_LOSS * count):
        return None
    return message(
        "int8-answers-change",
        "{changed} of {samples} answers change, and accuracy goes from {source:.3f} to {export:.3f}.",
        changed=changed,
        samples=count,
        source=accuracy["source"],
        export=accuracy["export"],
    )
