"""Searches the test photos of a table for each class, by its bare name. For docs/results.md.

    python scripts/measure_class_search.py TABLE LABEL_COLUMN --model TUNED

A class counts if it has ten test photos. Its label must be its name.
"""

from __future__ import annotations

import argparse
import tempfile
from collections import Counter
from pathlib import Path

import ernie_vil_ft as ft
from benchmarks.one_folder import add_table_arguments, as_class_folders, read_photos

_TOP = 10


def main() -> None:
    """Print the precision at 10 of the names, and of the prompts."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add_table_arguments(parser)
    options = parser.parse_args()
    photos = [photo for photo in read_photos(options) if photo.split == "test"]
    labels = [label for label, count in Counter(photo.label for photo in photos).items() if count >= _TOP]
    if not labels:
        parser.error(f"no class has {_TOP} test photos.")
    with tempfile.TemporaryDirectory() as scratch:
        ft.load(options.model).embed(as_class_folders(photos, Path(scratch, "photos")), Path(scratch, "index"))
        index = ft.open_index(Path(scratch, "index"))
        for kind, template in (("names", "{}"), ("prompts", "一张{}的照片")):
            right = 0
            for label in labels:
                matches = index.search(template.format(label), top=_TOP)["results"]
                right += sum(Path(match["path"]).parent.name == label for match in matches)
            print(f"By {kind}: {right} of {_TOP * len(labels)}, a precision of {right / _TOP / len(labels):.3f}")


if __name__ == "__main__":
    main()
