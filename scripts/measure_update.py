"""Sets `update` beside training again on everything. For docs/results.md.

    python scripts/measure_update.py TABLE LABEL_COLUMN --model MODEL

A model is trained without some classes, drawn by chance. They are then added from a few training photos each, at once
or one an update. The table's test photos score the new classes and the old ones.
"""

from __future__ import annotations

import argparse
import random
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np

import ernie_vil_ft as ft
from benchmarks.one_folder import Photo, TestPhotos, add_table_arguments, as_class_folders, read_photos


def trained_on(photos: Sequence[Photo], base: str, folder: Path) -> Path:
    """A model of these photos, with no flags."""
    ft.convert(as_class_folders(photos, folder / "photos"), folder / "data")
    ft.train(model=base, data_root=folder / "data", output_dir=folder / "model")
    return folder / "model"


def updated_with(batches: Sequence[Sequence[Photo]], model: Path, folder: Path) -> tuple[Path, float]:
    """The model after an update for each batch, and the mean seconds of one."""
    sources = [as_class_folders(batch, folder / f"photos-{number}") for number, batch in enumerate(batches)]
    start = time.perf_counter()
    for source in sources:
        model = Path(ft.load(model).update(source, folder / "model")["output_dir"])
    return model, (time.perf_counter() - start) / len(batches)


def accuracies(model: Path, test: TestPhotos, new_labels: Sequence[str]) -> list[float]:
    """On the new classes, and on the old ones."""
    is_right = np.array([answer["top"][0]["label"] for answer in test.answers(model)]) == test.labels
    is_new = np.isin(test.labels, new_labels)
    return [is_right[is_new].mean(), is_right[~is_new].mean()]


def measure_draw(
    options: argparse.Namespace, photos: Sequence[Photo], test: TestPhotos, draw: int, folder: Path
) -> list[list[float]]:
    """For each count of photos: the accuracies after the updates and after training again, and an update's seconds."""
    chance = random.Random(draw)
    new_labels = chance.sample(sorted({photo.label for photo in photos}), options.classes)
    old_photos = [photo for photo in photos if photo.label not in new_labels]
    first_model = trained_on(old_photos, options.model, folder / "first")
    rows = []
    for count in options.photos:
        by_class = [chance.sample([photo for photo in photos if photo.label == label], count) for label in new_labels]
        new_photos = [photo for of_class in by_class for photo in of_class]
        batches = by_class if options.one_by_one else [new_photos]
        updated, seconds = updated_with(batches, first_model, folder / f"updated-{count}")
        again = trained_on(old_photos + new_photos, options.model, folder / f"again-{count}")
        rows.append([*accuracies(updated, test, new_labels), *accuracies(again, test, new_labels), seconds])
    return rows


def main() -> None:
    """Print the means over the draws."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add_table_arguments(parser)
    parser.add_argument("--classes", type=int, default=5, help="How many are added")
    parser.add_argument("--photos", type=int, nargs="+", default=[3, 10], help="Of each new class")
    parser.add_argument("--one-by-one", action="store_true", help="An update for each class")
    parser.add_argument("--draws", type=int, default=3)
    options = parser.parse_args()
    photos = read_photos(options)
    training_photos = [photo for photo in photos if photo.split == "train"]
    draws = []
    with tempfile.TemporaryDirectory() as scratch:
        test = TestPhotos([photo for photo in photos if photo.split == "test"], Path(scratch, "test"))
        for draw in range(options.draws):
            with tempfile.TemporaryDirectory() as folder:
                draws.append(measure_draw(options, training_photos, test, draw, Path(folder)))
    print("| Photos | New, updated | New, trained again | Old, updated | Old, trained again | Seconds an update |")
    for count, (new, old, new_again, old_again, seconds) in zip(options.photos, np.mean(draws, axis=0)):
        print(f"| {count} | {new:.3f} | {new_again:.3f} | {old:.3f} | {old_again:.3f} | {seconds:.1f} |")


if __name__ == "__main__":
    main()
