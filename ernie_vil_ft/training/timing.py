"""Times a few batches of the user's pictures on the run's device."""

from __future__ import annotations

import timeit
from dataclasses import replace
from itertools import cycle, islice
from typing import Callable

import paddle

from ernie_vil_ft.media.preprocess import center_crop
from ernie_vil_ft.model.runtime import computing_on
from ernie_vil_ft.model.storage import build_alike
from ernie_vil_ft.preflight.plan import Plan
from ernie_vil_ft.preflight.times import Rates, operations

# The blocks are all alike, so a few tell the rate. They need no weights, so nothing is read or downloaded.
_BLOCKS = 3
_CPU_TOKENS = 1200
_GPU_PICTURES = 32
_REPEATS = 3
# Idle cores take a moment to reach their rate, and a virtual machine stalls now and then. So the best repeat counts.
_SECONDS_OF_REPEATS = 0.7
# The backward pass takes twice the arithmetic of the forward one.
_PASSES_A_STEP = 3


def measure_rates(plan: Plan) -> Rates:
    """The rates of all the plan's processes together."""
    device = plan.settings.device
    tower = plan.costs.towers["image"]
    tower = replace(tower, blocks=min(tower.blocks, _BLOCKS))
    count = max(2, _CPU_TOKENS // tower.positions) if device == "cpu" else _GPU_PICTURES
    with computing_on(device), paddle.utils.unique_name.guard():
        encoder = build_alike(tower)
        samples = islice(cycle(plan.train.samples), count)
        clips = [center_crop(sample.pictures(tower.side)[0], encoder.images)[None] for sample in samples]
        weights = encoder.network.image.module.parameters()
        optimizer = paddle.optimizer.AdamW(1e-6, parameters=weights)

        def step() -> None:
            encoder.clip_features(clips).mean().backward()
            weights[-1].grad.numpy()  # A GPU works on after a call has returned.

        def update() -> None:
            optimizer.step()
            weights[-1].numpy()

        encoding = _seconds_of(lambda: encoder.embed_media(map(list, clips)))
        training = _seconds_of(step)
        updating = _seconds_of(update)
    # A CPU's processes share what this one has to itself.
    devices = 1 if device == "cpu" else plan.ranks.world_size
    work = devices * count * operations(tower, tower.blocks, tower.positions, device)
    tuned = sum(int(weight.size) for weight in weights)
    return Rates(encoding=work / encoding, training=_PASSES_A_STEP * work / training, updating=tuned / updating)


def _seconds_of(work: Callable[[], object]) -> float:
    work()  # The first call also allocates.
    seconds: list[float] = []
    while len(seconds) < _REPEATS or sum(seconds) < _SECONDS_OF_REPEATS:
        seconds.append(timeit.timeit(work, number=1))
    return min(seconds)
