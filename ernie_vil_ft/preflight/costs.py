"""What a run will take, worked out from the model's shape: parameters, memory and disk."""

from __future__ import annotations

from dataclasses import dataclass

from ernie_vil_ft.core.names import TOWERS, TowerName
from ernie_vil_ft.data.split import Split
from ernie_vil_ft.formats.model_shape import Tower, tiny_config, towers_of
from ernie_vil_ft.hub.names import ModelSource
from ernie_vil_ft.settings.train import DEFAULT_LORA_RANK, LORA_TARGETS, TrainSettings
from ernie_vil_ft.system.hardware import gpus_of, total_memory

FLOAT_BYTES = 4
_RUNTIME_BYTES = 700 << 20
# The numbers that a block keeps of each token for the backward pass: in widths, inner widths and attention rows.
_KEPT_WIDTHS = 12
_KEPT_INNER_WIDTHS = 3
_KEPT_ATTENTION_ROWS = 2
_USABLE_MEMORY_SHARE = 0.8
_SPECIAL_TOKENS = 5


@dataclass(frozen=True)
class Costs:
    """The sizes that memory and disk follow. Memory is in bytes, for one process."""

    parameters: int
    trainable: int
    # The stock weights that LoRA sits on, which a checkpoint holds both merged and as they were.
    adapted: int
    # What one more item in a micro-batch adds.
    bytes_per_image: int
    bytes_per_caption: int
    distinct_captions: int
    towers: dict[str, Tower]
    # By tower.
    tuned_blocks: dict[TowerName, int]

    def memory(self, micro_batch: int) -> int:
        """The most memory that a step needs with this micro-batch."""
        # A tuned weight also has a gradient, two moments and its best value so far. Saving copies the rest once more.
        weights = FLOAT_BYTES * (2 * self.parameters + 5 * self.trainable)
        images = micro_batch * self.bytes_per_image
        captions = min(micro_batch, self.distinct_captions) * self.bytes_per_caption
        return _RUNTIME_BYTES + weights + images + captions

    def largest_micro_batch(self, memory: int, most: int) -> int:
        """The largest micro-batch, from 1 to `most`, that leaves some of `memory` to spare."""
        for size in range(most, 1, -1):
            if self.memory(size) <= _USABLE_MEMORY_SHARE * memory:
                return size
        return 1

    def disk(self, checkpoints: int, settings: TrainSettings) -> int:
        """The bytes of the final model, in its two formats, and of this many checkpoints."""
        checkpoint = self.parameters + self.adapted
        if not settings.ignore_save_lr_and_optim:
            checkpoint += 2 * self.trainable
        if settings.load_best_model_at_end:
            checkpoint += self.trainable
        return FLOAT_BYTES * (2 * self.parameters + checkpoints * checkpoint)


def towers_for(model: ModelSource | None, train: Split | None, image_size: int | None) -> dict[str, Tower]:
    """The shapes of the model's towers. One that is not on disk is taken to have the released model's."""
    if model and model.folder:
        return towers_of(model.folder.config, image_size)
    if model and model.is_tiny:
        characters = set("".join(train.captions)) if train else set()
        return towers_of(tiny_config(len(characters) + _SPECIAL_TOKENS), image_size)
    return towers_of({}, image_size)


def memory_of_a_process(device: str, local_world_size: int) -> int:
    """The memory that each of the processes on this machine can count on."""
    if device == "cpu":
        return total_memory() // local_world_size
    return min(gpu.memory for gpu in gpus_of(device, local_world_size))


def estimate_costs(settings: TrainSettings, towers: dict[str, Tower], train: Split) -> Costs:
    """Work out the costs of tuning these towers on this split."""
    # A Chinese character is a token, and other scripts need fewer. [CLS] and [SEP] add two.
    longest_caption = max(len(caption) for caption in train.captions) + 2
    text_tokens = min(longest_caption, settings.max_seq_len or longest_caption)
    blocks = {name: _tuned_blocks(settings, name, towers[name]) for name in TOWERS}

    temperature = 1
    trainable = temperature
    adapted = 0
    for name in TOWERS:
        tower = towers[name]
        if settings.tune == "lora":
            projections = blocks[name] * len(LORA_TARGETS)
            trainable += projections * 2 * tower.width * (settings.lora_rank or DEFAULT_LORA_RANK)
            adapted += projections * tower.width**2
        elif settings.tunes(name):
            trainable += blocks[name] * tower.block + tower.head
            if settings.last_blocks(name) is None:
                trainable += tower.stem

    image = towers["image"]
    bytes_per_frame = 0
    if settings.tunes("image"):
        bytes_per_frame = _activation_bytes(image, image.positions, blocks["image"], settings.recompute)
    return Costs(
        parameters=temperature + sum(tower.parameters for tower in towers.values()),
        trainable=trainable,
        adapted=adapted,
        bytes_per_image=int(bytes_per_frame * train.mean_frames),
        bytes_per_caption=_activation_bytes(towers["text"], text_tokens, blocks["text"], settings.recompute),
        distinct_captions=len(train.captions),
        towers=towers,
        tuned_blocks=blocks,
    )


def _tuned_blocks(settings: TrainSettings, name: TowerName, tower: Tower) -> int:
    if not settings.tunes(name):
        return 0
    last_blocks = settings.last_blocks(name)
    if last_blocks is None:
        return tower.blocks
    return min(last_blocks, tower.blocks)


def _activation_bytes(tower: Tower, tokens: int, blocks: int, recompute: bool) -> int:
    """What one item keeps for the backward pass."""
    whole_block = (
        _KEPT_WIDTHS * tower.width
        + _KEPT_INNER_WIDTHS * tower.inner_width
        + _KEPT_ATTENTION_ROWS * tower.heads * tokens
    )
    kept = blocks * whole_block
    if recompute:
        # The input of each block, and all of the one that is being recomputed.
        kept = blocks * tower.width + whole_block
    working_space = whole_block
    return FLOAT_BYTES * tokens * (kept + working_space)
