"""Batch size, length and warm-up: defaults that suit the data, and proof that the run will update the model."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

from ernie_vil_ft.core.errors import Findings
from ernie_vil_ft.core.text import counted
from ernie_vil_ft.core.train_settings import TrainSettings
from ernie_vil_ft.data.batching import Batching, pair_up
from ernie_vil_ft.data.split import Split

_WARMUP_SHARE = 0.1


@dataclass(frozen=True)
class _Length:
    """Aim for `updates`, within a range of epochs."""

    updates: int
    fewest_epochs: int
    most_epochs: int


_LENGTHS = {"text": _Length(40, 3, 10), "full": _Length(150, 3, 10), "tiny": _Length(150, 5, 40)}


def _default_batch_size(settings: TrainSettings, train: Split) -> int:
    if settings.tune == "full":
        # Memory follows the frames, not the clips.
        sampled = train.samples[:: max(1, len(train) // 500)]
        frames = sum(sample.frame_count for sample in sampled) / len(sampled)
        largest = max(8, int((32 if settings.device == "cpu" else 64) / frames))
    else:
        # With the images encoded, a step costs only its distinct captions, so class data can afford many images.
        largest = 256 if train.captions_repeat else 64
    return min(largest, max(16, len(train) // 4), len(train))


def resolve_batching(settings: TrainSettings, train: Split, findings: Findings) -> Batching:
    size, accumulation = settings.per_device_train_batch_size, settings.gradient_accumulation_steps
    if size and size > len(train):
        findings.warn(f"The batch size {size} is more than the {len(train)} training images, so it shrinks to fit.")
    size = min(size or _default_batch_size(settings, train), len(train))
    if size * accumulation > len(train):
        accumulation = len(train) // size
        findings.warn(
            f"--gradient_accumulation_steps {settings.gradient_accumulation_steps} shrinks to {accumulation}: "
            f"{len(train)} images make no more batches of {size}."
        )
    if accumulation > 1:
        findings.warn(f"Accumulation adds no negatives: each image is compared within its batch of {size} only.")
    return Batching(len(train), size, accumulation, settings.dataloader_drop_last, settings.seed)


def resolve_schedule(
    settings: TrainSettings, batching: Batching, is_tiny: bool, findings: Findings
) -> tuple[TrainSettings, int]:
    """The settings with everything counted in updates filled in, and the number of updates."""
    per_epoch = batching.updates_per_epoch
    length = _LENGTHS["tiny" if is_tiny else settings.tune]
    epochs = settings.num_train_epochs or min(
        max(math.ceil(length.updates / per_epoch), length.fewest_epochs), length.most_epochs
    )
    steps = settings.max_steps if settings.max_steps > 0 else int(per_epoch * epochs)
    if settings.max_steps != 0 and steps == 0:
        findings.refuse(
            f"--num_train_epochs {epochs:g} at {counted(per_epoch, 'update')} an epoch rounds down to no update.",
            "use 1 or more.",
        )
    eval_steps = settings.eval_steps
    if settings.minimum_eval_times and steps // (eval_steps or per_epoch) < settings.minimum_eval_times:
        eval_steps = max(1, steps // settings.minimum_eval_times)
    evaluation = settings.evaluation_strategy or ("steps" if eval_steps else "epoch")
    # A text epoch takes seconds, less than writing a checkpoint does.
    saving = settings.save_strategy or ("steps" if settings.save_steps or settings.tune == "text" else "epoch")
    chose_saving = settings.save_strategy or settings.save_steps or settings.save_total_limit is not None
    return replace(
        settings,
        per_device_train_batch_size=batching.batch_size,
        gradient_accumulation_steps=batching.accumulation,
        num_train_epochs=epochs,
        warmup_steps=_resolve_warmup(settings, steps, findings),
        logging_steps=settings.logging_steps or max(1, min(10, per_epoch, steps)),
        evaluation_strategy=evaluation,
        eval_steps=(eval_steps or settings.logging_steps or per_epoch) if evaluation == "steps" else None,
        save_strategy=saving,
        save_steps=(settings.save_steps or 500) if saving == "steps" else None,
        save_total_limit=settings.save_total_limit if chose_saving else 1,
    ), steps


def _resolve_warmup(settings: TrainSettings, steps: int, findings: Findings) -> int:
    if settings.lr_scheduler_type == "constant":
        if settings.warmup_steps or settings.warmup_ratio:
            findings.refuse("--lr_scheduler_type constant has no warm-up, but one is set.", "use constant_with_warmup.")
        return 0
    # As in the Trainer, a number of steps wins over a ratio.
    usual_share = _WARMUP_SHARE if settings.warmup_steps is None else 0.0
    share = usual_share if settings.warmup_ratio is None else settings.warmup_ratio
    warmup = settings.warmup_steps or int(share * steps)
    if steps == 1 and warmup:
        findings.refuse(
            f"The run has 1 update and {warmup} of warm-up, which starts at a rate of 0: nothing would change.",
            "use --warmup_steps 0, or train for longer.",
        )
    elif steps and warmup > steps / 2:
        findings.warn(
            f"Warm-up takes {min(warmup, steps)} of the {steps} updates, so the rate is low for most of the run. "
            f"Leave it out, or use --warmup_steps {int(_WARMUP_SHARE * steps)}."
        )
    return warmup


def check_batch_flags(settings: TrainSettings, findings: Findings) -> None:
    """What is wrong whatever the data is."""
    if settings.per_device_train_batch_size == 1:
        findings.refuse(
            "--per_device_train_batch_size 1 leaves no negative to compare with, so the loss is always 0.",
            "use 2 or more; --recompute saves memory.",
        )
    if settings.max_steps == 0:
        findings.refuse("--max_steps 0 gives no update.", "use 1 or more, or leave it out.")


def check_negatives(train: Split, batching: Batching, steps: int, findings: Findings) -> None:
    """Walk through the run's batches until one has an image and a caption that do not match."""
    if (
        len(set(train.true_captions)) == 1
        or len({sample.label or place for place, sample in enumerate(train.samples)}) == 1
    ):
        findings.refuse(
            f'All {counted(len(train), "training image")} in {train.origin} match "{train.captions[0]}": '
            "there is no negative to learn from.",
            "add a second class, or different images with different captions.",
        )
        return
    if batching.batch_size == 1 or steps == 0:
        return  # Refused already.
    for number in range(steps * batching.accumulation):
        epoch, place = divmod(number, batching.batches_per_epoch)
        if place == 0:
            batches = batching.epoch(epoch)
        if not pair_up(train, batches[place].tolist(), batching.random(epoch, place))[1].all():
            return
    findings.refuse(
        f"No batch of {batching.batch_size} in these {counted(steps, 'update')} would hold a negative.",
        "raise --per_device_train_batch_size, or train for longer.",
    )
