"""Measures how often `no_match` is true. docs/results.md has the figures.

python scripts/measure_no_match.py --model MODEL --catalog catalog.csv --unrelated-photos FOLDER [--split test]

The catalog is of clothes and shoes, with the columns image, title, category and split. Only its training rows are
indexed. The titles and photos of another split are the real queries, beside the lists below, which a model wrote.
"""

from __future__ import annotations

import argparse
import csv
import tempfile
from collections.abc import Sequence
from pathlib import Path

import ernie_vil_ft
from ernie_vil_ft.core.parallel import evenly_spaced
from ernie_vil_ft.media.kinds import IMAGE_SUFFIXES

# The method was chosen on other lists.
SHORT = """shoe, sandal, dress, shirt, tshirt, denim, puma, fila, blue top, white shoes, pink dress, black sandals,
boys shirt, girls skirt, men's shoes, casual shoes, red heels, wedges, capris, floaters, printed t-shirt, gym shoes,
stilettos, office shoes, kids clothes, party dress, 拖鞋, 皮鞋, 衬衫, 童装"""
UNRELATED = """mango, yoghurt, tablet computer, diesel generator, forest path, parrot, dishwasher, potato, trumpet,
submarine, pancakes, paint roller, screwdriver set, northern lights, bunk bed, mortgage rates, skateboard ramp, blender,
zebra, filing cabinet, lemonade, parking ticket, wok, basketball court, light bulb, sunflower seeds, 豆浆, 葡萄, 显示器,
公交车, 微波炉, 金鱼, 扳手, 衣柜, 高铁, 草原, 路由器, 黄瓜, 小提琴, 电动车"""


def report(name: str, answers: Sequence[bool | None]) -> None:
    """Print a row of the table."""
    print(f"| {name} | {answers.count(True)} of {len(answers)} | {answers.count(None)} |")


def main() -> None:
    """Index the training rows, and ask each kind of query."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--model", required=True)
    parser.add_argument("--catalog", required=True, type=Path)
    parser.add_argument("--unrelated-photos", required=True, type=Path)
    parser.add_argument("--split", default="test")
    parser.add_argument("--count", type=int, default=150, help="Queries of each kind, at most.")
    options = parser.parse_args()

    with options.catalog.open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    held_out = evenly_spaced([row for row in rows if row["split"] == options.split], options.count)
    others = sorted(path for path in options.unrelated_photos.rglob("*") if path.suffix.lower() in IMAGE_SUFFIXES)
    texts = {
        "Real titles": [row["title"] for row in held_out],
        "Category names": sorted({row["category"] for row in held_out}),
        "Short real queries": [text.strip() for text in SHORT.split(",")],
        "Unrelated queries": [text.strip() for text in UNRELATED.split(",")],
    }
    photos = {
        "Real photos": [options.catalog.parent / row["image"] for row in held_out],
        "Unrelated photos": evenly_spaced(others, options.count),
    }
    model = ernie_vil_ft.load(options.model)
    with tempfile.TemporaryDirectory() as scratch:
        table = Path(scratch, "train.csv")
        with table.open("w", encoding="utf-8", newline="") as file:
            writer = csv.DictWriter(file, list(rows[0]))
            writer.writeheader()
            writer.writerows(row for row in rows if row["split"] == "train")
        model.embed(table, Path(scratch, "index"), image_dir=options.catalog.parent)
        index = ernie_vil_ft.open_index(Path(scratch, "index"), model)
        print("| Queries | `no_match` is true | Is null |")
        for name, queries in texts.items():
            report(name, [query["no_match"] for query in index.search_many(queries, top=1)["queries"]])
        for name, paths in photos.items():
            report(name, [index.search(image=path, top=1)["no_match"] for path in paths])


if __name__ == "__main__":
    main()
