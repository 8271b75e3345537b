"""Measures calibration, --min-precision and `unknown` on a test split, for docs/results.md.

    python scripts/measure_trust.py DATASET UNRELATED_PHOTOS MODEL [MODEL ...]

Each MODEL was trained on DATASET. The AUROC is for the first one, whose image tower must be frozen: it then knows
nothing of the classes that are held out. Needs the extra `dev`.
"""

from __future__ import annotations

import argparse
from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score  # type: ignore[import-untyped,unused-ignore]

import ernie_vil_ft as ft
from benchmarks.stored import read_split
from ernie_vil_ft.tasks.unknown import familiarity, fit_profile

PRECISIONS = (0.9, 0.95)
DRAWS = 20


def measure_answers(name: str, data: Path, unrelated: Path) -> None:
    """Print how often accepted answers are right, and how many photos are flagged as unknown."""
    model = ft.load(name)
    scores = model.evaluate(data, "test")
    print(f"{name}: accuracy {scores['accuracy']:.3f}, calibration error {scores['calibration_error']:.3f}")

    test = read_split(data, "test")
    for asked in PRECISIONS:
        predictions = model.predict(test.photos, top=1, min_precision=asked)["predictions"]
        accepted = [(answer, label) for answer, label in zip(predictions, test.labels) if answer["accepted"]]
        if not accepted:
            print(f"  --min-precision {asked}: nothing is accepted")
            continue
        precision = np.mean([answer["top"][0]["label"] == label for answer, label in accepted])
        print(f"  --min-precision {asked}: {precision:.3f} on {len(accepted) / len(predictions):.1%}")

    false_alarms = np.mean([bool(answer["unknown"]) for answer in predictions])
    flags = [bool(answer["unknown"]) for answer in model.predict(unrelated)["predictions"]]
    print(f"  unknown: {false_alarms:.1%} of test photos, {np.mean(flags):.1%} of {len(flags)} unrelated ones")


def measure_held_out_classes(name: str, data: Path, held_out: int) -> None:
    """Print how well familiarity tells the test photos of held-out classes from those of the others."""
    model = ft.load(name)
    vectors = {}
    classes = {}
    for split in ("train", "valid", "test"):
        stored = read_split(data, split)
        vectors[split] = model.encode_images(stored.photos)
        classes[split] = np.array([model.classes.index(label) for label in stored.labels])
    random = np.random.default_rng(1)
    areas = []
    for _ in range(DRAWS):
        known = random.permutation(len(model.classes))[held_out:]
        is_known = {split: np.isin(classes[split], known) for split in classes}
        rows = is_known["train"]
        profile = fit_profile(vectors["train"][rows], classes["train"][rows], vectors["valid"][is_known["valid"]])
        areas.append(roc_auc_score(is_known["test"], familiarity(profile, vectors["test"])))
    print(f"AUROC over {DRAWS} draws: mean {np.mean(areas):.3f}, from {min(areas):.3f} to {max(areas):.3f}")


def main() -> None:
    """Measure each model."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("unrelated", type=Path)
    parser.add_argument("models", nargs="+")
    parser.add_argument("--held-out", type=int, default=4, help="Classes to hold out in each draw of the AUROC")
    options = parser.parse_args()
    for name in options.models:
        measure_answers(name, options.data, options.unrelated)
    measure_held_out_classes(options.models[0], options.data, options.held_out)


if __name__ == "__main__":
    main()
