"""What the dataset that is being replaced means for the new one."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from ernie_vil_ft.conversion.staging import Staged
from ernie_vil_ft.core.errors import Diagnostics, InputError
from ernie_vil_ft.core.messages import counted, some
from ernie_vil_ft.data.dataset import open_shards
from ernie_vil_ft.formats.dataset_folder import DataFolder
from ernie_vil_ft.formats.manifest import SPLITS, AppliedCorrection


@dataclass(frozen=True)
class EarlierDataset:
    """The fractions that it held out, and the split of each of its pictures, by content hash."""

    fractions: Mapping[str, float] = field(default_factory=dict)
    splits: Mapping[str, str] = field(default_factory=dict)
    corrections: Sequence[AppliedCorrection] = ()

    def splits_to_keep(self, fractions: Mapping[str, float]) -> dict[str, str]:
        """The splits that pictures keep, which they do if the same fractions are held out again."""
        if not fractions or fractions != self.fractions:
            return {}
        return {image_hash: split for image_hash, split in self.splits.items() if split in ("train", *fractions)}


def read_earlier(folder: DataFolder, diagnostics: Diagnostics) -> EarlierDataset:
    """The dataset in `folder`. It is empty if there is none."""
    if not folder.has_manifest():
        return EarlierDataset()
    manifest = folder.manifest()
    splits: dict[str, str] = {}
    try:
        for name in SPLITS:
            if name in manifest.splits:
                for sample in open_shards(folder, manifest, name).samples:
                    splits.setdefault(sample.image_hash, name)
    except InputError:
        diagnostics.warning(
            "earlier-dataset-damaged",
            "The earlier dataset in {folder} was damaged, so the split was made afresh. "
            "Train again before you trust a score on it.",
            folder=folder.path,
        )
        return EarlierDataset(corrections=manifest.corrections)
    return EarlierDataset(manifest.held_out, splits, manifest.corrections)


def warn_of_undone_corrections(
    rows: Sequence[Staged], earlier: EarlierDataset, corrected_ids: Collection[str], diagnostics: Diagnostics
) -> None:
    """Warn of pictures that the earlier dataset had dropped or relabelled, and that are back as they were."""
    labels = {row.record.image_id: row.record.label for row in rows}
    undone = []
    for correction in earlier.corrections:
        if correction.action == "keep" or correction.image_id in corrected_ids or correction.image_id not in labels:
            continue
        if correction.action == "drop" or labels[correction.image_id] != correction.label:
            undone.append(correction.image_id)
    if undone:
        diagnostics.warning(
            "corrections-undone",
            "This undoes {count} of the earlier dataset: {paths}. "
            "To keep them, convert again with their lines in the file for --corrections.",
            count=counted(len(undone), "correction"),
            paths=some(undone, limit=3),
        )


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
                "them, so their scores on {split} would be too high. Train again, or evaluate on new photos.",
                split=split,
                count=counted(len(moved), "image"),
                paths=some(moved, limit=3),
            )
