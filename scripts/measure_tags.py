"""Measures a model of tags on the test split of a table. For docs/results.md.

    python scripts/measure_tags.py TABLE --model MODEL [--config cpu-deep] [--unrelated PHOTOS]

The table is converted and trained on with no other flag. The scores leave out test photos that copy a training photo.
"""

from __future__ import annotations

import argparse
import tempfile
from pathlib import Path

import numpy as np

import ernie_vil_ft as ft


def main() -> None:
    """Measure each seed."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("table", type=Path, help="A table of images, tags and splits")
    parser.add_argument("--model", required=True)
    parser.add_argument("--config", help="A recipe, such as cpu-deep")
    parser.add_argument("--unrelated", type=Path, help="A folder of photos of something else")
    parser.add_argument("--seeds", type=int, nargs="+", default=[42])
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        data = Path(scratch, "data")
        if "test" not in ft.convert(options.table, data, task="tags")["splits"]:
            parser.error(f"{options.table} has no test split.")
        for seed in options.seeds:
            model = Path(scratch, f"model-{seed}")
            result = ft.train(model=options.model, config=options.config, data_root=data, output_dir=model, seed=seed)
            assert result["test"]
            scores = result["test"]["after"]
            print(
                f"Seed {seed}: mAP {scores['mean_average_precision']:.3f}, micro-F1 {scores['micro_f1']:.3f}, "
                f"macro-F1 {scores['macro_f1']:.3f}, calibration error {scores['calibration_error']:.3f}, "
                f"on {scores['samples']} test photos"
            )
            if options.unrelated:
                flags = [bool(answer["unknown"]) for answer in ft.load(model).predict(options.unrelated)["predictions"]]
                print(f"  unknown: {np.mean(flags):.1%} of {len(flags)} unrelated photos")


if __name__ == "__main__":
    main()
