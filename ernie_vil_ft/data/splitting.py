"""A stratified split that stays put when files are added."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping


def hold_out(
    items: Iterable[tuple[str | None, str]], fractions: Mapping[str, float], earlier: Mapping[str, str]
) -> dict[str, str]:
    """The split of each group, from (label, group) pairs.

    A group is a content hash, shared by copies of one picture, so hash order is a shuffle that depends on neither
    names nor other files. `earlier` has the groups' splits in the data set being replaced: they keep them, and only
    new groups fill what is lacking.
    """
    label_of: dict[str, str | None] = {}
    sizes: defaultdict[str | None, Counter[str]] = defaultdict(Counter)
    for label, group in items:
        sizes[label_of.setdefault(group, label)][group] += 1
    splits: dict[str, str] = {}
    for groups in sizes.values():
        splits.update(_split_class(groups, fractions, earlier))
    return splits


def _split_class(sizes: Counter[str], fractions: Mapping[str, float], earlier: Mapping[str, str]) -> dict[str, str]:
    splits = {group: earlier.get(group, "train") for group in sorted(sizes)}
    if "train" not in splits.values():
        return _split_class(sizes, fractions, {})
    total = sum(sizes.values())
    # From opposite ends, so that a change in the size of one does not shift the other.
    for split, order in (("valid", list(splits)), ("test", list(splits)[::-1])):
        if not fractions.get(split):
            continue
        wanted = max(1, int(total * fractions[split] + 0.5))
        held = sum(sizes[group] for group in order if splits[group] == split)
        training = [group for group in order if splits[group] == "train"]
        room = len(training) - 1
        for group in training:
            if room and group not in earlier and held + sizes[group] <= wanted:
                splits[group] = split
                held += sizes[group]
                room -= 1
        if room and not held:
            splits[min(training, key=sizes.__getitem__)] = split
    return splits
