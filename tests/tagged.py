"""Pictures whose tags are the colours of their patches."""

import csv

import numpy as np
from PIL import Image

PATCHES = {"红": (0, (230, 20, 20)), "绿": (1, (20, 200, 20)), "蓝": (2, (20, 20, 230))}


def draw_tagged(path, tags, seed):
    random = np.random.default_rng(seed)
    pixels = random.integers(90, 160, (8, 8, 3), dtype=np.uint8).repeat(8, axis=0).repeat(8, axis=1)
    for tag in tags:
        place, colour = PATCHES[tag]
        left = random.integers(24)
        pixels[20 * place + 2 : 20 * place + 20, left : left + 40] = colour
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path)
    return path


def tags_of(number):
    """Every mix in turn, the empty one too."""
    return [tag for bit, tag in enumerate(PATCHES) if number >> bit & 1]


def make_tagged(folder, count, start=0, tests=0):
    """A table of `count` pictures, of which the last `tests` are its test split."""
    rows = [["image", "labels", "split"]]
    for index, number in enumerate(range(start, start + count)):
        draw_tagged(folder / f"{number}.png", tags_of(number), number)
        rows.append([f"{number}.png", ";".join(tags_of(number)), "test" if index >= count - tests else "train"])
    with (folder / "tags.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(rows if tests else [row[:2] for row in rows])
    return folder / "tags.csv"
