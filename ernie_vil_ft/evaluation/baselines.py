"""Evaluates models on one split, with the images that they were trained on set apart, and compares them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import cast

import numpy as np
from numpy.typing import NDArray

from ernie_vil_ft.core.errors import Diagnostics
from ernie_vil_ft.core.messages import Message, counted, message, some
from ernie_vil_ft.core.prompts import ClassPrompts, as_trained
from ernie_vil_ft.core.vectors import Vectors
from ernie_vil_ft.data.split import Split
from ernie_vil_ft.evaluation.scoring import Evaluation, score_split
from ernie_vil_ft.evaluation.seen import content_ids, trained_on
from ernie_vil_ft.formats.results.common import warned
from ernie_vil_ft.formats.results.scores import BaselineResult, EvaluationResult
from ernie_vil_ft.inference.encoding import embed_samples
from ernie_vil_ft.inference.model import LoadedModel
from ernie_vil_ft.inference.reader import MediaReader, with_names
from ernie_vil_ft.tasks.task import Task


@dataclass(frozen=True)
class Benchmark:
    """What every model of a comparison is evaluated on.

    `gallery` holds more images to retrieve among, and `also` tasks that the split does not call for by itself.
    """

    split: Split
    classes: Sequence[ClassPrompts]
    gallery: Sequence[Path] = ()
    also: Sequence[Task] = ()


@dataclass(frozen=True)
class ModelScores:
    """One model on a benchmark. `is_seen` tells which samples it was trained on, and `seen_count` counts them.

    That count is None for a model that kept no record of its training images.
    """

    evaluation: Evaluation
    is_seen: NDArray[np.bool_]
    seen_count: int | None

    @classmethod
    def of(cls, model: LoadedModel, benchmark: Benchmark, diagnostics: Diagnostics) -> ModelScores:
        """Evaluate a model, with each class in the words that it was trained on, if it was."""
        split = benchmark.split
        classes = as_trained(benchmark.classes, model.description.classes)
        is_seen = _seen_samples(model, split, diagnostics)
        encoder = model.encoder(diagnostics, classes, split.captions if split.has_own_captions else [])
        images = embed_samples(
            encoder, split.samples, message("progress-evaluating", "Evaluating").text, model.observer
        )
        diagnostics.add_warnings(encoder.warnings)
        if benchmark.gallery:
            images = np.concatenate([images, *_embed_gallery(model, benchmark.gallery, diagnostics)])
        evaluation = score_split(encoder, split, images, classes, benchmark.also)
        if is_seen is None:
            return cls(evaluation, np.zeros(len(split), bool), seen_count=None)
        return cls(evaluation, is_seen, int(is_seen.sum()))


def evaluate_model(
    model: LoadedModel, baselines: Sequence[LoadedModel], benchmark: Benchmark, diagnostics: Diagnostics
) -> tuple[EvaluationResult, Evaluation]:
    """The result of `eval`, and the evaluation that its report shows."""
    chose_checkpoint = _was_validated_on(model, benchmark.split, diagnostics)
    own = ModelScores.of(model, benchmark, diagnostics)
    unseen = own.evaluation.without(own.is_seen)
    result = cast(EvaluationResult, {**(unseen or own.evaluation).scores, "seen_in_training": own.seen_count})
    if own.seen_count:
        result["unseen"] = unseen.scores if unseen else None
    if benchmark.gallery:
        result["gallery"] = len(own.evaluation.images) - len(benchmark.split)
    comparisons = []
    for baseline in baselines:
        comparisons.append(_compare_with(baseline, own, benchmark, chose_checkpoint, diagnostics))
        baseline.release()
    if comparisons:
        result["baseline"] = comparisons[0]["scores"]
        result["verdict"] = comparisons[0]["verdict"]
        result["baselines"] = comparisons
    diagnostics.report_warnings(model.observer.warn)
    return {**result, **warned(diagnostics.warnings)}, unseen or own.evaluation


def _compare_with(
    baseline: LoadedModel, own: ModelScores, benchmark: Benchmark, chose_checkpoint: bool, diagnostics: Diagnostics
) -> BaselineResult:
    """Evaluate the baseline, and compare on the images that neither model was trained on."""
    trained = {image_class.label for image_class in baseline.description.classes}
    untrained = [image_class.label for image_class in benchmark.classes if image_class.label not in trained]
    if trained and untrained:
        diagnostics.warning(
            "baseline-lacks-classes",
            "The baseline {baseline} was not trained on {labels}, and has them among its candidates all the same. "
            "That can lower its scores below those that it gets alone.",
            baseline=baseline.name,
            labels=some(untrained),
        )
    other = ModelScores.of(baseline, benchmark, diagnostics)
    is_seen = own.is_seen | other.is_seen
    own_part = own.evaluation.without(is_seen)
    other_part = other.evaluation.without(is_seen)
    scores = (other_part or other.evaluation).scores
    result = BaselineResult(model=baseline.name, scores=scores, seen_in_training=other.seen_count, verdict=None)
    if is_seen.any():
        result["unseen"] = other_part.scores if other_part else None
    if own_part and other_part:
        result["verdict"] = own_part.verdict_against(other_part.per_sample_scores, None, chose_checkpoint)
    return result


def _was_validated_on(model: LoadedModel, split: Split, diagnostics: Diagnostics) -> bool:
    """Whether this split chose the model's checkpoint. If only some of its images did, that is a warning."""
    record = model.description.record
    if record and record.valid_fingerprint == split.fingerprint() and split.name != "test":
        return record.settings.load_best_model_at_end and record.settings.max_steps != 0
    ids = content_ids(split.samples)
    only_validated_on = np.isin(ids, model.description.seen.validation) & ~np.isin(ids, model.description.seen.training)
    if split.name == "valid" and only_validated_on.all():
        return True
    if only_validated_on.any():
        diagnostics.warning(
            "images-seen-in-validation",
            "{count:,} of these {total:,} images were validation images of {model}. They helped to choose its "
            "checkpoint and its temperature, so its scores are a little high.",
            count=int(only_validated_on.sum()),
            total=len(split),
            model=model.name,
        )
    return False


