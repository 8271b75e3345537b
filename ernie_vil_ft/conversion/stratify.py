"""A stratified split of whole groups, which stays put when files are added."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence

from ernie_vil_ft.conversion.staging import Staged
from ernie_vil_ft.core.errors import Diagnostics
from ernie_vil_ft.formats.manifest import SPLITS
from ernie_vil_ft.settings.convert import DEFAULT_VALID_FRACTION, ConvertSettings

# The share of the training images to hold out for each split.
Fractions = Mapping[str, float]


def held_out_fractions(given_splits: set[str], settings: ConvertSettings, diagnostics: Diagnostics) -> dict[str, float]:
    """The shares to hold out of the training images. Splits that the source gives are kept as they are."""
    valid = settings.valid_fraction
    if valid is None:
        valid = 0.0 if "valid" in given_splits else DEFAULT_VALID_FRACTION
    if valid + settings.test_fraction >= 1:
        diagnostics.error(
            "fractions-too-large",
            "--valid-fraction {valid} and --test-fraction {test} leave nothing to train on.",
            fix="lower them until they add up to less than 1.",
            settings=["valid_fraction", "test_fraction"],
            valid=valid,
            test=settings.test_fraction,
        )
    fractions = {}
    for split, share in (("valid", valid), ("test", settings.test_fraction)):
        if share and split in given_splits:
            diagnostics.warning(
                "fraction-not-used",
                "--{split}-fraction was not used: the source has its own {split} split. Leave it out.",
                split=split,
            )
        elif share:
            fractions[split] = share
    return fractions


def assign_splits(rows: Sequence[Staged], fractions: Fractions, earlier: Mapping[str, str]) -> list[Staged]:
    """Give each row its split. `earlier` has the splits to keep, by content hash.

    A new picture can join two old groups into one, which then goes to train.
    """
    free = [row for row in rows if row.record.may_train]
    settled: dict[str, str] = {}
    labels_of_picture: defaultdict[str, set[str | None]] = defaultdict(set)
    for row in free:
        labels_of_picture[row.image_hash].add(row.record.label)
        if split := earlier.get(row.image_hash):
            settled[row.group] = min(split, settled.get(row.group, split), key=SPLITS.index)
    # A picture under two classes has no right answer to score.
    settled.update({row.group: "train" for row in free if len(labels_of_picture[row.image_hash]) > 1})
    items = ((label, row.group) for row in free for label in row.record.labels or [None])
    chosen = hold_out(items, fractions, settled)
    return [row.with_split(chosen[row.group]) if row.record.may_train else row for row in rows]


def hold_out(
    items: Iterable[tuple[str | None, str]], fractions: Fractions, earlier: Mapping[str, str]
) -> dict[str, str]:
    """The split of each group, from (label, group) pairs. A group may have several labels.

    Groups are named by content hashes, so their order is a shuffle that depends on neither names nor other files.
    `earlier` has the groups' splits in the dataset being replaced: they keep them, and only new groups fill what is
    lacking.
    """
    sizes: defaultdict[str, Counter[str | None]] = defaultdict(Counter)
    for label, group in items:
        sizes[group][label] += 1
    # A group has its smallest hash, so the first digits would put large groups first.
    splits = {group: earlier.get(group, "train") for group in sorted(sizes, key=lambda group: group[::-1])}
    trained = {label for group, split in splits.items() if split == "train" for label in sizes[group]}
    for group in splits:
        if not trained.issuperset(sizes[group]):
            splits[group] = "train"
    kept = {group for group in splits if earlier.get(group) == splits[group]}
    awaited: set[str | None] = set()
    if fractions.get("test"):
        tested = {label for group, split in splits.items() if split == "test" for label in sizes[group]}
        awaited = {label for labels in sizes.values() for label in labels} - tested
    # From opposite ends, so that a change in the size of one does not shift the other.
    for split, order in (("valid", list(splits)), ("test", list(reversed(splits)))):
        if fractions.get(split):
            _fill(split, fractions[split], order, sizes, splits, kept, awaited if split == "valid" else ())
    return splits


def _fill(
    split: str,
    fraction: float,
    order: Sequence[str],
    sizes: Mapping[str, Counter[str | None]],
    splits: dict[str, str],
    kept: Collection[str],
    awaited: Collection[str | None],
) -> None:
    """Move groups from train to `split`, for the rarest label first.

    Each label keeps a group to train on and, once it is in this split, another if it is `awaited` in the test split.
    """
    totals: Counter[str | None] = Counter()
    held: Counter[str | None] = Counter()
    training: defaultdict[str | None, dict[str, None]] = defaultdict(dict)
    for group in order:
        totals.update(sizes[group])
        if splits[group] == split:
            held.update(sizes[group])
        elif splits[group] == "train":
            for label in sizes[group]:
                training[label][group] = None

    def can_spare(group: str) -> bool:
        return all(len(training[label]) > 1 for label in sizes[group])

    def leaves_enough(group: str) -> bool:
        return all(len(training[label]) > 2 for label in sizes[group] if held[label] and label in awaited)

    def gain_of(group: str) -> int:
        """By how many images it brings its labels nearer to their shares."""
        gain = 0
        for label, size in sizes[group].items():
            lacking = max(1, int(totals[label] * fraction + 0.5)) - held[label]
            gain += abs(lacking) - abs(lacking - size)
        return gain

    def move(group: str) -> None:
        splits[group] = split
        held.update(sizes[group])
        for label in sizes[group]:
            del training[label][group]

    for label in sorted(totals, key=lambda label: (totals[label], str(label))):
        candidates = list(training[label])
        # One group is all that this label gives, so its size matters.
        if fraction * len(candidates) <= 1:
            candidates.sort(key=gain_of, reverse=True)
        for group in candidates:
            if group not in kept and can_spare(group) and leaves_enough(group) and gain_of(group) > 0:
                move(group)
        spare = [group for group in training[label] if can_spare(group)]
        if spare and not held[label]:
            # Not simply the smallest: that is the class's oddest photos, and would make the score too low.
            spare = list(filter(leaves_enough, spare)) or spare
            move(min(spare, key=lambda group: (group in kept, 2 * sizes[group][label] > totals[label])))
