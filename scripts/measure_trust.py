"""Measures calibration, --min-precision and `unknown` on a test split, for docs/scoring.md.

    python scripts/measure_trust.py DATASET UNRELATED_PHOTOS MODEL [MODEL ...]

Each MODEL was trained on DATASET. The AUROC is for the first one, whose image tower must be frozen: it then knows
nothing of the classes that are held out. Needs the extra `dev`.
"""

from __future__ import annotations

import argparse
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import roc_auc_score  # type: ignore[import-untyped,unused-ignore]

import ernie_vil_ft as ft
from ernie_vil_ft.core.errors import Diagnostics
from ernie_vil_ft.core.observer import Observer
from ernie_vil_ft.core.vectors import Vectors
from ernie_vil_ft.data.dataset import find_dataset
from ernie_vil_ft.inference.encoding import embed_samples
from ernie_vil_ft.inference.handle import ModelHandle
from ernie_vil_ft.tasks.calibration import PrecisionCurve
from ernie_vil_ft.tasks.classes import predict_classes
from ernie_vil_ft.tasks.unknown import familiarity, fit_profile

PRECISIONS = (0.9, 0.95)
HELD_OUT_CLASSES = 4
DRAWS = 20


def vectors_and_classes(model: ModelHandle, data: Path, split_name: str) -> tuple[Vectors, NDArray[np.int64]]:
    samples = find_dataset(data, "DATASET").open(split_name).samples
    labels = [image_class.label for image_class in model.classes]
    vectors = embed_samples(model.load(Diagnostics()), samples, "", Observer())
    return vectors, np.array([labels.index(str(sample.label)) for sample in samples])


def measure_answers(model: ModelHandle, data: Path, unrelated: Path) -> None:
    assert model.trust and model.trust.answers and model.trust.profile
    scores = ft.Model(model).evaluate(data, "test")
    scale = model.encoder.logit_scale
    print(f"{model.name}: accuracy {scores['accuracy']:.3f}, calibration error {scores['calibration_error']:.3f}")

    vectors, truth = vectors_and_classes(model, data, "test")
    predictions = predict_classes(vectors, model.class_vectors(model.classes), truth, scale)
    is_unknown = familiarity(model.trust.profile, vectors) < 0
    curve = PrecisionCurve.of(model.trust.answers.confidence, model.trust.answers.is_right)
    for asked in PRECISIONS:
        threshold = curve.threshold_for(asked)
        if threshold is None:
            print(f"  --min-precision {asked}: not promised")
            continue
        accepted = (predictions.confidence >= threshold) & ~is_unknown
        print(f"  --min-precision {asked}: {predictions.is_right[accepted].mean():.3f} on {accepted.mean():.1%}")

    flags = [bool(prediction["unknown"]) for prediction in ft.Model(model).predict(unrelated)["predictions"]]
    print(f"  unknown: {is_unknown.mean():.1%} of test photos, {np.mean(flags):.1%} of {len(flags)} unrelated ones")


def measure_held_out_classes(model: ModelHandle, data: Path) -> None:
    train, train_classes = vectors_and_classes(model, data, "train")
    valid, valid_classes = vectors_and_classes(model, data, "valid")
    test, test_classes = vectors_and_classes(model, data, "test")
    random = np.random.default_rng(1)
    areas = []
    for _ in range(DRAWS):
        known = random.permutation(len(model.classes))[HELD_OUT_CLASSES:]
        rows = np.isin(train_classes, known)
        profile = fit_profile(train[rows], train_classes[rows], valid[np.isin(valid_classes, known)])
        areas.append(roc_auc_score(np.isin(test_classes, known), familiarity(profile, test)))
    print(f"AUROC over {DRAWS} draws: mean {np.mean(areas):.3f}, from {min(areas):.3f} to {max(areas):.3f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("unrelated", type=Path)
    parser.add_argument("models", nargs="+")
    options = parser.parse_args()
    models = [ModelHandle(name, None, Observer()) for name in options.models]
    for model in models:
        measure_answers(model, options.data, options.unrelated)
    measure_held_out_classes(models[0], options.data)


if __name__ == "__main__":
    main()
