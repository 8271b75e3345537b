"""A plan in words, as `train` shows it before it starts."""

from __future__ import annotations

from collections.abc import Sequence

from ernie_vil_ft.core.messages import Message, Text, counted, localized, message, phrase
from ernie_vil_ft.core.names import TowerName, Tune
from ernie_vil_ft.core.text import sized
from ernie_vil_ft.data.split import Split
from ernie_vil_ft.preflight.plan import Plan
from ernie_vil_ft.settings.train import ResolvedSettings

_SECONDS_WORTH_SAVING = 180
_MOST_SHOWN_AS_SECONDS = 240


def plan_lines(plan: Plan) -> dict[str, str]:
    """Each heading of the plan, with its text."""
    rows: list[tuple[str, Message | str]] = [
        (phrase("Model"), _model(plan)),
        (phrase("Device"), _device(plan.settings)),
        (phrase("Training data"), _training_data(plan)),
        (phrase("Validation"), _validation(plan)),
    ]
    test = _test(plan)
    if test:
        rows.append((phrase("Test"), test))
    rows.append((phrase("Tune"), _tune(plan)))
    if plan.settings.image_size:
        rows.append((phrase("Input size"), message("plan-input-size", "{side} pixels", side=plan.settings.image_size)))
    if plan.settings.test_only:
        return {heading: _text_of(value) for heading, value in rows}
    if plan.steps:
        rows += [
            (phrase("Trainable"), _trainable(plan)),
            (phrase("Batch"), _batch(plan)),
            (phrase("Negatives"), _negatives(plan)),
            (phrase("Steps"), _steps(plan)),
            (phrase("Learning rate"), _learning_rate(plan.settings)),
            (phrase("Keep"), _keep(plan)),
            (phrase("Memory"), _memory(plan)),
        ]
    else:
        rows.append((phrase("Steps"), message("plan-no-steps", "none: the classes are fitted in closed form")))
    rows += [(phrase("Time"), time_line(plan)), (phrase("Disk"), _disk(plan)), (phrase("Output"), _output(plan))]
    encoding = _encoding(plan)
    if encoding:
        rows.append((phrase("Encoding"), encoding))
    return {heading: _text_of(value) for heading, value in rows}


def time_line(plan: Plan) -> Message:
    """How long the plan will take."""
    seconds = plan.seconds
    if seconds is None:
        return message("plan-time-to-measure", "measured on the GPU when the run starts")
    if seconds < _MOST_SHOWN_AS_SECONDS:
        return message("plan-seconds", "about {seconds:.0f} s, or less with cached images", seconds=seconds)
    return message("plan-minutes", "about {minutes:,.0f} minutes, or less with cached images", minutes=seconds / 60)


def _text_of(value: Message | str) -> str:
    if isinstance(value, Message):
        return value.text
    return value


def _joined(parts: Sequence[object]) -> str:
    separator = phrase("; ")
    return Text.rendered(lambda: localized(separator).join(map(localized, parts)))


def _model(plan: Plan) -> Message | str:
    if plan.model.needs_download:
        return message("plan-model-to-download", "{model} (to be downloaded)", model=plan.model.name)
    return plan.model.name


def _device(settings: ResolvedSettings) -> str:
    precisions = [name for name in ("fp16", "bf16") if settings.is_set(name)]
    return ", ".join([settings.device, *precisions])


def _size(part: Split) -> Message:
    return message("plan-split-size", "{dataset}, {images}", dataset=part.origin, images=counted(len(part), "image"))


def _sizes(split: Split) -> str:
    return _joined([_size(part) for part in split.parts or [split]])


def _validation(plan: Plan) -> Message | str:
    if plan.valid:
        return _sizes(plan.valid)
    if plan.steps:
        return message("plan-no-validation", "none")
    return message("plan-cross-validation", "cross-validation over groups of photos that belong together")


def _test(plan: Plan) -> Message | None:
    if plan.test:
        return message("plan-test-split", "{split}; for the verdict only", split=_sizes(plan.test))
    return None


def _encoding(plan: Plan) -> Message | None:
    """That the images are encoded in int8, or that this would save minutes."""
    settings = plan.settings
    if settings.precision == "int8":
        return message("plan-encodes-int8", "the training images in int8, and the held-out images in float32")
    if settings.device != "cpu" or settings.tunes("image") or not plan.times:
        return None
    seconds = plan.times.encoding
    if seconds < _SECONDS_WORTH_SAVING:
        return None
    return message(
        "plan-suggests-int8",
        "roughly {minutes} for the training images, unless they are cached; "
        "--precision int8 takes a third to half of that",
        minutes=counted(round(seconds / 60), "minute"),
    )


