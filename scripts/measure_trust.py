"""Sets the score that `train` tells beside the real one, for a user with one folder. For docs/results.md.

    python scripts/measure_trust.py TABLE LABEL_COLUMN --model MODEL --unrelated PHOTOS

The table's training photos alone become class folders, which are converted and trained on with no flags. Its test
photos then show the real accuracy, what --min-precision gives, and how many are called unknown.
"""

from __future__ import annotations

import argparse
import random
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np

import ernie_vil_ft as ft
from benchmarks.one_folder import Photo, TestPhotos, add_table_arguments, as_class_folders, read_photos


def measure_run(options: argparse.Namespace, folder: Path, seed: int, test: TestPhotos) -> float:
    """Train, and print the figures. Returns the told accuracy less the real one."""
    model = folder / f"model-{seed}"
    result = ft.train(
        model=options.model, config=options.config, data_root=folder / "data", output_dir=model, seed=seed
    )
    assert result["verdict"]
    told = result["verdict"]["after"]
    answers = test.answers(model, options.min_precision)
    is_right = np.array([answer["top"][0]["label"] for answer in answers]) == test.labels
    print(f"Seed {seed}: told {told:.3f}, real {is_right.mean():.3f}, from {result['verdict']['groups']} groups")

    is_accepted = np.array([answer["accepted"] for answer in answers])
    if is_accepted.any():
        print(
            f"  --min-precision {options.min_precision}: {is_right[is_accepted].mean():.3f} on {is_accepted.mean():.1%}"
        )
    else:
        print(f"  --min-precision {options.min_precision}: nothing is accepted")
    false_alarms = np.mean([bool(answer["unknown"]) for answer in answers])
    flags = [bool(answer["unknown"]) for answer in ft.load(model).predict(options.unrelated)["predictions"]]
    print(f"  unknown: {false_alarms:.1%} of test photos, {np.mean(flags):.1%} of {len(flags)} unrelated ones")
    return float(told - is_right.mean())


def measure_photos(options: argparse.Namespace, photos: list[Photo], seeds: list[int]) -> list[float]:
    """Convert them once, and measure a run for each seed."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        training = as_class_folders([photo for photo in photos if photo.split == "train"], folder / "photos")
        ft.convert(training, folder / "data")
        test = TestPhotos([photo for photo in photos if photo.split == "test"], folder / "test")
        return [measure_run(options, folder, seed, test) for seed in seeds]


def drawn(photos: list[Photo], shots: int, seed: int) -> list[Photo]:
    """So many training and test photos of each class. Classes with fewer are left out."""
    by_class = defaultdict(list)
    for photo in random.Random(seed).sample(photos, len(photos)):
        by_class[photo.label, photo.split].append(photo)
    chosen = []
    for label in sorted({photo.label for photo in photos}):
        training, test = by_class[label, "train"], by_class[label, "test"]
        if min(len(training), len(test)) >= shots:
            chosen += training[:shots] + test[:shots]
    return chosen


def main() -> None:
    """Measure each seed."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add_table_arguments(parser)
    parser.add_argument("--unrelated", type=Path, required=True, help="A folder of photos of something else")
    parser.add_argument("--config", help="A recipe, such as cpu-deep")
    parser.add_argument("--shots", type=int, help="Draw only so many photos a class, anew for each seed")
    parser.add_argument("--seeds", type=int, nargs="+", default=[42, 43, 44])
    parser.add_argument("--min-precision", type=float, default=0.95)
    options = parser.parse_args()
    photos = read_photos(options)
    if options.shots:
        gaps = []
        for seed in options.seeds:
            gaps += measure_photos(options, drawn(photos, options.shots, seed), [seed])
    else:
        gaps = measure_photos(options, photos, options.seeds)
    print(f"Told less real: {np.mean(gaps):+.3f}")


if __name__ == "__main__":
    main()
