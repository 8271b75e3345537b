"""Test accuracy of the aligned stand-in after training on a part of the groceries: few photos, or few classes."""

from __future__ import annotations

import argparse
import random
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression  # type: ignore[import-untyped]

import ernie_vil_ft
from contenders.job import photos_in
from contenders.runner import Row, Runner, mean_and_each
from ernie_vil_ft.core.observer import Observer
from ernie_vil_ft.core.vectors import Vectors
from ernie_vil_ft.data.dataset import find_dataset
from ernie_vil_ft.inference.encoding import embed_samples
from ernie_vil_ft.inference.handle import ModelHandle

_SHOTS = (5, 16)
_PENALTIES = (1, 10, 100, 1000)


class Benchmark:
    """A row has the task, our accuracy, and what it is compared with. Each round is another draw."""

    def __init__(self, options: argparse.Namespace, runner: Runner) -> None:
        self._options = options
        self._runner = runner
        self._data = runner.scratch / "all-groceries"
        ernie_vil_ft.convert(options.groceries, self._data)

    def few_shot(self) -> Iterator[Row]:
        """A few photos a class and no validation split, beside a logistic regression on the same photos' vectors."""
        base = self._accuracy(self._options.aligned)
        for shots in _SHOTS:
            ours = []
            regression = []
            for draw in range(self._options.rounds):
                data = self._drawn(shots, draw)
                ours.append(self._accuracy(self._train(data)))
                regression.append(self._regression_accuracy(data))
            others = f"base model {base:.3f}; logistic regression {mean_and_each(regression)}"
            yield f"{shots} photos a class, aligned stand-in", mean_and_each(ours), others

    def new_labels(self) -> Iterator[Row]:
        """Train on half of the classes, and give the other half as labels, alone and beside the trained ones."""
        names = sorted({photo.parent.name for photo in photos_in(self._options.groceries / "train")})
        before = []
        after = []
        for draw in range(self._options.rounds):
            trained = random.Random(draw).sample(names, len(names) // 2)
            photos = [photo for photo in photos_in(self._options.groceries / "train") if photo.parent.name in trained]
            before.append(self._zero_shot(self._options.aligned, trained))
            after.append(self._zero_shot(self._train(self._dataset_of(photos)), trained))
        rows = ("New labels, alone", "New labels, beside the trained", "Trained classes, beside the new", "Search, mAP")
        for name, tuned, base in zip(rows, np.mean(after, axis=0), np.mean(before, axis=0)):
            yield name, f"{tuned:.3f}", f"base model {base:.3f}"

    def _train(self, data: Path) -> Path:
        output = self._runner.scratch / "output"
        ernie_vil_ft.train(model=self._options.aligned, data_root=data, output_dir=output, overwrite_output_dir=True)
        return output

    def _accuracy(self, model: Path) -> float:
        return ernie_vil_ft.load(model).evaluate(self._data, "test")["accuracy"]

    def _drawn(self, shots: int, draw: int) -> Path:
        generator = random.Random(draw)
        photos = []
        for folder in sorted((self._options.groceries / "train").iterdir()):
            photos += generator.sample(sorted(folder.glob("*.jpg")), shots)
        return self._dataset_of(photos)

    def _dataset_of(self, photos: list[Path]) -> Path:
        folder = Path(tempfile.mkdtemp(dir=self._runner.scratch))
        for photo in photos:
            class_folder = folder / "photos" / photo.parent.name
            class_folder.mkdir(parents=True, exist_ok=True)
            shutil.copy(photo, class_folder)
        ernie_vil_ft.convert(folder / "photos", folder / "data", valid_fraction=0)
        return folder / "data"

    def _regression_accuracy(self, data: Path) -> float:
        """It has an advantage that ernie-ft has not: the full validation split chooses its penalty."""
        handle = ModelHandle(str(self._options.aligned), "cpu", Observer())
        train = _labelled_vectors(handle, data, "train")
        valid = _labelled_vectors(handle, self._data, "valid")
        fits = [LogisticRegression(C=penalty, max_iter=1000).fit(*train) for penalty in _PENALTIES]
        best = max(fits, key=lambda fit: fit.score(*valid))
        return float(best.score(*_labelled_vectors(handle, self._data, "test")))

    def _zero_shot(self, model: Path, trained: list[str]) -> list[float]:
        """The figures of `new_labels`, in the order of its rows."""
        handle = ModelHandle(str(model), "cpu", Observer())
        classes = find_dataset(self._data, "--data").open("train").classes
        vectors, labels = _labelled_vectors(handle, self._data, "test")
        names = np.array([known.label for known in classes])
        cosines = vectors @ handle.encoder.embed_classes(classes).T
        is_trained_class = np.isin(names, trained)
        is_trained = np.isin(labels, trained)
        is_right = names[cosines.argmax(axis=1)] == labels
        is_right_alone = names[np.where(is_trained_class, -np.inf, cosines).argmax(axis=1)] == labels
        precisions = []
        for column in np.flatnonzero(is_trained_class):
            ranking = np.argsort(-cosines[is_trained, column])
            ranks = 1 + np.flatnonzero(labels[is_trained][ranking] == names[column])
            precisions.append(np.mean(np.arange(1, len(ranks) + 1) / ranks))
        parts = [is_right_alone[~is_trained], is_right[~is_trained], is_right[is_trained], precisions]
        return [float(np.mean(part)) for part in parts]


def _labelled_vectors(handle: ModelHandle, data: Path, split: Any) -> tuple[Vectors, Any]:
    samples = find_dataset(data, "--data").open(split).samples
    return embed_samples(handle.encoder, samples, "", Observer()), np.array([sample.label for sample in samples])
