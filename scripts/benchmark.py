"""Measures ernie-ft's speed and accuracy beside its peers. docs/performance.md and docs/results.md have the figures.

    python scripts/benchmark.py --base BASE --small SMALL --aligned ALIGNED --groceries IMAGES [--only PART ...]

It needs Linux or macOS, and the extras `dev` and `onnx`. PyTorch is left out unless --torch-python has it.
"""

from __future__ import annotations

import argparse
import importlib
import os
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.runner import Row, Runner, print_table, use_one_core
from benchmarks.speed import ACTIVATIONS

_PARTS_BY_MODULE = {
    "speed": ("train", "encode", "groceries", "predict", "camera", "memory", "help"),
    "accuracy": ("default", "aligned", "deep", "lora", "time_limit", "titles", "few_shot", "new_labels"),
    "int8": ("int8_train", "int8_export"),
}
_PEERS = ("stock_paddle", "pytorch")


def parse_options() -> argparse.Namespace:
    """Read the command line."""
    all_parts = [part for parts in _PARTS_BY_MODULE.values() for part in parts]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--base", type=_absolute, required=True, help="The base stand-in")
    parser.add_argument("--small", type=_absolute, required=True, help="The small stand-in, at 112 pixels")
    parser.add_argument("--aligned", type=_absolute, required=True, help="The aligned stand-in")
    parser.add_argument("--groceries", type=_absolute, required=True, help="The folder with train, val and test")
    parser.add_argument("--titles", type=_absolute, help="For that part: a table of images, captions and splits")
    parser.add_argument("--limits", nargs="+", default=["2m", "5m", "15m"], help="For the time_limit part")
    parser.add_argument("--only", nargs="+", choices=all_parts, default=all_parts)
    parser.add_argument("--rounds", type=int, default=3, help="Turns for each contender, or seeds, or draws")
    parser.add_argument("--cpu-time", action="store_true", help="For a busy Linux machine: one core, and its CPU time")
    parser.add_argument("--torch-python", type=os.path.abspath, default=sys.executable, help="A Python with PyTorch")
    parser.add_argument("--other-version", type=_checkout, help="A checkout to compare steps, encoding and runs with")
    parser.add_argument("--peers", nargs="*", choices=_PEERS, default=list(_PEERS), help="For steps and encoding")
    parser.add_argument("--activations", nargs="+", choices=ACTIVATIONS, default=list(ACTIVATIONS))
    parser.add_argument("--batch", type=int, default=8, help="Images a step")
    parser.add_argument("--counts", nargs="+", type=int, default=[3_600, 36_000], help="Images for the memory rows")
    parser.add_argument("--shots", nargs="+", type=int, default=[5, 16], help="Photos a class for few_shot")
    parser.add_argument("--camera-photos", type=int, default=320, help="Photos for the camera rows")
    parser.add_argument("--camera-size", nargs=2, type=int, default=[4000, 3000], help="Their width and height")
    options = parser.parse_args()
    if "titles" in options.only and not options.titles:
        parser.error("the titles part needs --titles. Name a table, or choose other parts with --only.")
    return options


def measure(options: argparse.Namespace, runner: Runner) -> Iterator[Row]:
    """The rows of the chosen parts."""
    for module, parts in _PARTS_BY_MODULE.items():
        chosen = [part for part in parts if part in options.only]
        if not chosen:
            continue
        # Only now, since on Linux the memory of this process counts in the peaks of those that it starts.
        benchmark = importlib.import_module(f"benchmarks.{module}").Benchmark(options, runner)
        for part in chosen:
            yield from getattr(benchmark, part)()


def _absolute(text: str) -> Path:
    """A path that holds in the scratch folder too."""
    return Path(text).absolute()


def _checkout(text: str) -> Path:
    """A folder without the package would compare the installed version with itself."""
    if not Path(text, "ernie_vil_ft", "__init__.py").is_file():
        raise argparse.ArgumentTypeError(f"{text} has no ernie_vil_ft/. Name the root of a checkout")
    return _absolute(text)


def main() -> None:
    """Measure the chosen parts, and print their table."""
    options = parse_options()
    if options.cpu_time:
        use_one_core()
    with tempfile.TemporaryDirectory() as scratch:
        # For the work in this process, which is not timed.
        os.environ.setdefault("ERNIE_FT_CACHE", str(Path(scratch, "untimed-cache")))
        runner = Runner(Path(scratch), options.rounds, options.cpu_time, options.torch_python)
        if "pytorch" in options.peers and not runner.has_pytorch():
            print(f"PyTorch is left out: {options.torch_python} lacks torch or transformers. See --torch-python.\n")
            options.peers.remove("pytorch")
        print_table(("Work", "ernie-ft", "Compared with"), measure(options, runner))


if __name__ == "__main__":
    main()
