"""Test accuracy on the groceries: of each way to train, with its time, and after training on a part of them."""

from __future__ import annotations

import argparse
import random
import shutil
import statistics
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegression  # type: ignore[import-untyped]

import ernie_vil_ft as ft
from benchmarks.runner import Row, Runner, mean_and_each, median_and_range, ratios
from benchmarks.stored import read_split
from contenders.job import photos_in

_PENALTIES = (1, 10, 100, 1000)
_FIRST_SEED = 42
LabelledVectors = tuple[NDArray[np.float32], NDArray[np.str_]]
Results = list[dict[str, Any]]


@dataclass(frozen=True)
class Way:
    """A way to train. `checkout` holds another version of ernie-ft to do it with."""

    model: Path
    flags: tuple[str, ...] = ()
    checkout: Path | None = None
    # In place of the groceries.
    source: Path | None = None


class Benchmark:
    """A row has the run, its figures, and what it is compared with. Each round is another seed, or draw."""

    def __init__(self, options: argparse.Namespace, runner: Runner) -> None:
        self._options = options
        self._runner = runner

    def default(self) -> Iterator[Row]:
        """`train` with no flags, from a model that knows nothing of the classes."""
        yield self._default("No flags, small stand-in", self._options.small)

    def aligned(self) -> Iterator[Row]:
        """`train` with no flags, from a model with a head start."""
        yield self._default("No flags, aligned stand-in", self._options.aligned)

    def deep(self) -> Iterator[Row]:
        """The recipe that tunes the last blocks of the image tower, beside tuning both towers whole."""
        small = self._options.small
        recipe, full = self._in_turns(Way(small, ("--config", "cpu-deep")), Way(small, ("--tune", "full")))
        yield "`--config cpu-deep`", _figures(recipe), f"{ratios(_seconds(recipe), _seconds(full))} the time of `full`"
        yield "`--tune full`", _figures(full), _base_figures(full)

    def lora(self) -> Iterator[Row]:
        """Adapters on both towers."""
        (results,) = self._in_turns(Way(self._options.small, ("--tune", "lora")))
        yield "`--tune lora`", _figures(results), _base_figures(results)

    def time_limit(self) -> Iterator[Row]:
        """Each limit, with what was chosen for it."""
        ways = [Way(self._options.small, ("--time_limit", limit)) for limit in self._options.limits]
        for limit, results in zip(self._options.limits, self._in_turns(*ways)):
            choice = ", ".join(f"{name} {value}" for name, value in results[0]["plan"]["choice"].items())
            on_validation = mean_and_each([result["after"]["accuracy"] for result in results])
            yield f"`--time_limit {limit}`", _figures(results), f"validation {on_validation}; {choice}"

    def titles(self) -> Iterator[Row]:
        """`train` with no flags, on captions."""
        yield self._default("No flags, titles", self._options.small, self._options.titles)

    def few_shot(self) -> Iterator[Row]:
        """A few photos a class and no validation split, beside a logistic regression on the same photos' vectors."""
        base = self._accuracy(self._options.aligned)
        for shots in self._options.shots:
            ours = []
            regression = []
            for draw in range(self._options.rounds):
                data = self._drawn(shots, draw)
                ours.append(self._accuracy(self._train_aligned(data)))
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
            after.append(self._zero_shot(self._train_aligned(self._dataset_of(photos)), trained))
        rows = ("New labels, alone", "New labels, beside the trained", "Trained classes, beside the new", "Search, mAP")
        for name, tuned, base in zip(rows, np.mean(after, axis=0), np.mean(before, axis=0)):
            yield name, f"{tuned:.3f}", f"base model {base:.3f}"

    def _default(self, name: str, model: Path, source: Path | None = None) -> Row:
        way = Way(model, source=source)
        if not self._options.other_version:
            (ours,) = self._in_turns(way)
            return name, _figures(ours), _base_figures(ours)
        ours, theirs = self._in_turns(way, replace(way, checkout=self._options.other_version))
        time_ratio = ratios(_seconds(ours), _seconds(theirs))
        return name, _figures(ours), f"{_base_figures(ours)}; other version {_figures(theirs)}: we take {time_ratio}"

    def _in_turns(self, *ways: Way) -> list[Results]:
        results: list[Results] = [[] for _ in ways]
        for seed in range(_FIRST_SEED, _FIRST_SEED + self._options.rounds):
            for way, own_results in zip(ways, results):
                own_results.append(self._train(way, seed))
        return results

    def _train(self, way: Way, seed: int) -> dict[str, Any]:
        """Time `train` with an empty cache."""
        with tempfile.TemporaryDirectory(dir=self._runner.scratch) as folder:
            environment = {"ERNIE_FT_CACHE": str(Path(folder, "cache"))}
            runner = replace(self._runner, checkout=way.checkout or self._runner.checkout)
            data = Path(folder, "data")
            runner.ernie_ft("convert", way.source or self._options.groceries, "-o", data, **environment)
            flags = ["--model", way.model, "--data_root", data, "--output_dir", Path(folder, "model"), "--seed", seed]
            return runner.ernie_ft("train", *flags, *way.flags, "--json", **environment)

    @cached_property
    def _data(self) -> Path:
        data = self._runner.scratch / "all-groceries"
        ft.convert(self._options.groceries, data)
        return data

    @cached_property
    def _aligned_vectors(self) -> dict[str, LabelledVectors]:
        model = ft.load(self._options.aligned)
        return {split: _labelled_vectors(model, self._data, split) for split in ("valid", "test")}

    def _train_aligned(self, data: Path) -> Path:
        output = self._runner.scratch / "output"
        ft.train(model=self._options.aligned, data_root=data, output_dir=output, overwrite_output_dir=True)
        return output

    def _accuracy(self, model: Path) -> float:
        return ft.load(model).evaluate(self._data, "test")["accuracy"]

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
        ft.convert(folder / "photos", folder / "data", valid_fraction=0)
        return folder / "data"

    def _regression_accuracy(self, data: Path) -> float:
        """It has an advantage that ernie-ft has not: the full validation split chooses its penalty."""
        train = _labelled_vectors(ft.load(self._options.aligned), data, "train")
        fits = [LogisticRegression(C=penalty, max_iter=1000).fit(*train) for penalty in _PENALTIES]
        best = max(fits, key=lambda fit: fit.score(*self._aligned_vectors["valid"]))
        return float(best.score(*self._aligned_vectors["test"]))

    def _zero_shot(self, folder: Path, trained: list[str]) -> list[float]:
        """The figures of `new_labels`, in the order of its rows."""
        model = ft.load(folder)
        classes = ft.inspect(self._data)["classes"]
        vectors, labels = _labelled_vectors(model, self._data, "test")
        names = np.array([known["label"] for known in classes])
        cosines = vectors @ model.encode_texts([known["prompts"][0] for known in classes]).T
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


def _labelled_vectors(model: ft.Model, data: Path, split: str) -> LabelledVectors:
    stored = read_split(data, split)
    return model.encode_images(stored.photos), np.array(stored.labels)


def _seconds(results: Results) -> list[float]:
    return [result["seconds"] for result in results]


def _figures(results: Results) -> str:
    scores = _scores([result["test"]["after"] for result in results])
    peak = max(result["peak"] for result in results)
    figures = f"{scores} in {median_and_range(_seconds(results), ' s')} and {peak / 2**30:.1f} GiB"
    if "seconds" in results[0]["plan"]:
        figures += f", planned for {median_and_range([result['plan']['seconds'] for result in results], ' s')}"
    return figures


def _base_figures(results: Results) -> str:
    return f"base model {_scores([results[0]['test']['before']])}"


def _scores(runs: Results) -> str:
    main_metric = "accuracy" if "accuracy" in runs[0] else "mean_recall"
    text = mean_and_each([scores[main_metric] for scores in runs])
    for metric in ("macro_f1", "calibration_error"):
        if metric in runs[0]:
            text += f", {metric} {statistics.mean(scores[metric] for scores in runs):.3f}"
    return text
