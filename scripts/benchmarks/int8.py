"""What int8 gains and costs on the base stand-in."""

from __future__ import annotations

import argparse
import os
import shutil
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import ernie_vil_ft
from benchmarks.runner import Contender, Row, Runner, median_and_range, ratios

_PRECISIONS = ("int8", "float32")
_REPEATS = 3


class Benchmark:
    """A row has the work, its figures in int8, and those in float32. Accuracy is on the test split."""

    def __init__(self, options: argparse.Namespace, runner: Runner) -> None:
        self._options = options
        self._runner = runner
        self._folder = runner.scratch / "int8"
        # An int8 run does not evaluate a test split. With none in the data, both precisions do the same work.
        for split in ("train", "val"):
            shutil.copytree(options.groceries / split, self._folder / "photos" / split)
        self._data = self._folder / "data"
        self._data_with_test = self._folder / "data-with-test"
        ernie_vil_ft.convert(options.groceries, self._data_with_test)

    def int8_train(self) -> Iterator[Row]:
        """A first `convert` and `train`."""
        seconds = self._runner.in_turns({precision: partial(self._train, precision) for precision in _PRECISIONS})
        # A float32 run would spend this long on a test split. Its vectors then serve the accuracy of both models.
        flags = ["--model", self._folder / "float32", "--data", self._data_with_test, "--split", "test"]
        on_test = self._runner.ernie_ft("eval", *flags, ERNIE_FT_CACHE=os.environ["ERNIE_FT_CACHE"])["seconds"]
        figures = {}
        for precision in _PRECISIONS:
            accuracy = self._accuracy(self._folder / precision)
            figures[precision] = f"{accuracy:.4f} in {median_and_range(seconds[precision], ' s')}"
        others = f"float32 {figures['float32']}: {ratios(seconds['float32'], seconds['int8'])}"
        yield "`convert` and `train --precision int8`", figures["int8"], others
        with_test = [float32 + on_test for float32 in seconds["float32"]]
        others = f"float32 {median_and_range(with_test, ' s')}: {ratios(with_test, seconds['int8'])}"
        yield "The same, if only float32 evaluates the test split", "", others

    def int8_export(self) -> Iterator[Row]:
        """Encoding from an export of a tuned model."""
        runner = self._runner
        model = self._folder / "int8"
        if not model.exists():
            self._train("int8")
        exports = {precision: self._folder / f"export-{precision}" for precision in _PRECISIONS}
        export = ["export", "--model", model, "--format", "onnx", "--towers", "image", "--json"]
        check = runner.ernie_ft(*export, "-o", exports["int8"], "--precision", "int8", "--data", self._data)
        runner.ernie_ft(*export, "-o", exports["float32"])

        contenders: dict[str, Contender] = {
            f"{precision} export": partial(runner.rate, "ours", "encode", model=folder, data=self._data, steps=_REPEATS)
            for precision, folder in exports.items()
        }
        if "pytorch" in self._options.peers:
            contenders["PyTorch"] = partial(runner.rate, "pytorch", "encode", model=model, batch=8, steps=_REPEATS)
        yield runner.compare("Encoding from an int8 export", contenders)
        yield "Its accuracy", f"{self._accuracy(exports['int8']):.4f}", f"its source {self._accuracy(model):.4f}"
        findings = [f"{key} {check[key]}" for key in ("agreement", "cosine", "spared_layers")]
        yield "Its check", "; ".join(findings), ""

    def _train(self, precision: str) -> float:
        """The seconds from photos to a model, with no cache."""
        shutil.rmtree(self._data, ignore_errors=True)
        conversion = self._runner.ernie_ft("convert", self._folder / "photos", "-o", self._data)
        flags = ["--model", self._options.base, "--data_root", self._data, "--output_dir", self._folder / precision]
        training = self._runner.ernie_ft("train", *flags, "--precision", precision, "--overwrite_output_dir")
        return conversion["seconds"] + training["seconds"]

    def _accuracy(self, model: Path) -> float:
        return ernie_vil_ft.load(model).evaluate(self._data_with_test, "test")["accuracy"]
