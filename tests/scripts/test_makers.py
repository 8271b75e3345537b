"""The scripts that make the sample data and the stand-in models."""

import importlib
import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from safetensors.numpy import save_file

import ernie_vil_ft as ft
import released_layout
from support import SAMPLE_DATA, write_text

pytestmark = pytest.mark.any_stack
WIDTH = 96
PIECES = ["<s>", "<pad>", "</s>", "<unk>", "猫", "狗", "▁a", "▁photo", "▁of", "▁cat", "▁dog", "s"]


def test_the_sample_data_is_what_the_script_draws(script):
    script("draw_sample_data", "drawn")
    names = sorted(path.relative_to(SAMPLE_DATA) for path in SAMPLE_DATA.glob("*/*.png"))
    assert sorted(path.relative_to("drawn") for path in Path("drawn").glob("*/*")) == names
    for name in names:
        with Image.open(Path("drawn", name)) as drawn, Image.open(SAMPLE_DATA / name) as stored:
            assert drawn.tobytes() == stored.tobytes()


def test_an_aligned_stand_in_has_a_head_start(script, groceries):
    released_layout.build(Path("plain"))
    script("make_aligned_standin", "plain", groceries / "train", "aligned", "--shots", 8)
    assert ft.load("plain").evaluate(groceries / "train")["accuracy"] < 0.4
    assert ft.load("aligned").evaluate(groceries / "train")["accuracy"] > 0.6


def blocks(width, attention, norms, feed_forward):
    """The weights' shapes in 12 blocks, as transformers names them. Each of these has a bias too."""
    shapes = {f"attention.{attention}.{part}": (width, width) for part in ("query", "key", "value")}
    shapes["attention.output.dense"] = (width, width)
    shapes.update(dict.fromkeys(norms, (width,)))
    shapes.update(zip(feed_forward, [(4 * width, width), (width, 4 * width)]))
    return {f"encoder.layer.{number}.{name}": shape for number in range(12) for name, shape in shapes.items()}


def write_weights(repo, layers, tables):
    random = np.random.default_rng(0)
    weights = {name: random.normal(0, 0.1, shape) for name, shape in tables.items()}
    for name, shape in layers.items():
        is_norm = len(shape) == 1
        weights[f"{name}.weight"] = random.normal(is_norm, 0.05, shape)
        weights[f"{name}.bias"] = random.normal(0, 0.02, shape[0])
    Path(repo).mkdir(parents=True)
    save_file({name: value.astype(np.float32) for name, value in weights.items()}, f"{repo}/model.safetensors")


def write_vit(repo, width, layers, tables):
    layers = {**layers, "layernorm": (width,), "embeddings.patch_embeddings.projection": (width, 3, 16, 16)}
    tables = {**tables, "embeddings.cls_token": (1, 1, width), "embeddings.position_embeddings": (1, 197, width)}
    write_weights(repo, layers, tables)


@pytest.fixture
def toy_sources(monkeypatch):
    """Narrow random towers in the layout of the three public models, where the script would download those."""
    maker = importlib.import_module("make_standin_model")
    monkeypatch.setattr(maker, "hf_hub_download", lambda repo, name: f"{repo}/{name}")
    dense = ("intermediate.dense", "output.dense")

    scales = [f"encoder.layer.{number}.layer_scale{place}.lambda1" for number in range(12) for place in (1, 2)]
    layers = blocks(WIDTH, "attention", ("norm1", "norm2"), ("mlp.fc1", "mlp.fc2"))
    write_vit(maker.VIT_SMALL, WIDTH, layers, dict.fromkeys(scales, (WIDTH,)))

    layers = blocks(2 * WIDTH, "attention", ("layernorm_before", "layernorm_after"), dense)
    write_vit(maker.VIT_BASE, 2 * WIDTH, layers, {"classifier.weight": (2, 2 * WIDTH)})
    write_text(f"{maker.VIT_BASE}/config.json", json.dumps({"id2label": {0: "cat, cats", 1: "dog"}}))

    layers = blocks(WIDTH, "self", ("attention.output.LayerNorm", "output.LayerNorm"), dense)
    layers.update({"embeddings.LayerNorm": (WIDTH,), "pooler.dense": (WIDTH, WIDTH)})
    rows = {"word": len(PIECES), "position": 512, "token_type": 2}
    write_weights(maker.TEXT, layers, {f"embeddings.{kind}_embeddings.weight": (rows[kind], WIDTH) for kind in rows})
    write_text(f"{maker.TEXT}/tokenizer.json", json.dumps({"model": {"vocab": [[piece, 0] for piece in PIECES]}}))


def test_the_small_stand_in_reads_pictures_and_chinese(script, toy_sources):
    script("make_standin_model", "small", "small", "--image-size", 112)
    model = ft.load("small")
    images = model.encode_images([SAMPLE_DATA / "太阳" / "01.png", SAMPLE_DATA / "小鱼" / "01.png"])
    for first, second in (images, model.encode_texts(["猫", "狗"])):
        assert first.shape == (WIDTH,)
        assert first @ second < 0.9999


def test_the_base_stand_in_maps_a_class_name_to_its_row_of_the_classifier(script, toy_sources):
    script("make_standin_model", "base", "base")
    maker = importlib.import_module("make_standin_model")
    cat, dog = maker.read_weights(maker.VIT_BASE)["classifier.weight"]
    towards_cat = ft.load("base").encode_texts(["cat", "dog"]) @ (cat - dog) / np.linalg.norm(cat - dog)
    assert towards_cat == pytest.approx([1, -1], abs=0.1)
