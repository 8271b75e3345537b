"""Draws sample_data/: four classes of small pictures. Run it from anywhere; the result is always the same."""

from __future__ import annotations

import argparse
import math
import random
from pathlib import Path

from PIL import Image, ImageDraw

FOLDER = Path(__file__).resolve().parents[1] / "sample_data"
PICTURES_A_CLASS, SIDE, OVERSAMPLING = 40, 64, 4
Point = tuple[float, float]
Colour = tuple[int, int, int]
# Outlines within the square from -1 to 1, with y pointing down.
Drawing = list[tuple[Colour, list[Point]]]


def oval(x: float, y: float, width: float, height: float) -> list[Point]:
    return [(x + width * math.cos(k * math.pi / 12), y + height * math.sin(k * math.pi / 12)) for k in range(24)]


def box(left: float, top: float, right: float, bottom: float) -> list[Point]:
    return [(left, top), (right, top), (right, bottom), (left, bottom)]


RAYS = [(x, y) if k % 2 else (0.6 * x, 0.6 * y) for k, (x, y) in enumerate(oval(0, 0, 1, 1))]
DRAWINGS: dict[str, Drawing] = {
    "太阳": [((245, 160, 30), RAYS), ((250, 215, 50), oval(0, 0, 0.55, 0.55))],
    "松树": [
        ((115, 75, 40), box(-0.15, 0.5, 0.15, 1)),
        ((35, 125, 60), [(0, -0.5), (0.85, 0.6), (-0.85, 0.6)]),
        ((45, 150, 70), [(0, -1), (0.6, 0), (-0.6, 0)]),
    ],
    "房子": [
        ((225, 200, 170), box(-0.7, -0.1, 0.7, 0.9)),
        ((195, 50, 45), [(0, -0.95), (1, 0), (-1, 0)]),
        ((105, 65, 45), box(-0.2, 0.3, 0.2, 0.9)),
    ],
    "小鱼": [
        ((40, 85, 175), [(0.4, 0), (1, -0.5), (1, 0.5)]),
        ((55, 120, 215), oval(-0.2, 0, 0.8, 0.5)),
        ((250, 250, 250), oval(-0.6, -0.1, 0.1, 0.1)),
    ],
}


def draw(drawing: Drawing, chance: random.Random) -> Image.Image:
    side = SIDE * OVERSAMPLING
    picture = Image.new("RGB", (side, side), tuple(chance.randint(205, 250) for _ in range(3)))
    for _ in range(6):  # Clouds, so that no two pictures are near duplicates.
        cloud = oval(chance.uniform(0, side), chance.uniform(0, side), side / 6, side / 10)
        ImageDraw.Draw(picture).polygon(cloud, fill=(chance.randint(150, 255),) * 3)
    size, turn = side * chance.uniform(0.28, 0.42), chance.uniform(-0.6, 0.6)
    centre_x, centre_y = (chance.uniform(size, side - size) for _ in range(2))
    cos, sin = size * math.cos(turn), size * math.sin(turn)
    for colour, outline in drawing:
        shade = tuple(min(255, channel + chance.randint(-25, 25)) for channel in colour)
        points = [(centre_x + x * cos - y * sin, centre_y + x * sin + y * cos) for x, y in outline]
        ImageDraw.Draw(picture).polygon(points, fill=shade)
    return picture.reduce(OVERSAMPLING)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default=FOLDER)
    folder = parser.parse_args().folder
    chance = random.Random(0)
    for name, drawing in DRAWINGS.items():
        (folder / name).mkdir(parents=True, exist_ok=True)
        for number in range(1, PICTURES_A_CLASS + 1):
            draw(drawing, chance).save(folder / name / f"{number:02d}.png", optimize=True)


if __name__ == "__main__":
    main()
