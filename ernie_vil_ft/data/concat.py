"""Several datasets as one, and how often each of their rows is drawn."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ernie_vil_ft.core.errors import input_error
from ernie_vil_ft.core.names import FitChoice
from ernie_vil_ft.core.prompts import ClassPrompts
from ernie_vil_ft.data.sampler import Pool
from ernie_vil_ft.data.split import Split


class _Group(NamedTuple):
    rows: list[int]
    weight: float


def joined(parts: Sequence[Split]) -> Split:
    """Join splits end to end. Equal labels are one class, with the prompts of all."""
    if len(parts) == 1:
        return parts[0]
    require_one_task(parts)
    return replace(
        parts[0],
        samples=list(chain.from_iterable(part.samples for part in parts)),
        classes=_joined_classes(parts),
        templates=tuple(dict.fromkeys(chain.from_iterable(part.templates for part in parts))),
        is_upstream=any(part.is_upstream for part in parts),
        frames=max(parts, key=_clip_count).frames,
        checksums=tuple(chain.from_iterable(part.checksums for part in parts)),
        unverified=tuple(chain.from_iterable(part.unverified for part in parts)),
        parts=tuple(parts),
        fit=_one_fit(parts),
        was_held_out=all(part.was_held_out for part in parts),
        may_be_trained_on=all(part.may_be_trained_on for part in parts),
    )


def require_one_task(splits: Sequence[Split]) -> None:
    """Raise InputError if some have classes and others tags."""
    of_tags = [split.origin for split in splits if split.has_tags]
    of_classes = [split.origin for split in splits if split.has_labels]
    if of_tags and of_classes:
        raise input_error(
            "tags-beside-classes",
            "{tags} has tags, and {classes} has one class for each picture. A model has one or the other.",
            fix="convert both with --task tags.",
            tags=of_tags[0],
            classes=of_classes[0],
        )


def _clip_count(split: Split) -> int:
    return sum(sample.frame_count > 1 for sample in split.samples)


def _one_fit(parts: Sequence[Split]) -> FitChoice:
    origins: dict[FitChoice, Path] = {part.fit: part.origin for part in parts if part.fit != "auto"}
    if len(origins) > 1:
        raise input_error(
            "datasets-differ-in-fit",
            "{padded} was converted with --fit pad, but {cropped} was not, and a model takes its pictures one way.",
            fix="convert both with the same --fit.",
            padded=origins["pad"],
            cropped=origins["crop"],
        )
    return next(iter(origins), "auto")


def _joined_classes(parts: Sequence[Split]) -> tuple[ClassPrompts, ...]:
    classes: dict[str, ClassPrompts] = {}
    origins: dict[str, Path] = {}
    for part in parts:
        for entry in part.classes:
            known = classes.setdefault(entry.label, entry)
            origins.setdefault(entry.label, part.origin)
            if known.name != entry.name:
                raise input_error(
                    "class-named-differently",
                    'The class {label} is "{first_name}" in {first}, but "{second_name}" in {second}.',
                    fix="convert both with the same --class-names, or rename one of the folders.",
                    label=entry.label,
                    first_name=known.name,
                    first=origins[entry.label],
                    second_name=entry.name,
                    second=part.origin,
                )
            classes[entry.label] = replace(known, prompts=tuple(dict.fromkeys(known.prompts + entry.prompts)))
    return tuple(classes.values())


def pools_of(split: Split, weights: Sequence[float], balance_classes: bool) -> tuple[Pool, ...]:
    """The pools that give each joined dataset its weight and, if asked, each class an equal share.

    Their draws add up to the split's size, so an epoch is as long as it would be without them.
    """
    if not weights and not balance_classes:
        return ()
    parts: Sequence[Split] = [split]
    if weights and split.parts:
        parts = split.parts
    groups = []
    start = 0
    for part, weight in zip(parts, weights or [1.0]):
        rows = range(start, start + len(part))
        if balance_classes:
            groups += _groups_by_class(split, rows, weight)
        else:
            groups.append(_Group(list(rows), weight))
        start = rows.stop

    # However small its weight, each group is drawn at least once. The rest is shared out by weight.
    shares = np.array([group.weight for group in groups])
    extra = np.maximum(shares / shares.sum() * len(split) - 1, 1e-9)
    ends = np.round(np.cumsum(extra) / extra.sum() * (len(split) - len(groups))).astype(int)
    extra_draws = np.diff(ends, prepend=0)
    return tuple(Pool(group.rows, 1 + int(draws)) for group, draws in zip(groups, extra_draws))


def _groups_by_class(split: Split, rows: range, weight: float) -> list[_Group]:
    """Rows with no class keep their share of the weight, and the classes divide the rest equally."""
    by_class: defaultdict[str | None, list[int]] = defaultdict(list)
    for row in rows:
        by_class[split.samples[row].label].append(row)
    unlabelled = by_class.pop(None, [])
    groups = []
    if unlabelled:
        groups.append(_Group(unlabelled, weight * len(unlabelled) / len(rows)))
    labelled_weight = weight * (1 - len(unlabelled) / len(rows))
    for class_rows in by_class.values():
        groups.append(_Group(class_rows, labelled_weight / len(by_class)))
    return groups
