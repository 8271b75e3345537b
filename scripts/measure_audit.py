"""Measures how well `audit` finds planted errors, and its cost. See docs/results.md and docs/performance.md.

    python scripts/measure_audit.py errors --model MODEL --data DATASET [--cleanlab-python PYTHON]
    python scripts/measure_audit.py cost --model MODEL [--photos 100000]

`cost` needs Linux or macOS.
"""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

import ernie_vil_ft
from benchmarks.stored import read_split
from ernie_vil_ft.auditing.sampling import Indices, chunks
from ernie_vil_ft.auditing.suspects import find_suspects
from ernie_vil_ft.core.errors import Diagnostics
from ernie_vil_ft.core.observer import Observer
from ernie_vil_ft.core.vectors import Vectors, l2_normalize
from ernie_vil_ft.data.dataset import find_dataset
from ernie_vil_ft.encoders.cache import VectorCache, picture_key
from ernie_vil_ft.inference.model import load_model

Flags = NDArray[np.bool_]
_ERROR_RATE = 0.05
_SEEDS = (0, 1, 2)
_GENERATED_CLASSES = 100


def with_errors(vectors: Vectors, labels: Indices, among: int, is_look_alike: bool, seed: int) -> Indices:
    """Change 5% of the first `among` labels: to the class with the nearest mean, or else to any other."""
    random = np.random.default_rng(seed)
    class_count = labels.max() + 1
    rows = random.choice(among, round(_ERROR_RATE * among), replace=False)
    changed = labels.copy()
    if is_look_alike:
        means = l2_normalize(np.stack([vectors[labels == label].mean(axis=0) for label in range(class_count)]))
        similarity = means @ means.T
        np.fill_diagonal(similarity, -1)
        changed[rows] = similarity.argmax(axis=1)[labels[rows]]
    else:
        changed[rows] = (labels[rows] + random.integers(1, class_count, len(rows))) % class_count
    return changed


def f1_of(flags: Flags, is_planted: Flags) -> float:
    """The F1 of flags, taking every label that was not planted to be right."""
    return float(2 * (flags & is_planted).sum() / (flags.sum() + is_planted.sum()))


def cleanlab_flags(python: str, vectors: Vectors, labels: Indices) -> Flags:
    """A row of flags for each way of running cleanlab."""
    with tempfile.TemporaryDirectory() as scratch:
        given = Path(scratch, "given.npz")
        flags = Path(scratch, "flags.npy")
        np.savez(given, vectors=vectors, labels=labels)
        subprocess.run([python, Path(__file__).parent / "contenders" / "cleanlab_flags.py", given, flags], check=True)
        return np.load(flags)


def one_trial(
    vectors: Vectors, truth: Indices, labels: Indices, splits: list[str], cleanlab_python: str | None
) -> list[float]:
    """The planted share of the top ranks, the share of right suggestions, our F1, and cleanlab's best F1."""
    is_planted = labels != truth
    suspects = find_suspects(vectors, list(map(str, labels)), splits)
    top_rows = [suspect.row for suspect in suspects[: is_planted.sum()]]
    is_suggested = [suspect.suggested == str(truth[suspect.row]) for suspect in suspects if is_planted[suspect.row]]
    flags = np.zeros(len(labels), dtype=bool)
    flags[[suspect.row for suspect in suspects if suspect.kind == "wrong label"]] = True
    figures = [is_planted[top_rows].sum() / is_planted.sum(), float(np.mean(is_suggested)), f1_of(flags, is_planted)]
    if cleanlab_python:
        figures.append(max(f1_of(row, is_planted) for row in cleanlab_flags(cleanlab_python, vectors, labels)))
    return figures


