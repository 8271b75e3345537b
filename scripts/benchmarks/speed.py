"""Speed and memory, beside upstream's recipe on stock Paddle and beside PyTorch."""

from __future__ import annotations

import argparse
import json
import os
import shutil
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from benchmarks.runner import Contender, Row, Runner, median_and_range
from contenders.job import photos_in

ACTIVATIONS = {"gelu": "GELU", "quick_gelu": "quick-GELU"}
_UPSTREAM_EPOCHS = 5
_TARGET = 0.85
_OURS = "ernie-ft"


class Benchmark:
    """A row has the work, our figure, and the others' with our ratio to each."""

    def __init__(self, options: argparse.Namespace, runner: Runner) -> None:
        self._options = options
        self._runner = runner
        self._photos = str(options.groceries / "train")

    def train(self) -> Iterator[Row]:
        """A training step of both towers."""
        batch = self._options.batch
        for name, model in self._base_models():
            shared = {"model": model, "batch": batch}
            contenders = self._versions("train", **shared, steps=4)
            if "stock_paddle" in self._options.peers:
                contenders["stock Paddle"] = self._rate("stock_paddle", "train", **shared, photos=self._photos, steps=1)
            if "pytorch" in self._options.peers:
                data = self._few_photos(self._runner)
                tokens = self._runner.job("ours", "count_tokens", model=model, data=data)["tokens"]
                contenders["PyTorch"] = self._rate("pytorch", "train", **shared, steps=4, tokens=tokens)
            yield self._runner.compare(f"Training step, batch {batch}, {name}", contenders)

    def encode(self) -> Iterator[Row]:
        """Encoding images."""
        for name, model in self._base_models():
            shared = {"model": model, "batch": 8}
            contenders = self._versions("encode", model=model, steps=2)
            if "stock_paddle" in self._options.peers:
                contenders["stock Paddle"] = self._rate(
                    "stock_paddle", "encode", **shared, photos=self._photos, steps=1
                )
            if "pytorch" in self._options.peers:
                contenders["PyTorch"] = self._rate("pytorch", "encode", **shared, steps=2)
            yield self._runner.compare(f"Encoding, {name}", contenders)
        yield self._ceiling()

    def groceries(self) -> Iterator[Row]:
        """From a folder of photos to a test score."""
        runner = self._runner
        model = self._options.small
        cache = {"ERNIE_FT_CACHE": str(runner.scratch / "cache")}
        conversion = runner.ernie_ft("convert", self._options.groceries, **cache)
        training = runner.ernie_ft("train", "--model", model, **cache)
        evaluation = runner.ernie_ft("eval", "--split", "test", "--json", **cache)
        seconds = conversion["seconds"] + training["seconds"] + evaluation["seconds"]
        stock = runner.job("stock_paddle", "train", model=model, photos=self._photos, batch=32, steps=2)
        theirs = _UPSTREAM_EPOCHS * len(photos_in(self._photos)) / stock["rate"]
        figure = f"{seconds:.0f} s for {evaluation['accuracy']:.3f}"
        if evaluation["accuracy"] < _TARGET:
            figure += ", which falls SHORT"
        yield f"Time to {_TARGET}", figure, f"five epochs, extrapolated, {theirs:,.0f} s ({theirs / seconds:.0f}×)"
        again = runner.ernie_ft("train", "--model", model, "--output_dir", "again", "--seed", 1, **cache)
        yield "`train` again, from the cache", f"{again['seconds']:.0f} s", f"the first run {training['seconds']:.0f} s"

    def predict(self) -> Iterator[Row]:
        """The whole command, for one photo and a model that the same version has trained."""
        runners = {_OURS: self._runner}
        if self._options.other_version:
            runners["other version"] = replace(self._runner, checkout=self._options.other_version)
        photo = photos_in(self._photos)[0]
        peaks = {}

        def seconds(name: str, model: Path) -> float:
            result = runners[name].ernie_ft("predict", photo, "--model", model)
            peaks[name] = result["peak"] / 2**30
            return result["seconds"]

        contenders: dict[str, Contender] = {}
        for name, runner in runners.items():
            model = Path(tempfile.mkdtemp(dir=runner.scratch), "model")
            flags = ["--data_root", self._few_photos(runner), "--output_dir", model, "--max_steps", 1]
            runner.ernie_ft("train", "--model", self._options.base, *flags, "--align", "false")
            contenders[name] = partial(seconds, name, model)
        work, ours, others = self._runner.compare("`predict` of one photo", contenders, " s")
        yield work, ours, others
        yield "Its peak memory", f"{peaks.pop(_OURS):.2f} GiB", ", ".join(f"{peak:.2f} GiB" for peak in peaks.values())

    def camera(self) -> Iterator[Row]:
        """Converting and loading large photos."""
        runner = self._runner
        count = self._options.camera_photos
        size = self._options.camera_size
        made = runner.job("pillow", "make_camera_photos", photos=self._photos, folder="camera", count=count, size=size)

        def ours() -> float:
            shutil.rmtree(runner.scratch / "shrunk", ignore_errors=True)
            return count / runner.ernie_ft("convert", "camera", "-o", "shrunk")["seconds"]

        def plain() -> float:
            return count / runner.job("pillow", "convert", photos="camera")["seconds"]

        work = f"Convert, {size[0] * size[1] / 1e6:.2g}-megapixel JPEGs of {made['bytes'] / 1e6:.1f} MB"
        yield self._runner.compare(work, {_OURS: ours, "Pillow": plain})
        loaders = {
            _OURS: self._rate("ours", "load", model=self._options.base, data="shrunk"),
            "upstream's": self._rate("stock_paddle", "load", photos="camera", count=32),
        }
        yield self._runner.compare("Loader, the same photos", loaders, " images a CPU-second")

    def memory(self) -> Iterator[Row]:
        """Peak memory as the data grows."""
        runner = self._runner
        converting = []
        opening = []
        for count in self._options.counts:
            runner.job("pillow", "make_many_photos", folder="many", count=count)
            peak = runner.ernie_ft("convert", "many", "-o", "shards")["peak"]
            converting.append(f"{peak / 2**20:.0f} MiB at {count:,}")
            peak = runner.job("ours", "open_data", data="shards")["peak"]
            opening.append(f"{peak / 2**20:.0f} MiB at {count:,}")
            for folder in ("many", "shards"):
                shutil.rmtree(runner.scratch / folder)
        yield "Peak memory of convert", ", ".join(converting), ""
        yield "Peak memory of opening a dataset", ", ".join(opening), ""

    def help(self) -> Iterator[Row]:
        """The time to start."""
        seconds = [self._runner.ernie_ft("--help")["seconds"] for _ in range(9)]
        yield "`--help`", median_and_range(seconds, " s"), ""

    def _rate(self, contender: str, job: str, **arguments: object) -> Contender:
        return partial(self._runner.rate, contender, job, **arguments)

    def _versions(self, job: str, **arguments: object) -> dict[str, Contender]:
        """ernie-ft and any other version of it, each on the dataset that it converted."""
        runners = {_OURS: self._runner}
        if self._options.other_version:
            runners["other version"] = replace(self._runner, checkout=self._options.other_version)
        return {
            name: partial(runner.rate, "ours", job, data=self._few_photos(runner), **arguments)
            for name, runner in runners.items()
        }

    def _ceiling(self) -> Row:
        """How fast encoding would be if it were all matrix products, at the best rate that they reach."""
        model = self._options.base
        best = self._runner.rate("ours", "products", model=model)
        if "pytorch" in self._options.peers:
            best = max(best, self._runner.rate("pytorch", "products"))
        operations = self._runner.job("ours", "count_operations", model=model)["operations"]
        return "Best matrix-product rate", f"{best / 1e9:.0f} GFLOP/s, or {best / operations:.3g} images/s at most", ""

    def _few_photos(self, runner: Runner) -> Path:
        """A dataset with enough for the timed steps, spread over the classes."""
        source = runner.scratch / "few-photos"
        if not source.exists():
            count = 5 * self._options.batch
            photos = photos_in(self._photos)
            for photo in photos[:: len(photos) // count][:count]:
                folder = source / photo.parent.name
                folder.mkdir(parents=True, exist_ok=True)
                shutil.copy(photo, folder)
        data = Path(tempfile.mkdtemp(dir=runner.scratch))
        runner.ernie_ft("convert", source, "-o", data, "--valid-fraction", 0)
        return data

    def _base_models(self) -> Iterator[tuple[str, Path]]:
        """The stand-in has plain GELU, and the released model quick-GELU."""
        for activation in self._options.activations:
            folder = self._runner.scratch / activation
            if not folder.exists():
                shutil.copytree(self._options.base, folder, copy_function=os.symlink)
                config = json.loads((folder / "config.json").read_text(encoding="utf-8"))
                config["vision_config"]["hidden_act"] = activation
                (folder / "config.json").unlink()
                (folder / "config.json").write_text(json.dumps(config), encoding="utf-8")
            yield ACTIVATIONS[activation], folder
