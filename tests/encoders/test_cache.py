import os
import shutil
from pathlib import Path

import numpy as np
import pytest

from ernie_vil_ft import convert, load, train
from ernie_vil_ft.encoders import cache as caches
from ernie_vil_ft.encoders.base import Encoder
from ernie_vil_ft.encoders.cache import VectorCache, cached_table
from runs import changed
from support import edit_json, put_picture


@pytest.fixture
def encoded(monkeypatch):
    """Turns the cache on. Returns a function that tells how many images were encoded since its last call."""
    monkeypatch.setenv("ERNIE_FT_CACHE", "cache")
    batches = []
    embed_media = Encoder.embed_media

    def counting(encoder, items):
        vectors = embed_media(encoder, items)
        batches.append(len(vectors))
        return vectors

    def count():
        total = sum(batches)
        batches.clear()
        return total

    monkeypatch.setattr(Encoder, "embed_media", counting)
    return count


def test_a_second_run_encodes_nothing_and_gives_the_bits_of_an_uncached_one(stranger, encoded, monkeypatch):
    train(model=stranger, max_steps=1, output_dir="first")
    photos_and_crops = 36 + 4 * 27
    assert encoded() == photos_and_crops
    train(model=stranger, max_steps=2, seed=7)
    load().evaluate()
    assert encoded() == 0
    train(model=stranger, max_steps=1, tune="lora", output_dir="lora", load_best_model_at_end=False)
    # The base tower's vectors are there. The adapted one validates twice, and then profiles the training photos.
    assert encoded() == 2 * 9 + 27
    monkeypatch.setenv("ERNIE_FT_CACHE", "0")
    train(model=stranger, max_steps=2, seed=7, output_dir="plain")
    assert encoded() == photos_and_crops and changed("plain", "output") == set()


def test_other_weights_pictures_or_preprocessing_are_encoded_anew(stranger, images, encoded):
    train(model="tiny", max_steps=1, seed=4)
    shutil.rmtree("cache")
    encoded()

    def anew(model=stranger):
        load(model).evaluate(split="train")
        return encoded() > 0

    assert anew() and not anew() and anew("output")
    edit_json(Path(stranger, "preprocessor_config.json"), lambda content: content.update(image_mean=[0.5] * 3))
    assert anew()
    edit_json(Path(stranger, "config.json"), lambda content: content["vision_config"].update(hidden_act="gelu"))
    assert anew()
    for path in (images / "red").iterdir():
        put_picture(path, "pink")
    convert(images, valid_fraction=0.25)
    assert anew()


def test_one_new_photo_costs_one_encoding(stranger, images, encoded):
    convert(images, valid_fraction=0)
    load(stranger).evaluate(split="train")
    put_picture(images / "red" / "new.jpg", "red")
    convert(images, valid_fraction=0)
    encoded()
    scores = load(stranger).evaluate(split="train")
    assert (scores["samples"], encoded()) == (37 - 27, 1)  # It was trained on 27.


def fetch_vector(name, value, warnings):
    """What the cache file `name` holds for one picture, after offering it `value`."""
    with VectorCache(caches.cache_file(caches.cache_folder(), [name]), warnings.append) as cache:
        vector = cache.get(b"picture")
        if vector is not None:
            return vector[0]
        cache.put([b"picture"], np.full((1, 5000), value, np.float32))
        return value


def fetch_table(name, value, warnings):
    table = cached_table([name], (100, 100), [np.full((100, 100), value, np.float32)], warnings.append)
    return value if table is None else table[0, 0]


both_caches = pytest.mark.parametrize("fetch", [fetch_vector, fetch_table])


@both_caches
@pytest.mark.parametrize("damage", ["values", "header"])
def test_a_damaged_cache_is_never_used(encoded, fetch, damage):
    warnings = []
    assert [fetch(b"a", value, warnings) for value in (1, 2)] == [1, 1]
    path = next(Path("cache").iterdir())
    content = path.read_bytes()
    if damage == "values":
        path.write_bytes(content.replace(np.float32(1).tobytes() * 2, np.float32(5).tobytes() * 2, 1))
    else:
        path.write_bytes(bytes(64) + content[64:])
    assert fetch(b"a", 3, warnings) == 3
    assert [warning.code for warning in warnings] == ["cache-damaged"]
    assert [fetch(b"a", 3, warnings), fetch(b"a", 4, warnings), len(warnings)] == [3, 3, 1]


@both_caches
def test_an_unwritable_cache_costs_only_time(monkeypatch, fetch):
    Path("file").touch()
    monkeypatch.setenv("ERNIE_FT_CACHE", "file/cache")
    warnings = []
    assert fetch(b"a", 4, warnings) == 4
    assert [warning.code for warning in warnings] == ["cache-unwritable"]


@both_caches
def test_the_least_recently_used_go_first_and_other_files_stay(encoded, monkeypatch, fetch):
    for name in (b"a", b"b"):
        fetch(name, 1, [])
    monkeypatch.setattr(caches, "MAX_BYTES", 2.5 * next(Path("cache").iterdir()).stat().st_size)
    Path("cache/mine.npz").write_bytes(bytes(300_000))
    for path in Path("cache").iterdir():
        os.utime(path, (0, 0))
    assert [fetch(name, 2, []) for name in (b"a", b"c", b"a", b"b")] == [1, 2, 1, 2]
    assert Path("cache/mine.npz").exists()
