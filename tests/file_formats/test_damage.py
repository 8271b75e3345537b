"""A damaged model or export is an error, and leaves no vector in the cache."""

import math
import shutil
from functools import reduce
from operator import getitem, setitem
from pathlib import Path

import numpy as np
import pytest

from ernie_vil_ft import load, open_index
from support import FORMATS, SAMPLE_DATA, codes_of, edit_json

FISH = SAMPLE_DATA / "小鱼" / "01.png"
RECORD = ("model-v1", "ernie_ft.json", "run-record-damaged")
IMAGES = ("model-v1", "preprocessor_config.json", "bad-image-settings")
CONFIG = ("model-v1", "config.json", "bad-model-config")
EXPORT = ("export-v2-onnx", "export.json", "export-damaged")


@pytest.mark.any_stack
@pytest.mark.parametrize(
    ("stored", "keys", "value"),
    [
        (RECORD, ["classes", 0, "prompts"], []),
        (RECORD, ["classes", 0, "prompts"], "a text"),
        (RECORD, ["classes", 0, "label"], 5),
        (RECORD, ["classes", 0], 5),
        (RECORD, ["templates"], [None]),
        (RECORD, ["frames"], 0),
        (RECORD, ["settings"], []),
        (RECORD, ["settings", "max_seq_len"], "long"),
        (RECORD, ["settings", "tune"], 5),
        (IMAGES, ["image_std"], 0),
        (IMAGES, ["image_mean"], [0, math.nan, 0]),
        (IMAGES, ["rescale_factor"], 0),
        (IMAGES, ["resample"], 9),
        (IMAGES, ["size"], math.inf),
        (IMAGES, ["do_normalize"], "false"),
        (CONFIG, ["text_config"], [1]),
        (CONFIG, ["text_config", "vocab_size"], "many"),
        (CONFIG, ["vision_config", "patch_size"], 0),
        (CONFIG, ["vision_config", "num_attention_heads"], 7),
        (CONFIG, ["vision_config", "layer_norm_eps"], math.nan),
        (EXPORT, ["images", "std"], [0, 0, 0]),
        (EXPORT, ["logit_scale"], math.nan),
        (EXPORT, ["text_length"], "64"),
        (EXPORT, ["classes", 0, "prompts"], []),
    ],
)
def test_a_value_that_makes_no_sense_is_an_error(stored, keys, value):
    sample, file, code = stored
    folder = shutil.copytree(FORMATS / sample, Path("model"))
    edit_json(folder / file, lambda content: setitem(reduce(getitem, keys[:-1], content), keys[-1], value))
    assert codes_of(load, folder) == [code]


@pytest.mark.any_stack
@pytest.mark.parametrize(("runtime", "file"), [("onnx", "image_tower.onnx"), ("paddle", "image_tower.pdiparams")])
def test_a_damaged_tower_is_an_error_and_spoils_no_cache(runtime, file, monkeypatch):
    intact = FORMATS / f"export-v2-{runtime}"
    expected = load(intact).encode_images(FISH)
    monkeypatch.setenv("ERNIE_FT_CACHE", "cache")
    damaged = shutil.copytree(intact, Path("damaged"))
    with (damaged / file).open("r+b") as stream:
        stream.seek((damaged / file).stat().st_size // 2)
        stream.write(bytes(1024))
    assert codes_of(load(damaged).embed, FISH, "spoilt") == ["export-file-changed"]
    load(intact).embed(FISH)
    assert open_index(model=intact).search(image=FISH)["results"][0]["score"] == pytest.approx(1, abs=1e-3)
    np.testing.assert_array_equal(load(intact).encode_images(FISH), expected)
