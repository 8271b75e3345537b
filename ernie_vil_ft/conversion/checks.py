"""The checks that keep `convert` from writing an empty or misleading dataset."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Mapping, Sequence

from ernie_vil_ft.conversion.records import Listing, Record, with_reasons
from ernie_vil_ft.conversion.staging import Staged
from ernie_vil_ft.core.errors import Diagnostics, input_error
from ernie_vil_ft.core.messages import Message, counted, message, some
from ernie_vil_ft.formats.manifest import Skipped, SplitContents
from ernie_vil_ft.settings.convert import ConvertSettings

_MOST_EMPTY_CLASSES_SHOWN = 10


def check_skipped_share(listing: Listing, kept: int, limit: float, diagnostics: Diagnostics) -> None:
    """Add an error if more than `limit` of the files and rows cannot be used, or all of them."""
    lost = len(listing.skipped)
    share = lost / (kept + lost)
    if kept and share <= limit:
        return
    fix = message("correct-skipped", "correct or remove them.")
    if kept:
        fix = message(
            "correct-or-accept-skipped",
            "correct or remove them, or accept the loss with --max-skipped {percent}%.",
            percent=min(100, int(share * 100) + 1),
        )
    diagnostics.error(
        "too-many-skipped",
        "{lost:,} of {total:,} files or rows ({share:.1%}) cannot be used; --max-skipped is {limit:.1%}.",
        detail="{reasons}",
        fix=fix,
        settings=["max_skipped"],
        lost=lost,
        total=kept + lost,
        share=share,
        limit=limit,
        reasons=some(filter(None, [with_reasons(listing.skipped), listing.advice]), separator="\n"),
    )
    if not kept:
        diagnostics.raise_problems()  # Naming each class as empty too would bury the cause.


def check_empty_classes(listing: Listing, usable: Sequence[Record], diagnostics: Diagnostics) -> None:
    """Add an error, by name, for each class that has nothing to train on among the `usable` records."""
    listed = Counter(record.label for record in listing.records if record.may_train)
    other_splits = {record.label: record.split for record in usable}
    empty = _empty_classes(listing, usable)
    for label in empty[:_MOST_EMPTY_CLASSES_SHOWN]:
        diagnostics.error(
            "empty-class",
            'The class "{label}" ({place}) is empty: {reason}.',
            fix="add training images or remove the class, or pass --skip-empty-classes.",
            label=label,
            place=listing.class_places[label],
            reason=_why_empty(listed[label], other_splits.get(label)),
        )
    if others := empty[_MOST_EMPTY_CLASSES_SHOWN:]:
        diagnostics.error(
            "more-empty-classes",
            "These classes are empty too: {labels}.",
            fix="add training images or remove the classes, or pass --skip-empty-classes.",
            labels=some(others, limit=50),
        )


def without_empty_classes(
    listing: Listing, rows: Sequence[Staged], settings: ConvertSettings, diagnostics: Diagnostics
) -> list[Staged]:
    """The rows whose classes have something to train on. Raises InputError, with any earlier problems."""
    records = [row.record for row in rows]
    if not settings.skip_empty_classes:
        check_empty_classes(listing, records, diagnostics)
    diagnostics.raise_problems()
    if not any(record.may_train for record in records):
        raise input_error(
            "nothing-to-train-on",
            "No image is left to train on.",
            fix="add a train split with images. To score a model on these, pass the source to ernie-ft eval --data.",
        )
    empty = _empty_classes(listing, records)
    if empty:
        diagnostics.warning(
            "empty-classes-left-out",
            "Left out classes with no training image: {labels}. To keep one, add training images.",
            labels=some(empty, limit=50),
        )
    for label in empty:
        del listing.class_places[label]
    kept = []
    for row in rows:
        if row.record.label is None or row.record.label in listing.class_places:
            kept.append(row)
        else:
            reason = message("class-not-trained", "its class has no training image")
            listing.left_out.append(Skipped(row.record.image_id, reason))
    return kept


def warn_of_gaps(
    splits: Mapping[str, SplitContents], listing: Listing, held_out: Collection[str], diagnostics: Diagnostics
) -> None:
    """Warn of classes that a split lacks, and of splits that are missing. `splits` has those with rows."""
    trained = splits["train"].classes
    given = listing.given_splits
    for split in ("valid", "test"):
        if split in given or split in held_out or split in splits:
            _warn_of_lacking_classes(split, splits, diagnostics)
        if split in splits:
            continue
        if split in held_out:
            diagnostics.warning(
                "too-few-to-hold-out",
                "The {split} split would have no images, so it was not written. The images are too few, or too alike: "
                "add more, or use --duplicates exact.",
                split=split,
            )
        elif split in given:
            diagnostics.warning(
                "given-split-empty",
                "The {split} split would have no images, so it was not written. Give its images classes or captions.",
                split=split,
            )
        elif split == "valid":
            diagnostics.warning(
                "no-valid-split-made",
                "There is no valid split, so a run with steps cannot show whether the model got better. "
                "Pass --valid-fraction 0.1 to hold one out of train.",
            )
    if untrained := [tag for contents in splits.values() for tag in contents.classes if tag not in trained]:
        diagnostics.warning(
            "tags-not-in-train",
            "No training image has these tags, so a model cannot learn them: {labels}. Add some.",
            labels=some(dict.fromkeys(untrained), limit=20),
        )
    if len(trained) == 1 and not listing.has_tags:
        diagnostics.warning(
            "one-class-converted",
            "There is only one class, {label}. Training needs two or more to tell apart: add another.",
            label=next(iter(trained)),
        )


def _warn_of_lacking_classes(split: str, splits: Mapping[str, SplitContents], diagnostics: Diagnostics) -> None:
    totals: Counter[str] = Counter()
    for contents in splits.values():
        totals.update(contents.classes)
    present = splits[split].classes if split in splits else {}
    lacking = [label for label in splits["train"].classes if label not in present]
    single = [label for label in lacking if totals[label] == 1]
    others = [label for label in lacking if totals[label] > 1]
    if single:
        diagnostics.warning(
            "classes-of-one-image",
            "These classes have one image, which goes to train: {labels}. Add more, so that they can be scored.",
            labels=some(single, limit=20),
        )
    if others and split in splits:
        diagnostics.warning(
            "classes-not-in-split",
            "{split} has no images of {labels}, so its scores say nothing of them. Add images of those classes.",
            split=split,
            labels=some(others, limit=20),
        )


def _empty_classes(listing: Listing, usable: Sequence[Record]) -> list[str]:
    # A rare tag may lie only in a split that the source gives. It is then never found, and the scores say so.
    if listing.has_tags:
        return []
    trainable = {record.label for record in usable if record.may_train}
    return [label for label in listing.class_places if label not in trainable]


def _why_empty(listed_files: int, other_split: str | None) -> Message:
    if listed_files:
        return message("class-files-unusable", "none of its {files} can be used", files=counted(listed_files, "file"))
    if other_split:
        return message("class-only-held-out", "it has images in {split}, but none in train", split=other_split)
    return message("class-folder-empty", "the folder holds no images")
