"""The checks that keep `convert` from writing an empty or misleading data set."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence

from ernie_vil_ft.core.errors import Findings
from ernie_vil_ft.core.manifest import Skipped
from ernie_vil_ft.core.text import counted, some
from ernie_vil_ft.data.records import Listing, Record


def empty_classes(listing: Listing, usable: Sequence[Record], may_skip: bool, findings: Findings) -> set[str]:
    """Classes with nothing to train on: refused by name, or left out with a warning."""
    trainable = {record.label for record in usable if record.split in (None, "train")}
    listed = Counter(record.label for record in listing.records if record.split in (None, "train"))
    elsewhere = {record.label: record.split for record in usable}
    empty = [label for label in listing.class_folders if label not in trainable]
    if empty and may_skip:
        findings.warn(f"Left out classes with no training image: {some(empty, limit=50)}.")
    elif empty:
        for label in empty:
            if listed[label]:
                why = f"none of its {counted(listed[label], 'file')} can be read"
            elif label in elsewhere:
                why = f"it has images in {elsewhere[label]}, but none in train"
            else:
                why = "the folder holds no images"
            findings.refuse(
                f'The class "{label}" ({listing.class_folders[label]}) is empty: {why}.',
                "add training images or remove the folder, or pass --skip-empty-classes.",
            )
    return set(empty)


def check_skipped_share(skipped: Sequence[Skipped], kept: int, limit: float, findings: Findings) -> None:
    total = kept + len(skipped)
    if skipped and (not kept or len(skipped) / total > limit):
        share = len(skipped) / total
        allowance = f", or accept the loss with --max-skipped {min(100, int(share * 100) + 1)}%" if kept else ""
        findings.refuse(
            f"{len(skipped):,} of {counted(total, 'file')} ({share:.1%}) cannot be used; --max-skipped is {limit:.1%}.",
            f"mend or remove them{allowance}.",
            some((f"{one.path}: {one.reason}" for one in skipped), limit=20, separator="\n"),
        )


def warn_of_gaps(counts: Mapping[str, Mapping[str, int]], expected: set[str], findings: Findings) -> None:
    """`counts` has the class counts of each split that has rows, and `expected` the splits given or asked for."""
    for split in ("valid", "test"):
        lacking = [label for label in counts["train"] if label not in counts.get(split, {})]
        single = [label for label in lacking if sum(one.get(label, 0) for one in counts.values()) == 1]
        if split in expected and single:
            findings.warn(f"These classes have one image, which goes to train: {some(single, limit=20)}.")
        if split in counts and (others := [label for label in lacking if label not in single]):
            findings.warn(f"{split} has no images of {some(others, limit=20)}, so its scores say nothing of them.")
        if split in expected and split not in counts:
            findings.warn(f"The {split} split would have no images, so it was not written.")
    if "valid" not in counts and "valid" not in expected:
        findings.warn(
            "There is no valid split, so training cannot show whether the model got better. "
            "Pass --valid-fraction 0.1 to hold one out of train."
        )
    if len(counts["train"]) == 1:
        findings.warn(f"There is only one class, {some(counts['train'])}. Training needs two or more to tell apart.")
