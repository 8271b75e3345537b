"""Takes the manual's pictures of the pages, in both languages, by following the tutorial on sample_data/.

    python scripts/take_screenshots.py [FOLDER]

It needs the extra `dev`, Chromium on the PATH, and a Chinese font. The pictures go into docs/images.
"""

from __future__ import annotations

import argparse
import io
import shutil
import sys
import tempfile
from pathlib import Path

from PIL import Image
from playwright.sync_api import Page, expect, sync_playwright

import ernie_vil_ft as ft
from ernie_vil_ft.core.observer import Silence
from ernie_vil_ft.server.run import ServeOptions, serving

ROOT = Path(__file__).resolve().parents[1]
SAMPLE_DATA = ROOT / "sample_data"
# The browser's language, by what it adds to a picture's name.
LOCALES = {"": "en-US", ".zh-CN": "zh-CN"}
MISFILED = {"小鱼/07.png": "太阳/fish.png", "房子/12.png": "松树/house.png"}
PRODUCTS_A_CLASS = 10
WAIT_MILLISECONDS = 30_000


def prepare(work: Path) -> None:
    """Write an audit of misfiled photos, a model of the right ones, a shop's index and an unknown picture."""
    photos = Path(shutil.copytree(SAMPLE_DATA, work / "photos"))
    for source, target in MISFILED.items():
        (photos / source).rename(photos / target)
    for source_folder, name in ((photos, "base"), (SAMPLE_DATA, "output")):
        ft.convert(source_folder, work / f"{name}-data")
        ft.train(model="tiny", tune="text", data_root=work / f"{name}-data", output_dir=work / name)
    ft.audit(work / "base-data", model=work / "base", output=work / "audit")

    rows = ["image,sku,title,category,price"]
    for number in range(1, PRODUCTS_A_CLASS + 1):
        for kind in sorted(folder.name for folder in SAMPLE_DATA.iterdir()):
            price = 5 + 7 * len(rows) % 23
            rows.append(
                f"{SAMPLE_DATA / kind}/{number:02}.png,P{len(rows):03},{kind}贴纸 {number} 号,{kind},¥{price}.90"
            )
    (work / "catalog.csv").write_text("\n".join(rows), encoding="utf-8")
    ft.load(work / "output").embed(work / "catalog.csv", work / "index")

    squares = bytes(255 * ((row + column) % 2) for row in range(8) for column in range(8))
    Image.frombytes("L", (8, 8), squares).resize((128, 128), Image.Resampling.NEAREST).save(work / "chessboard.png")


def show_audit(page: Page, work: Path, address: str) -> None:
    """The misfiled fish."""
    page.goto((work / "audit" / "audit.html").as_uri())
    page.get_by_title("fish.png").last.click()
    expect(page.locator("#keep")).to_have_attribute("aria-disabled", "false")


def show_report(page: Page, work: Path, address: str) -> None:
    """The first screen."""
    page.goto((work / "output" / "report.html").as_uri())
    page.wait_for_selector("body:not([aria-busy])")


def show_classes(page: Page, work: Path, address: str) -> None:
    """Three drawings, and one picture of no class."""
    page.goto(f"{address}/#classify")
    expect(page.locator("#choose-photos")).to_be_visible()
    drawings = [SAMPLE_DATA / kind / "01.png" for kind in ("太阳", "小鱼", "房子")]
    page.set_input_files("#photo-files", [*drawings, work / "chessboard.png"])
    expect(page.locator(".card h2")).to_have_count(4)


def show_shop(page: Page, work: Path, address: str) -> None:
    """A search with a filter."""
    page.goto(f"{address}/#search?q=小鱼&where=price<=20")
    expect(page.locator(".tile").nth(5).locator("img")).to_be_visible()
    page.wait_for_load_state("networkidle")


def main() -> None:
    """Write each picture."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", nargs="?", type=Path, default=ROOT / "docs" / "images")
    folder = parser.parse_args().folder
    chromium = shutil.which("chromium") or sys.exit("Chromium is not on the PATH.")
    folder.mkdir(parents=True, exist_ok=True)
    expect.set_options(timeout=WAIT_MILLISECONDS)
    # Each picture's name, what it shows, its height, and whether a Chinese page has it too.
    pictures = [("audit", show_audit, 690, True), ("report", show_report, 520, True)]
    pictures += [("serve", show_classes, 800, True), ("shop", show_shop, 660, False)]
    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as playwright:
        work = Path(scratch)
        prepare(work)
        browser = playwright.chromium.launch(executable_path=chromium, args=["--no-proxy-server"])
        with serving(ServeOptions(index=work / "index", port=0), Silence()) as server:
            for name, show, height, has_twin in pictures:
                for suffix, locale in list(LOCALES.items())[: 1 + has_twin]:
                    page = browser.new_page(locale=locale, viewport={"width": 1120, "height": height})
                    show(page, work, server.url)
                    # With a palette, the file is a third of the size.
                    Image.open(io.BytesIO(page.screenshot())).quantize().save(folder / f"{name}{suffix}.png")
                    page.close()


if __name__ == "__main__":
    main()
