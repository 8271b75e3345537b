"""A labelled table as the class folders that most users have, and cached predictions on its test photos."""

from __future__ import annotations

import argparse
import csv
import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import ernie_vil_ft as ft
from ernie_vil_ft.core.errors import Diagnostics
from ernie_vil_ft.core.observer import Silence
from ernie_vil_ft.core.vectors import Vectors
from ernie_vil_ft.data.dataset import find_dataset
from ernie_vil_ft.inference.encoding import embed_samples
from ernie_vil_ft.inference.model import load_model
from ernie_vil_ft.inference.predicting import acceptance_threshold


class Photo(NamedTuple):
    """A row of the table."""

    path: Path
    label: str
    split: str


def add_table_arguments(parser: argparse.ArgumentParser) -> None:
    """The flags that `read_photos` takes."""
    parser.add_argument("table", type=Path, help="A CSV file whose first column is each photo's path")
    parser.add_argument("label_column")
    parser.add_argument("--image-dir", type=Path, help="Where the paths start: beside the table if left out")
    parser.add_argument("--model", required=True)


def read_photos(options: argparse.Namespace) -> list[Photo]:
    """The table's photos. A split is in the column `split`, or else is the first folder of the path."""
    photos = []
    with options.table.open(encoding="utf-8", newline="") as file:
        for row in csv.DictReader(file):
            path = Path(next(iter(row.values())))
            folder = options.image_dir or options.table.parent
            photos.append(Photo(folder / path, row[options.label_column], row.get("split", path.parts[0])))
    return photos


def as_class_folders(photos: Iterable[Photo], folder: Path) -> Path:
    """Copy the photos into a folder for each class."""
    for photo in photos:
        (folder / photo.label).mkdir(parents=True, exist_ok=True)
        shutil.copy(photo.path, folder / photo.label)
    return folder


class TestPhotos:
    """Test photos as `convert` stores them, so that models with one image tower encode them once."""

    def __init__(self, photos: Iterable[Photo], folder: Path) -> None:
        ft.convert(as_class_folders(photos, folder / "photos"), folder / "data", valid_fraction=0)
        self._samples = find_dataset(folder / "data", "--data").open("train").samples
        self.labels = [str(sample.label) for sample in self._samples]

    def vectors(self, model: Path | str) -> Vectors:
        """Their vectors from that model."""
        return embed_samples(load_model(str(model), Silence()).encoder(Diagnostics()), self._samples, "", Silence())

    def answers(self, model: Path, min_precision: float = 0.95) -> list[dict[str, Any]]:
        """What `predict` gives for each."""
        loaded = load_model(str(model), Silence())
        classes = loaded.description.classes
        threshold = acceptance_threshold(loaded, classes, min_precision, Diagnostics())
        vectors = embed_samples(loaded.encoder(Diagnostics()), self._samples, "", Silence())
        return loaded.classifier(classes, threshold, Diagnostics()).predict(vectors, top=1)
