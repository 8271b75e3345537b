"""A loaded model never mixes what it read at first with what its folder holds later."""

import shutil
from pathlib import Path

import pytest

from ernie_vil_ft import load, open_index, train
from support import SAMPLE_DATA, codes_of

PHOTOS = SAMPLE_DATA / "太阳"


@pytest.fixture
def train_again(model_copy, trained):
    def train_again():
        train(model="tiny", data_root=trained[0], output_dir=model_copy, overwrite_output_dir=True, max_steps=1, seed=7)

    return train_again


def test_old_vectors_never_get_the_new_fingerprint(model_copy, train_again):
    model = load(model_copy)
    before = model.predict(PHOTOS)
    train_again()
    assert model.predict(PHOTOS) == before
    assert codes_of(model.embed, PHOTOS) == ["model-changed"]
    assert not Path("index/index.arrow").exists()


def test_an_index_of_the_old_weights_is_refused_with_the_new_ones(model_copy, train_again):
    model = load(model_copy)
    model.embed(PHOTOS / "01.png")
    train_again()
    model.embed(PHOTOS)
    assert open_index(model=model).search(image=PHOTOS / "07.png")["results"][0]["id"] == "07"
    assert codes_of(open_index) == ["index-model-changed"]


def test_new_weights_never_get_the_old_description(model_copy, train_again):
    model = load(model_copy)
    train_again()
    assert codes_of(model.predict, PHOTOS) == codes_of(model.export) == ["model-changed"]


def test_a_new_run_that_has_not_finished_leaves_the_model_usable(model_copy):
    model = load(model_copy)
    (model_copy / "metrics.jsonl").write_text("")
    assert model.predict(PHOTOS)["predictions"]


def test_a_replaced_export_is_noticed(model_copy):
    load(model_copy).export(format="onnx")
    export = load("export")
    export.predict(PHOTOS)
    shutil.rmtree("export")
    assert export.predict(PHOTOS, labels=["太阳", "小鱼"])["predictions"]
    assert codes_of(export.encode_texts, "鱼") == ["model-changed"]
