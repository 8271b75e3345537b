"""What a run tunes: the choice when the user does not say, its defaults, and whether it fits the model's shape."""

from __future__ import annotations

from dataclasses import replace

from ernie_vil_ft.core.errors import Diagnostics
from ernie_vil_ft.core.messages import Message, message
from ernie_vil_ft.core.names import TOWERS, Tune
from ernie_vil_ft.data.split import Split
from ernie_vil_ft.formats.model_shape import Tower
from ernie_vil_ft.settings.train import DEFAULT_LORA_RANK, TrainSettings

_LAYER_DECAY = 0.75


def resolve_tune(settings: TrainSettings, device: str, is_tiny: bool) -> tuple[Tune, Message]:
    """The value of `tune`, and the reason for it."""
    if settings.tune != "auto":
        return settings.tune, message("tune-as-asked", "as asked")
    if is_tiny:
        return "full", message("tune-for-tiny", "since tiny starts from random weights")
    if device != "cpu":
        return "full", message("tune-for-gpu", "since there is a GPU")
    if settings.freeze == "text" or settings.image_blocks is not None:
        return "full", message("tune-for-image-tower", "since the settings ask for the image tower")
    return "text", message("tune-for-cpu", "since on a CPU it is far faster to encode each image once")


def with_tuning_defaults(settings: TrainSettings, is_tiny: bool) -> TrainSettings:
    """Fill in the adapters' settings, the layer decay and the augmentation. `tune` must be resolved."""
    if settings.tune == "lora":
        rank = settings.lora_rank or DEFAULT_LORA_RANK
        settings = replace(
            settings,
            lora_rank=rank,
            lora_alpha=settings.lora_alpha or 2.0 * rank,
            lora_dropout=settings.lora_dropout or 0.0,
        )
    if settings.layer_decay is None:
        settings = replace(settings, layer_decay=_default_layer_decay(settings, is_tiny))
    if settings.augment is None:
        settings = replace(settings, augment="crop" if settings.tunes("image") else "none")
    return settings


def _default_layer_decay(settings: TrainSettings, is_tiny: bool) -> float:
    # A learning rate that the user chose is meant for all the weights, and tiny has no early layers worth sparing.
    if settings.learning_rate or is_tiny:
        return 1.0
    if settings.tune == "full" and settings.tunes("image"):
        return _LAYER_DECAY
    return 1.0


def check_tuned_parts(settings: TrainSettings, towers: dict[str, Tower], diagnostics: Diagnostics) -> None:
    """Check that the model has the blocks to tune, and is wide enough for the adapters."""
    for name in TOWERS:
        asked = settings.last_blocks(name) or 0
        if asked > towers[name].blocks:
            diagnostics.error(
                "too-many-blocks",
                "--{name} {asked} is more than the tower's {blocks} blocks.",
                fix="use {blocks} or fewer.",
                settings=[f"{name}_blocks"],
                name=f"{name}_blocks",
                asked=asked,
                blocks=towers[name].blocks,
            )
    width = min(tower.width for tower in towers.values())
    if settings.lora_rank and settings.lora_rank > width:
        diagnostics.error(
            "lora-rank-too-high",
            "--lora_rank {rank} is more than the model's width, {width}.",
            fix="use {width} or less. The usual ranks are 4 to 64.",
            settings=["lora_rank"],
            rank=settings.lora_rank,
            width=width,
        )


def check_image_size(settings: TrainSettings, tower: Tower, train: Split | None, diagnostics: Diagnostics) -> None:
    """Check that --image_size is whole patches, and that the stored photos have that much detail."""
    size = settings.image_size
    if not size:
        return
    if size % tower.patch:
        diagnostics.error(
            "image-size-not-whole-patches",
            "--image_size {size} is no multiple of the model's patches of {patch} pixels.",
            fix="use --image_size {nearest}.",
            settings=["image_size"],
            size=size,
            patch=tower.patch,
            nearest=max(1, round(size / tower.patch)) * tower.patch,
        )
    elif train and train.stored_side < size:
        diagnostics.warning(
            "photos-smaller-than-input",
            "The stored photos are too small for --image_size {size}: their shorter side is {side} pixels, and "
            "enlarging them adds no detail. If the originals are larger, convert again with --image-size {size}.",
            size=size,
            side=train.stored_side,
        )


def resolve_text_length(settings: TrainSettings, positions: int, diagnostics: Diagnostics) -> int:
    """The number of tokens at which a caption is cut."""
    if settings.max_seq_len is None:
        return positions
    if settings.max_seq_len > positions:
        diagnostics.error(
            "text-length-too-high",
            "--max_seq_len {length} is more than the model's {positions} positions.",
            fix="use {positions} or less.",
            settings=["max_seq_len"],
            length=settings.max_seq_len,
            positions=positions,
        )
    return settings.max_seq_len
