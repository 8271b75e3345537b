"""Which samples share a batch, and which of their pairs match. Pure, so that the checks can look ahead."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ernie_vil_ft.data.split import Split


@dataclass(frozen=True)
class Pool:
    """Rows of which each epoch draws a set number."""

    rows: Sequence[int]
    draws: int

    def drawn(self, epoch: int, seed: Sequence[int]) -> NDArray[np.int64]:
        """The rows of one epoch.

        Epochs go on where the last one stopped, so no row comes twice before every row has come once.
        """
        first_lap, start = divmod(epoch * self.draws, len(self.rows))
        laps = range(first_lap, first_lap + math.ceil((start + self.draws) / len(self.rows)))
        order = np.concatenate([np.random.default_rng([*seed, lap]).permutation(self.rows) for lap in laps])
        return order[start : start + self.draws]


@dataclass(frozen=True)
class BatchSampler:
    """Chooses the rows of each step, over all processes. With no pools, an epoch is each row once."""

    samples: int
    batch_size: int
    drop_last: bool = False
    seed: int = 0
    pools: tuple[Pool, ...] = ()

    @property
    def steps_per_epoch(self) -> int:
        """The number of batches in an epoch."""
        if self.drop_last:
            return self.samples // self.batch_size
        return math.ceil(self.samples / self.batch_size)

    def epoch(self, number: int) -> list[NDArray[np.int64]]:
        """The batches of an epoch. They are even in size, so that no last one is left without negatives."""
        order = np.random.default_rng([self.seed, number]).permutation(self.samples)
        if self.pools:
            drawn = [pool.drawn(number, [self.seed, index, 0, 1]) for index, pool in enumerate(self.pools)]
            order = np.concatenate(drawn)[order]
        return np.array_split(order[: self.steps_per_epoch * self.batch_size], self.steps_per_epoch)

    def random(self, epoch: int, index: int) -> np.random.Generator:
        """The generator for one batch's captions and crops, so that threads and resuming change nothing."""
        return np.random.default_rng([self.seed, epoch, index + 1])


def positive_mask(
    split: Split, rows: Sequence[int], random: np.random.Generator
) -> tuple[list[str], NDArray[np.bool_]]:
    """Draw for each row a caption of its own and a prompt of its class, or all its captions if it has tags.

    Returns the distinct ones, and a table of matches. A pair matches when the image or a copy of it has that caption,
    or when it is a prompt of the image's class. So products of one category do not match each other's titles.
    """
    columns: dict[str, int] = {}
    class_columns: defaultdict[str | None, set[int]] = defaultdict(set)
    for row, draw in zip(rows, random.random(len(rows))):
        sample = split.samples[row]
        if sample.tags is not None:
            for caption in sample.captions:
                columns.setdefault(caption, len(columns))
            continue
        own_captions = [caption for caption in sample.captions if caption not in split.prompts]
        prompts = [caption for caption in sample.captions if caption in split.prompts]
        if own_captions:
            columns.setdefault(own_captions[int(draw * len(own_captions))], len(columns))
        if prompts:
            column = columns.setdefault(prompts[int(draw * len(prompts))], len(columns))
            if sample.label is not None:
                class_columns[sample.label].add(column)
    if not columns:  # None of these photos has a tag.
        columns[split.captions[0]] = 0
    matches = np.zeros((len(rows), len(columns)), dtype=bool)
    for index, row in enumerate(rows):
        own = [columns[caption] for caption in split.true_captions[row] if caption in columns]
        matches[index, [*own, *class_columns[split.samples[row].label]]] = True
    return list(columns), matches