def measure_errors(options: argparse.Namespace) -> None:
    """Print the mean and the range of each figure, auditing all splits and then the training split alone."""
    photos = []
    names = []
    splits = []
    for split in ("train", "valid", "test"):
        stored = read_split(options.data, split)
        photos += stored.photos
        names += stored.labels
        splits += [split] * len(stored.photos)
    training = splits.count("train")
    vectors = ernie_vil_ft.load(options.model).encode_images(photos)
    _, truth = np.unique(names, return_inverse=True)

    kinds = [suspect.kind for suspect in find_suspects(vectors, list(map(str, truth)), splits)]
    print(f"With nothing planted: {kinds.count('wrong label')} wrong labels, {kinds.count('outlier')} outliers\n")
    headings = ["Photos", "Errors", "Planted among the top", "Right suggestion", "F1"]
    if options.cleanlab_python:
        headings.append("cleanlab's F1")
    else:
        print("cleanlab is left out: see --cleanlab-python.\n")
    print(f"| {' | '.join(headings)} |\n{'|---' * len(headings)}|")
    for count in dict.fromkeys([len(photos), training]):
        for name, is_look_alike in (("random", False), ("look-alike", True)):
            trials = []
            for seed in _SEEDS:
                labels = with_errors(vectors[:count], truth[:count], training, is_look_alike, seed)
                trials.append(
                    one_trial(vectors[:count], truth[:count], labels, splits[:count], options.cleanlab_python)
                )
            cells = [f"{np.mean(values):.3f} ({min(values):.3f}-{max(values):.3f})" for values in zip(*trials)]
            print(f"| {count:,} | {name} | {' | '.join(cells)} |", flush=True)


def prepare_large_dataset(model: str, photos: int, folder: Path) -> None:
    """Convert generated pictures, and cache a generated vector for each. Every 20th has the vector of another class."""
    random = np.random.default_rng(0)
    for number in range(photos):
        path = folder / "images" / f"class{number % _GENERATED_CLASSES}" / f"{number}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(random.integers(0, 256, (16, 16, 3), dtype=np.uint8)).save(path)
    ernie_vil_ft.convert(folder / "images", folder / "data", duplicates="exact")

    encoder = load_model(model, Observer()).encoder(Diagnostics())
    dataset = find_dataset(folder / "data", "--data")
    centers = random.normal(size=(_GENERATED_CLASSES, encoder.embed_dim))
    spread = np.sqrt(encoder.embed_dim / 192)  # Narrow vectors tell classes apart only with less noise.
    with VectorCache.of(encoder, print) as cache:
        for name in dataset.split_names:
            samples = dataset.open(name).samples
            for rows in chunks(len(samples)):
                classes = np.array([int(str(sample.label).removeprefix("class")) for sample in samples[rows]])
                classes[::20] = (classes[::20] + 1) % _GENERATED_CLASSES
                vectors = centers[classes] + spread * random.normal(size=(len(classes), encoder.embed_dim))
                keys = [picture_key(sample.stored_frames()) for sample in samples[rows]]
                cache.put(keys, l2_normalize(vectors.astype(np.float32)))


def measure_cost(options: argparse.Namespace) -> None:
    """Print the time and the peak memory of the whole command, with its vectors cached."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        os.environ["ERNIE_FT_CACHE"] = str(folder / "cache")
        # In a process of its own, since a child's peak memory starts at its parent's.
        with ProcessPoolExecutor(1) as pool:
            pool.submit(prepare_large_dataset, options.model, options.photos, folder).result()
        words = ["audit", "--model", options.model, "--data", str(folder / "data"), "-o", str(folder / "audit")]
        started = time.perf_counter()
        process = subprocess.Popen([sys.executable, "-m", "ernie_vil_ft", *words])
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
        if status:
            sys.exit("The audit failed.")
        peak_bytes = usage.ru_maxrss
        if sys.platform != "darwin":
            peak_bytes *= 1024
        page_bytes = (folder / "audit" / "audit.html").stat().st_size
    print(f"{options.photos:,} photos: {seconds:.0f} s, {usage.ru_utime + usage.ru_stime:.0f} s of CPU time,", end=" ")
    print(f"{peak_bytes / 2**30:.2f} GiB at the peak, a page of {page_bytes / 1e6:.1f} MB")


def main() -> None:
    """Run the measurement that the command line names."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", choices=["errors", "cost"])
    parser.add_argument("--model", required=True)
    parser.add_argument("--data", type=Path, default=Path("data/arrow"), help="A converted dataset with classes.")
    parser.add_argument("--cleanlab-python", help="The Python of an environment that has cleanlab.")
    parser.add_argument("--photos", type=int, default=100_000)
    options = parser.parse_args()
    if options.what == "errors":
        measure_errors(options)
    else:
        measure_cost(options)


if __name__ == "__main__":
    main()
