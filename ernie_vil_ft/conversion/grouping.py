"""Which photos belong together. A group is never on two sides of a split, or a score would show memory."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from posixpath import dirname
from typing import Callable

import numpy as np

from ernie_vil_ft.conversion.staging import Staged
from ernie_vil_ft.data.look_alike import TIGHT_BURSTS_ONLY, chance_distance, look_alike_clusters

_SECONDS_WITHIN_A_BURST = 10
# What the files say is not used where one group would have more of a class: too little would be left to hold out.
_MAX_SHARE_OF_A_CLASS = 2 / 3
# A caption is a product's title where there are many, each on a few photos. Otherwise it stands for a class.
_MIN_TITLES = 20
_MAX_PHOTOS_A_TITLE = 12

Rows = Sequence[int]


class _Groups:
    """Union-find over rows. `is_earlier` marks the groups that the dataset being replaced had."""

    def __init__(self, size: int) -> None:
        self._parents = list(range(size))
        self.is_earlier = [False] * size

    def root(self, row: int) -> int:
        while self._parents[row] != row:
            self._parents[row] = self._parents[self._parents[row]]
            row = self._parents[row]
        return row

    def join(self, rows: Rows, is_certain: bool) -> None:
        """Join the groups of the rows. A guess never joins two earlier groups, so their photos keep their split."""
        roots = sorted({self.root(row) for row in rows}, key=lambda root: (not self.is_earlier[root], root))
        for root in roots[1:]:
            if is_certain or not self.is_earlier[root]:
                self._parents[root] = roots[0]


def group_rows(
    rows: Sequence[Staged], copies: Sequence[str], earlier: Mapping[str, str], has_named_column: bool, has_folders: bool
) -> list[Staged]:
    """Give each row its group, which is named by the smallest content hash in it.

    `copies` has each row's group of copies, and `earlier` the groups of the dataset being replaced, by hash.
    `has_named_column` says that the user chose the records' groups, and `has_folders` that a subfolder means one.
    """
    groups = _Groups(len(rows))
    everything = range(len(rows))
    for members in _sharing(everything, lambda row: earlier.get(rows[row].image_hash)):
        groups.join(members, is_certain=True)
        groups.is_earlier[groups.root(members[0])] = True
    for members in _sharing(everything, copies.__getitem__):
        groups.join(members, is_certain=True)
    if has_named_column:
        for members in _sharing(everything, lambda row: rows[row].record.group):
            groups.join(members, is_certain=True)

    # Guesses stay within a class, and within a split that the source gives.
    guessed = [row for row in everything if not (has_named_column and rows[row].record.group)]
    has_titles = len({row.record.captions for row in rows}) >= _MIN_TITLES
    chance = _chance_distance(rows)
    for members in _sharing(guessed, lambda row: (rows[row].record.label, rows[row].record.split or "train")):
        for together in _said_by_files(rows, members, has_folders, has_titles):
            groups.join(together, is_certain=False)
        limit = TIGHT_BURSTS_ONLY if rows[members[0]].record.label is None else chance
        _join_look_alikes(rows, members, copies, groups, limit)
        # Photos with the same tags are as a class.
        for alike in _sharing(members, lambda row: rows[row].record.tags is not None and (rows[row].record.tags,)):
            _join_look_alikes(rows, alike, copies, groups, chance)

    names = {}
    for members in _sharing(everything, lambda row: (groups.root(row),)):
        names[groups.root(members[0])] = min(rows[row].image_hash for row in members)
    return [staged._replace(group=names[groups.root(row)]) for row, staged in enumerate(rows)]


def _sharing(rows: Iterable[int], key: Callable[[int], Hashable]) -> list[list[int]]:
    """The rows that share each key. Those with an empty key are left out."""
    by_key = defaultdict(list)
    for row in rows:
        by_key[key(row)].append(row)
    return [members for value, members in by_key.items() if value]


def _said_by_files(rows: Sequence[Staged], members: Rows, has_folders: bool, has_titles: bool) -> list[list[int]]:
    """The members of a class that share a product, a burst, a subfolder or a title."""
    clues = [_sharing(members, lambda row: rows[row].record.group), _bursts(rows, members)]
    if has_folders:
        folders = Counter(dirname(rows[row].record.image_id) for row in members)
        # Loose photos beside the subfolders are not one more of them.
        tops = {dirname(folder) for folder in folders}
        in_subfolders = [row for row in members if dirname(rows[row].record.image_id) not in tops]
        clues.append(_sharing(in_subfolders, lambda row: dirname(rows[row].record.image_id)))
    if has_titles:
        titles = _sharing(members, lambda row: rows[row].record.captions)
        clues.append([together for together in titles if len(together) <= _MAX_PHOTOS_A_TITLE])
    limit = _MAX_SHARE_OF_A_CLASS * len(members)
    return [together for clue in clues for together in clue if len(together) <= limit]


def _bursts(rows: Sequence[Staged], members: Rows) -> list[list[int]]:
    bursts: list[list[int]] = []
    last = -np.inf
    for taken, row in sorted((rows[row].taken, row) for row in members if rows[row].taken):
        if taken - last > _SECONDS_WITHIN_A_BURST:
            bursts.append([])
        bursts[-1].append(row)
        last = taken
    return bursts


def _chance_distance(rows: Sequence[Staged]) -> float:
    labelled = [row for row in rows if row.look and (row.record.label is not None or row.record.tags is not None)]
    labelled.sort(key=lambda row: row.image_hash)
    return chance_distance([row.look for row in labelled], [(row.record.label, row.record.tags) for row in labelled])


def _join_look_alikes(
    rows: Sequence[Staged], members: Rows, copies: Sequence[str], groups: _Groups, chance: float
) -> None:
    # In the order of their content, so that names and the order of files change nothing.
    in_order = sorted((row for row in members if rows[row].look), key=lambda row: rows[row].image_hash)
    units = _sharing(in_order, lambda row: (groups.root(row),))
    if not units:
        return
    looks = np.empty((len(units), len(rows[in_order[0]].look)), np.uint8)
    for number, unit in enumerate(units):
        looks[number] = np.mean([np.frombuffer(rows[row].look, np.uint8) for row in unit], axis=0).round()
    photos = np.array([len({copies[row] for row in unit}) for unit in units])
    for cluster in look_alike_clusters(looks, photos, chance):
        groups.join([units[number][0] for number in cluster], is_certain=False)