def _training_data(plan: Plan) -> str:
    train = plan.train
    parts: list[object] = []
    weights = plan.settings.data_weights or [len(part) for part in train.parts]
    for part, weight in zip(train.parts, weights):
        share = weight / sum(weights)
        parts.append(message("plan-split-share", "{split} ({share:.0%} of an epoch)", split=_size(part), share=share))
    if not train.parts:
        parts.append(_size(train))

    targets = counted(len(train.captions), "caption")
    if train.classes:
        targets = counted(len(train.classes), "tag") if train.has_tags else counted(len(train.classes), "class")
    if plan.settings.balance_classes:
        parts.append(message("plan-balanced-targets", "{targets}, drawn equally often", targets=targets))
    else:
        parts.append(targets)
    return _joined(parts)


def _tune(plan: Plan) -> Message:
    if plan.settings.test_only:
        return message("plan-tunes-nothing", "nothing: the model is only evaluated")
    tuned: dict[Tune, Message] = {
        "full": message("plan-tunes-full", "whole weights"),
        "lora": message("plan-tunes-lora", "low-rank adapters, merged when saved"),
        "text": message("plan-tunes-text", "the text tower only"),
    }
    tune = plan.settings.tune
    return message("plan-tunes", "{tune}: {tuned}, {reason}", tune=tune, tuned=tuned[tune], reason=plan.tune_reason)


def _trainable(plan: Plan) -> Message:
    return message(
        "plan-trainable-parameters",
        "{trainable:,} of {parameters:,} parameters; image tower {image}, text tower {text}",
        trainable=plan.costs.trainable,
        parameters=plan.costs.parameters,
        image=_tower_state(plan.settings, "image"),
        text=_tower_state(plan.settings, "text"),
    )


def _tower_state(settings: ResolvedSettings, tower: TowerName) -> Message:
    if not settings.tunes(tower):
        return message("plan-tower-frozen", "frozen")
    last_blocks = settings.last_blocks(tower)
    if last_blocks is None:
        return message("plan-tower-tuned", "tuned")
    return message("plan-tower-last-blocks", "last {blocks}", blocks=counted(last_blocks, "block"))


def _batch(plan: Plan) -> Message:
    return message(
        "plan-batch-sizes",
        "up to {size} images: {processes} × {micro_batches} of {micro_batch}; augment {augment}",
        size=plan.sampler.batch_size,
        processes=counted(plan.ranks.world_size, "process"),
        micro_batches=counted(plan.accumulation, "micro-batch"),
        micro_batch=plan.micro_batch,
        augment=plan.settings.augment,
    )


def _negatives(plan: Plan) -> Message:
    return message(
        "plan-negative-counts",
        "{per_image:.1f} captions for each image, {per_caption:.1f} images for each caption",
        per_image=plan.negatives["per_image"],
        per_caption=plan.negatives["per_caption"],
    )


def _steps(plan: Plan) -> Message:
    warmup = plan.settings.warmup_steps
    epochs = plan.steps / plan.sampler.steps_per_epoch
    if epochs == 1:
        return message(
            "plan-one-epoch", "{steps:,} over 1 epoch, {warmup} of them warm-up", steps=plan.steps, warmup=warmup
        )
    return message(
        "plan-epochs",
        "{steps:,} over {epochs:g} epochs, {warmup} of them warm-up",
        steps=plan.steps,
        epochs=round(epochs, 2),
        warmup=warmup,
    )


def _learning_rate(settings: ResolvedSettings) -> str:
    if settings.learning_rate:
        parts = [message("plan-peak", "{learning_rate:g}", learning_rate=settings.learning_rate)]
    else:
        parts = [message("plan-peak-to-choose", "chosen once the base model is evaluated")]

    schedule = settings.lr_scheduler_type
    floor = settings.min_learning_rate
    if floor:
        parts.append(
            message("plan-schedule-to", "{schedule} schedule down to {floor:g}", schedule=schedule, floor=floor)
        )
    else:
        parts.append(message("plan-schedule", "{schedule} schedule", schedule=schedule))
    if settings.layer_decay != 1:
        decay = settings.layer_decay
        parts.append(message("plan-layer-decay", "each block gets {decay:g} of the next one's", decay=decay))
    return _joined(parts)


def _keep(plan: Plan) -> str:
    settings = plan.settings
    if plan.valid and settings.load_best_model_at_end:
        parts = [message("plan-keeps-best", "the best epoch by {metric}", metric=settings.metric_for_best_model)]
    else:
        parts = [message("plan-keeps-last", "the last epoch")]
    if settings.early_stopping_patience:
        evaluations = counted(settings.early_stopping_patience, "evaluation")
        parts.append(message("plan-stops-early", "stop after {evaluations} with no gain", evaluations=evaluations))
    return _joined(parts)


def _memory(plan: Plan) -> Message:
    return message("plan-memory-size", "about {size} a process", size=sized(plan.memory))


def _disk(plan: Plan) -> Message:
    return message(
        "plan-disk-size",
        "up to {size}, with {checkpoints} at once",
        size=sized(plan.disk),
        checkpoints=counted(plan.most_checkpoints, "checkpoint"),
    )


def _output(plan: Plan) -> Message | str:
    if plan.checkpoint is None:
        return str(plan.output)
    return message(
        "plan-output-resumed",
        "{output}, going on from {checkpoint}",
        output=plan.output,
        checkpoint=plan.checkpoint.name,
    )