def _seen_samples(model: LoadedModel, split: Split, diagnostics: Diagnostics) -> NDArray[np.bool_] | None:
    is_seen = trained_on(model.description.seen, split)
    if model.description.record and model.description.record.data_fingerprint.startswith(split.fingerprint()):
        is_seen[:] = True  # Every record has this much: it is the very split that the model was trained on.
    elif not model.description.seen.is_complete:
        diagnostics.warning(
            "training-images-unrecorded",
            "{model}, or a model that it was tuned from, has no list of its training images: an earlier ernie-ft "
            "kept none. If some of these images were among them, its scores are too high.",
            model=model.name,
        )
        if model.description.trust is None:
            return None

    answers = model.description.trust.answers if model.description.trust else None
    if is_seen.all():
        expected: Message | str = ""
        if answers:
            expected = message(
                "held-out-accuracy",
                " On held-out photos it was right {share:.1%} of the time.",
                share=answers.is_right.mean(),
            )
        diagnostics.warning(
            "all-images-seen-in-training",
            "{model} was trained on all these {total:,} images, so their scores show memory, and are too high."
            "{expected} Evaluate on new photos.",
            model=model.name,
            total=len(split),
            expected=expected,
        )
    elif is_seen.any():
        ids = [sample.image_id for sample, seen in zip(split.samples, is_seen) if seen]
        diagnostics.warning(
            "images-seen-in-training",
            "{model} was trained on {count:,} of these {total:,} images, or on copies of them, such as {ids}. "
            "The scores leave them out.",
            model=model.name,
            count=len(ids),
            total=len(split),
            ids=some(ids[:2]),
        )
    return is_seen


def _embed_gallery(model: LoadedModel, gallery: Sequence[Path], diagnostics: Diagnostics) -> list[Vectors]:
    reader = MediaReader(model, diagnostics, use_cache=True)
    chunks = [
        vectors for _, vectors in reader.embed(with_names(gallery), message("progress-encoding", "Encoding").text)
    ]
    if reader.skipped:
        diagnostics.warning(
            "gallery-files-skipped",
            "{count} of --gallery cannot be read: {files}.",
            count=counted(len(reader.skipped), "file"),
            files=some(f"{entry['path']} ({entry['reason']})" for entry in reader.skipped),
        )
    return chunks
