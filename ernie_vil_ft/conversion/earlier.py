"""What the dataset that is being replaced means for the new one."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ernie_vil_ft.conversion.staging import Staged
from ernie_vil_ft.core.errors import Diagnostics, InputError
from ernie_vil_ft.core.messages import Message, counted, message, some
from ernie_vil_ft.core.prompts import DEFAULT_TEMPLATES, ClassPrompts, name_from_label
from ernie_vil_ft.data.dataset import open_shards
from ernie_vil_ft.formats.dataset_folder import DataFolder
from ernie_vil_ft.formats.manifest import SPLITS, AppliedCorrection, Manifest


@dataclass(frozen=True)
class EarlierDataset:
    """Its manifest, and the split and the group of each of its pictures, by content hash."""

    manifest: Manifest | None = None
    splits: Mapping[str, str] = field(default_factory=dict)
    groups: Mapping[str, str] = field(default_factory=dict)

    def splits_to_keep(self, fractions: Mapping[str, float]) -> dict[str, str]:
        """The splits that pictures keep, which they do if the same fractions of groups are held out again."""
        if not self.manifest or not self.manifest.has_groups or not fractions or fractions != self.manifest.held_out:
            return {}
        return {image_hash: split for image_hash, split in self.splits.items() if split in ("train", *fractions)}

    def kept_settings(self, given: Collection[str]) -> dict[str, Any]:
        """The templates and the fit that it was converted with, where those were chosen and are not `given` now."""
        kept: dict[str, Any] = {}
        if self.manifest is None:
            return kept
        if "template" not in given and self.manifest.classes and self.manifest.templates != DEFAULT_TEMPLATES:
            kept["template"] = self.manifest.templates
        # A dataset with no groups says "crop" also where nobody chose that.
        default_fit = "auto" if self.manifest.has_groups else "crop"
        if "fit" not in given and self.manifest.fit != default_fit:
            kept["fit"] = self.manifest.fit
        return kept

    def kept_names(self, classes: Sequence[ClassPrompts], source_names: Mapping[str, str]) -> dict[str, str]:
        """The names that it gave to those of `classes` that the user does not name now."""
        names = self.manifest.class_names if self.manifest else {}
        unnamed = {entry.label for entry in classes} - set(given_names(classes, source_names))
        return {label: name for label, name in names.items() if label in unnamed}

    def kept_corrections(self, rows: Sequence[Staged]) -> dict[str, AppliedCorrection]:
        """Its corrections, by image id, but for those whose id is now another picture's.

        Those of files that are missing now stay on record, since the files may come back.
        """
        hashes = {row.record.image_id: row.image_hash for row in rows}
        kept = {}
        for correction in self.manifest.corrections if self.manifest else ():
            if not correction.image_hash or hashes.get(correction.image_id) in (None, correction.image_hash):
                kept[correction.image_id] = correction
        return kept


def given_names(classes: Sequence[ClassPrompts], source_names: Mapping[str, str]) -> dict[str, str]:
    """The names that come from neither the labels nor the source."""
    names = {}
    for entry in classes:
        if entry.name != (source_names.get(entry.label) or name_from_label(entry.label)):
            names[entry.label] = entry.name
    return names


def read_earlier(folder: DataFolder, diagnostics: Diagnostics) -> EarlierDataset:
    """The dataset in `folder`. It is empty if there is none."""
    if not folder.has_manifest():
        return EarlierDataset()
    manifest = folder.manifest()
    splits: dict[str, str] = {}
    groups: dict[str, str] = {}
    try:
        for name in SPLITS:
            if name in manifest.splits:
                for sample in open_shards(folder, manifest, name).samples:
                    splits.setdefault(sample.image_hash, name)
                    groups.setdefault(sample.image_hash, sample.group)
    except InputError:
        diagnostics.warning(
            "earlier-dataset-damaged",
            "The earlier dataset in {folder} was damaged, so the split was made afresh. "
            "Train again before you trust a score on it.",
            folder=folder.path,
        )
        return EarlierDataset(manifest)
    return EarlierDataset(manifest, splits, groups)


def describe_kept(settings: Collection[str], names: int, corrections: int) -> Message | None:
    """The note that says what was carried over, if anything was."""
    kept: list[object] = [f"--{name}" for name in settings]
    if names:
        kept.append(counted(names, "class name"))
    if corrections:
        kept.append(counted(corrections, "correction"))
    if not kept:
        return None
    return message("kept-from-earlier", "Kept from the earlier dataset: {kept}. --reset forgets them.", kept=some(kept))


def warn_of_seen_pictures(rows: Sequence[Staged], earlier: EarlierDataset, diagnostics: Diagnostics) -> None:
    """Warn of pictures that were in train, and are now held out: a model trained before would be flattered."""
    # A copy that stays in train is a leak, which has a warning of its own.
    still_training = {row.image_hash for row in rows if row.record.split == "train"}
    for split in ("valid", "test"):
        held = [row for row in rows if row.record.split == split and row.image_hash not in still_training]
        moved = [row.record.image_id for row in held if earlier.splits.get(row.image_hash) == "train"]
        if moved:
            diagnostics.warning(
                "held-out-seen-before",
                "{split} now holds {count} that the earlier dataset had in train: {paths}. Earlier models have seen "
                "them, so they count in no score of those models.",
                split=split,
                count=counted(len(moved), "image"),
                paths=some(moved, limit=3),
            )
