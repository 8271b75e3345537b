import subprocess
import sys

import numpy as np
import pytest

from ernie_vil_ft.encoders.numpy_tower import open_numpy_tower
from ernie_vil_ft.formats.model_folder import open_model_folder
from runs import encoder_of
from support import SAMPLE_DATA, command_refused, edit_json

PHOTO = SAMPLE_DATA / "小鱼" / "01.png"


@pytest.mark.parametrize("activation", ["gelu", "quick_gelu"])
def test_it_gives_the_vectors_and_the_scale_of_paddle(model_copy, activation):
    edit_json(model_copy / "config.json", lambda content: content["vision_config"].update(hidden_act=activation))
    crops = np.random.default_rng(0).integers(0, 256, (3, 1, 32, 32, 3), np.uint8)
    ours, plain = open_numpy_tower(open_model_folder(model_copy)), encoder_of(model_copy)
    assert ours.embed_media(crops) == pytest.approx(plain.embed_media(crops), abs=1e-5)
    assert ours.logit_scale == pytest.approx(plain.logit_scale)


@pytest.mark.any_stack
def test_one_photo_is_answered_without_paddle(trained):
    words = [sys.executable, "-X", "importtime", "-m", "ernie_vil_ft", "predict", PHOTO, "--model", trained[1]]
    done = subprocess.run(words, capture_output=True, encoding="utf-8", check=True)
    assert "小鱼" in done.stdout + done.stderr and " paddle\n" not in done.stderr and " numpy\n" in done.stderr


@pytest.mark.any_stack
def test_damage_to_the_text_tower_and_another_config_are_still_errors(model_copy):
    config = (model_copy / "config.json").read_bytes()
    edit_json(model_copy / "config.json", lambda content: content["vision_config"].update(num_hidden_layers=1))
    assert "layers that config.json does not have" in command_refused("predict", PHOTO, "--model", model_copy)
    (model_copy / "config.json").write_bytes(config)
    with (model_copy / "model.safetensors").open("r+b") as weights:
        weights.seek(30_000)
        weights.write(b"damage")
    assert "checksum" in command_refused("predict", PHOTO, "--model", model_copy)
