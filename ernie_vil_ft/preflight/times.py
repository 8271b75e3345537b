"""How long a plan takes: its arithmetic, counted from the model's shape, at the rates of this machine."""

from __future__ import annotations

import math
import timeit
from dataclasses import dataclass
from functools import cache

import numpy as np

from ernie_vil_ft.core.parallel import evenly_spaced
from ernie_vil_ft.data.split import Split
from ernie_vil_ft.encoders.cache import cache_folder
from ernie_vil_ft.formats.model_shape import Tower
from ernie_vil_ft.preflight.costs import FLOAT_BYTES
from ernie_vil_ft.preflight.plan import Plan, Times
from ernie_vil_ft.system.hardware import available_cores

# Seconds, on the machine of docs/performance.md. They are a small part of any run that one has to wait for.
PADDLE_START = 5.0
_REPORT = 2.0
_DECODING_A_PICTURE = 0.002
_DECODING_A_BYTE = 1.5e-8
_MOVING_A_BYTE = 3e-9
_FITTING_A_SQUARED_WIDTH = 1.5e-5
# The shares of a plain matrix product's rate that the towers reach on that machine.
_ENCODING_EFFICIENCY = 0.85
_TRAINING_EFFICIENCY = 0.8
_OPERATIONS_A_WEIGHT_UPDATE = 1000
_INT8_SHARE = 0.4
# On a CPU the last block makes keys and values of every token, and all else of the class token alone.
_LAST_BLOCK_SHARE = 1 / 6
# What the fits encode beside the data: crops, and the prompts of other labels.
_MOST_CROPS = 512
_CROPS_A_PHOTO = 4
_OTHER_LABEL_TOKENS = 5000
_MOST_PHOTOS_TO_START = 10_000
_MOST_PHOTOS_TO_FINISH = 4096
_SAMPLED = 64


@dataclass(frozen=True)
class Rates:
    """Floating-point operations a second in encoding and in a training step, and weights updated a second."""

    encoding: float
    training: float
    updating: float


@cache
def cpu_rates() -> Rates:
    """The rates that a matrix product in NumPy suggests. It takes a tenth of a second, where Paddle takes five."""
    side = 512
    matrix = np.ones((side, side), np.float32)
    products = 2 * side**3 / min(timeit.repeat(lambda: matrix @ matrix, number=1, repeat=6))
    return Rates(
        encoding=_ENCODING_EFFICIENCY * products,
        training=_TRAINING_EFFICIENCY * products,
        updating=products / _OPERATIONS_A_WEIGHT_UPDATE,
    )


def operations(tower: Tower, blocks: int, tokens: float, device: str) -> float:
    """The arithmetic of one input of that many tokens, forward through the tower's last `blocks`."""
    a_block = tokens * (2 * tower.block + 4 * tokens * tower.width)
    if device == "cpu" and blocks:
        return (blocks - 1 + _LAST_BLOCK_SHARE) * a_block
    return blocks * a_block


def estimate_times(plan: Plan, rates: Rates) -> Times:
    """The times of a run with nothing in the cache."""
    images = _ImageWork(plan, rates)
    texts = _TextWork(plan, rates)
    costs = plan.costs
    model = _MOVING_A_BYTE * FLOAT_BYTES * costs.parameters
    fit = _FITTING_A_SQUARED_WIDTH * costs.towers["image"].width ** 2
    if plan.train.has_classes_only and not plan.train.has_tags:
        fit += texts.encoding(_OTHER_LABEL_TOKENS)

    validation = images.again(plan.valid) + texts.again(plan.valid)
    before = PADDLE_START + 2 * model + images.at_first() + texts.at_first()
    after = fit + 2 * model + _REPORT + images.at_last() + validation + texts.again(plan.test)
    if not plan.steps:
        return Times(before, 0.0, after, images.of_training_split())
    step = images.step() + texts.step() + costs.trainable / rates.updating
    steps_an_epoch = plan.sampler.steps_per_epoch
    step += validation / (plan.settings.eval_steps or steps_an_epoch)
    if plan.most_checkpoints:
        checkpoint = _MOVING_A_BYTE * FLOAT_BYTES * (costs.parameters + 3 * costs.trainable)
        step += checkpoint / (plan.settings.save_steps or steps_an_epoch)
    return Times(before + fit + validation, step, after + validation, images.of_training_split())


def _backward_passes(plan: Plan) -> float:
    """What a tuned block does in a step beyond its forward pass, counted in those."""
    passes = 1.0 if plan.settings.lora else 2.0
    return passes + plan.settings.recompute + (1 - 1 / plan.accumulation)


