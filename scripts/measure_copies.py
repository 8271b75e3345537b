"""Measures how many photos are flagged as copies, how many edited ones are found, and the cost. See docs/results.md.

    python scripts/measure_copies.py PHOTOS [--edited 300] [--sheet flagged.png] [--rows 100000]

PHOTOS is a folder, or a text file with one path a line. The sheet shows the flagged pairs, the least alike first.
"""

from __future__ import annotations

import argparse
import io
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageEnhance

from ernie_vil_ft.media.copies import Signatures, copy_groups, has_copy_among, signature_of
from ernie_vil_ft.media.decode import decode

_STORED_SIDE = 256
_TILE = 128
_PAIRS_A_ROW = 6
_PAIRS_A_SHEET = 48


def resaved(picture: Image.Image, quality: int = 75) -> Image.Image:
    buffer = io.BytesIO()
    picture.save(buffer, "JPEG", quality=quality)
    return decode(buffer.getvalue()).picture


def halved(picture: Image.Image) -> Image.Image:
    return picture.resize((picture.width // 2, picture.height // 2))


def brightened(picture: Image.Image, factor: float) -> Image.Image:
    return resaved(ImageEnhance.Brightness(picture).enhance(factor))


def cropped(picture: Image.Image, share: float) -> Image.Image:
    left, top = round(share * picture.width), round(share * picture.height)
    return resaved(picture.crop((left, top, picture.width - left, picture.height - top)))


def edits() -> dict[str, Callable[[Image.Image], Image.Image]]:
    random = np.random.default_rng(0)
    return {
        "JPEG quality 95": lambda picture: resaved(picture, 95),
        "JPEG quality 30": lambda picture: resaved(picture, 30),
        "halved": lambda picture: resaved(halved(picture)),
        "halved, quality 30": lambda picture: resaved(halved(picture), 30),
        "mirrored or turned": lambda picture: resaved(picture.transpose(Image.Transpose(random.integers(7)))),
        "15% darker": lambda picture: brightened(picture, 0.85),
        "10% brighter": lambda picture: brightened(picture, 1.1),
        "20% brighter": lambda picture: brightened(picture, 1.2),
        "1% cropped from each side": lambda picture: cropped(picture, 0.01),
        "2% cropped from each side": lambda picture: cropped(picture, 0.02),
    }


def photo_paths(source: Path) -> list[Path]:
    if source.is_dir():
        return sorted(path for path in source.rglob("*") if path.suffix.lower() in (".jpg", ".jpeg", ".png"))
    return [Path(line) for line in source.read_text(encoding="utf-8").splitlines()]


def read(path: Path) -> Image.Image:
    return decode(path.read_bytes(), _STORED_SIDE).picture


def signature_row(picture: Image.Image) -> Signatures:
    return np.frombuffer(signature_of([picture]), np.uint8)


def representatives_of(signatures: Signatures) -> list[int]:
    names = [f"{row:09d}" for row in range(len(signatures))]
    return [int(name) for name in copy_groups(names, [row.tobytes() for row in signatures])]


def draw_sheet(pairs: Sequence[tuple[Path, Path]], target: Path) -> None:
    sheet = Image.new("RGB", (2 * _TILE * _PAIRS_A_ROW, _TILE * _PAIRS_A_SHEET // _PAIRS_A_ROW))
    for number, pair in enumerate(pairs[:_PAIRS_A_SHEET]):
        row, column = divmod(number, _PAIRS_A_ROW)
        for side, path in enumerate(pair):
            sheet.paste(read(path).resize((_TILE - 2, _TILE - 2)), ((2 * column + side) * _TILE, row * _TILE))
    sheet.save(target)


def measure_cost(signatures: Signatures, count: int) -> None:
    """Blends of three photos stand in for a large set. They are more alike than real photos, so harder to search."""
    random = np.random.default_rng(0)
    blends = np.zeros((count, signatures.shape[1]), np.uint8)
    for _ in range(3):
        blends += signatures[random.integers(len(signatures), size=count)] // 3
    sets = {"blends": blends, "near-identical": blends[[0] * count], "white": np.full_like(blends, 253)}
    for name, rows in sets.items():
        known = rows + random.integers(2, size=rows.shape, dtype=np.uint8) * (rows < 255)
        start = time.process_time()
        group_count = len(set(representatives_of(known)))
        grouped = time.process_time()
        found = has_copy_among(rows, known).mean()
        print(
            f"{count:,} {name}: {group_count:,} groups in {grouped - start:.1f} s of CPU time, "
            f"{found:.3f} found again in {time.process_time() - grouped:.1f} s"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("photos", type=Path)
    parser.add_argument("--edited", type=int, default=300, help="how many photos get each edit")
    parser.add_argument("--sheet", type=Path, help="where to draw the flagged pairs")
    parser.add_argument("--rows", type=int, help="also measure the cost for this many signatures")
    options = parser.parse_args()

    paths = photo_paths(options.photos)
    signatures = np.array([signature_row(read(path)) for path in paths])
    flagged = [(row, first) for row, first in enumerate(representatives_of(signatures)) if row != first]
    print(f"Flagged: {len(flagged)} of {len(paths)}")
    if options.sheet:
        flagged.sort(key=lambda pair: -np.abs(signatures[pair[0]].astype(int) - signatures[pair[1]]).sum())
        draw_sheet([(paths[row], paths[first]) for row, first in flagged], options.sheet)

    chosen = np.random.default_rng(0).permutation(len(paths))[: options.edited]
    originals = [read(paths[row]) for row in chosen]
    for name, edit in edits().items():
        edited = np.array([signature_row(edit(original)) for original in originals])
        representatives = np.array(representatives_of(np.concatenate([signatures, edited])))
        found = (representatives[len(paths) :] == representatives[chosen]).mean()
        print(f"| {name} | {found:.3f} |")
    if options.rows:
        measure_cost(signatures, options.rows)


if __name__ == "__main__":
    main()
