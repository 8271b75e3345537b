"""A table of pictures, titles and categories, with no flags."""

import numpy as np
import pytest

from ernie_vil_ft import convert, load, open_index, train
from support import make_classes, put_picture, write_text

PRODUCTS = {"red": "暖", "magenta": "暖", "yellow": "暖", "blue": "冷", "green": "冷", "cyan": "冷"}
TITLES = dict(zip(PRODUCTS, ["红苹果", "火龙果", "黄香蕉", "蓝莓", "绿梨", "青瓜"]))


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    folder = tmp_path_factory.mktemp("catalog")
    rows = ["image,title,category,split"]
    for colour, category in PRODUCTS.items():
        for number in range(18):
            put_picture(folder / "photos" / colour / f"{number}.jpg", colour)
            rows.append(f"photos/{colour}/{number}.jpg,{TITLES[colour]},{category},{('train', 'valid')[number > 11]}")
    convert(write_text(folder / "catalog.csv", "\n".join(rows)), folder / "data")
    data = {"data_root": folder / "data"}
    train(model="tiny", **data, output_dir=folder / "base", max_steps=1, learning_rate=1e-9)
    for name in ("ernie_ft.json", "trust.npz", "head.npz"):
        (folder / "base" / name).unlink()
    return folder, train(model=folder / "base", **data, output_dir=folder / "model")


def test_the_verdict_is_on_retrieval_and_both_titles_and_categories_are_learned(shop):
    _, result = shop
    assert (result["verdict"]["metric"], result["verdict"]["outcome"]) == ("mean_recall", "better")
    assert result["after"]["image_to_text"]["r1"] > 0.8 and result["after"]["accuracy"] > 0.9


@pytest.mark.any_stack
def test_an_update_leaves_the_titles_their_vectors(shop, tmp_path):
    model = load(shop[0] / "model")
    model.update(make_classes(tmp_path / "new", {"black": 4}))
    titles = list(TITLES.values())
    assert np.array_equal(load("updated").encode_texts(titles), model.encode_texts(titles))
    assert load("updated").predict(put_picture("fresh.jpg", "black"))["predictions"][0]["top"][0]["label"] == "black"


@pytest.mark.any_stack
def test_a_title_finds_its_product_and_a_bare_category_what_its_prompt_finds(shop):
    load(shop[0] / "model").embed(shop[0] / "catalog.csv")
    index = open_index("index")

    def found(query, column):
        return [match["fields"][column] for match in index.search(query, top=10)["results"]]

    assert found("蓝莓", "title") == ["蓝莓"] * 10
    assert found("冷", "category") == ["冷"] * 10
    assert found("暖", "category") == found("一张暖的照片", "category") == ["暖"] * 10
