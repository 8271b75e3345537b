import shutil
from pathlib import Path

import pytest

from support import SAMPLE_DATA, command, write_text

PRODUCTS = ["太阳", "小鱼", "房子", "松树"]


def write_shop(folder, photos_each=3):
    """Four products of several photos each, in the order of PRODUCTS."""
    cells = ['007,9.5,"it\'s; DROP--",2024-05-01', "7,10,a\\,2024-12-01", 'B-2,"¥1,200",,2025-01-01', "1e1,,x<=y,"]
    lines = ["image,title,sku,price,note,since"]
    Path(folder, "images").mkdir(parents=True)
    for name, rest in zip(PRODUCTS, cells):
        for number in range(1, photos_each + 1):
            shutil.copy(SAMPLE_DATA / name / f"{number:02}.png", Path(folder, "images", f"{name}{number}.png"))
            lines.append(f"images/{name}{number}.png,{name},{rest}")
    return write_text(Path(folder, "catalog.csv"), "\n".join(lines) + "\n")


@pytest.fixture
def catalog(trained):
    """shop/catalog.csv, which is in ./index."""
    command("embed", write_shop("shop"), "--model", trained[1])
    return Path("shop/catalog.csv")


@pytest.fixture(scope="module")
def shop_index(trained, tmp_path_factory):
    folder = tmp_path_factory.mktemp("shop")
    command("embed", write_shop(folder, 12), "--model", trained[1], "-o", folder / "index")
    return folder / "index"