class _ImageWork:
    """Seconds of the image tower."""

    def __init__(self, plan: Plan, rates: Rates) -> None:
        self._plan = plan
        self._rates = rates
        self._tower = plan.costs.towers["image"]
        self._is_tuned = plan.settings.tunes("image")
        self._is_cached = bool(plan.cached_blocks) and plan.fits_cache and cache_folder() is not None
        stored = np.mean([len(sample.image_bytes()) for sample in evenly_spaced(plan.train.samples, _SAMPLED)])
        self._decoding = (_DECODING_A_PICTURE + _DECODING_A_BYTE * float(stored)) / available_cores()
        self._whole = self._decoding + self._operations(self._tower.blocks) / rates.encoding
        self._again = self._whole
        if self._is_cached:
            self._again = self._operations(self._tower.blocks - plan.cached_blocks) / rates.encoding

    def of_training_split(self) -> float:
        frames = _frames(self._plan.train)
        if self._is_tuned and not self._is_cached:
            frames = min(frames, _MOST_PHOTOS_TO_START)
        return frames * self._whole * (_INT8_SHARE if self._plan.settings.precision == "int8" else 1)

    def at_first(self) -> float:
        plan = self._plan
        # Each picture is also decoded for the signature by which its copies are known.
        signatures = sum(map(_frames, plan.splits)) * self._decoding
        return signatures + self.of_training_split() + (_frames(plan.valid) + _frames(plan.test)) * self._whole

    def again(self, split: Split | None) -> float:
        return _frames(split) * self._again if self._is_tuned else 0.0

    def at_last(self) -> float:
        train = self._plan.train
        if self._is_tuned:
            frames = _frames(train) if train.has_tags else min(_frames(train), _MOST_PHOTOS_TO_FINISH)
            return frames * self._again + self.again(self._plan.test)
        if train.has_classes_only and not train.has_tags:
            return min(_MOST_CROPS, _CROPS_A_PHOTO * _frames(train)) * self._whole
        return 0.0

    def step(self) -> float:
        plan = self._plan
        if not self._is_tuned:
            return 0.0
        blocks = plan.costs.tuned_blocks["image"]
        tuned = self._operations(blocks, kept_share=1 - plan.settings.patch_dropout)
        a_frame = tuned * (1 + _backward_passes(plan)) / self._rates.training
        if not self._is_cached:
            a_frame += self._whole - self._operations(blocks) / self._rates.encoding
        return a_frame * _frames(plan.train) / plan.sampler.steps_per_epoch

    def _operations(self, blocks: int, kept_share: float = 1.0) -> float:
        return operations(self._tower, blocks, kept_share * self._tower.positions, self._plan.settings.device)


class _TextWork:
    """Seconds of the text tower."""

    def __init__(self, plan: Plan, rates: Rates) -> None:
        self._plan = plan
        self._rates = rates
        self._tower = plan.costs.towers["text"]
        lengths = [_tokens_in(caption) for caption in evenly_spaced(plan.train.captions, _SAMPLED)]
        self._mean_tokens = min(float(np.mean(lengths)), plan.settings.max_seq_len)
        self._padded_tokens = min(max(lengths), plan.settings.max_seq_len)

    def encoding(self, tokens: float) -> float:
        return tokens * self._operations(self._tower.blocks, 1) / self._rates.encoding

    def at_first(self) -> float:
        return self.encoding(self._mean_tokens * sum(len(split.captions) for split in self._plan.splits))

    def again(self, split: Split | None) -> float:
        if not split or self._plan.keeps_text_states:
            return 0.0
        return self.encoding(self._mean_tokens * len(split.captions))

    def step(self) -> float:
        plan = self._plan
        if plan.keeps_text_states:
            return 0.0
        forward = self._operations(self._tower.blocks, self._padded_tokens)
        backward = self._operations(plan.costs.tuned_blocks["text"], self._padded_tokens) * _backward_passes(plan)
        return min(plan.sampler.batch_size, len(plan.train.captions)) * (forward + backward) / self._rates.training

    def _operations(self, blocks: int, tokens: float) -> float:
        return operations(self._tower, blocks, tokens, self._plan.settings.device)


def _frames(split: Split | None) -> float:
    return len(split) * split.mean_frames if split else 0.0


def _tokens_in(caption: str) -> int:
    """Roughly: a Chinese character is a token, four Latin letters are one, and [CLS] and [SEP] add two."""
    latin = sum(character.isascii() for character in caption)
    return len(caption) - latin + math.ceil(latin / 4) + 2


def as_time_limit(seconds: float) -> str:
    """A time as --time_limit takes it, rounded up."""
    if seconds < 120:
        return f"{10 * math.ceil(seconds / 10)}s"
    if seconds < 3 * 3600:
        return f"{math.ceil(seconds / 60)}m"
    return f"{math.ceil(seconds / 3600)}h"
