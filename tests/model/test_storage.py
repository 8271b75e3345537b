import numpy as np
import paddle
import pytest
from paddlenlp.transformers import ErnieViLModel, ErnieViLProcessor
from PIL import Image
from safetensors.numpy import load_file

from ernie_vil_ft import load
from support import SAMPLE_DATA, edit_json, refused

FISH = SAMPLE_DATA / "小鱼" / "01.png"


def scores_of(folder):
    return {one["label"]: one["score"] for one in load(folder).predict(FISH)["predictions"][0]["top"]}


def rewrite_as_pickle(folder, change):
    weights = change(load_file(str(folder / "model.safetensors")))
    (folder / "model.safetensors").unlink()
    paddle.save(
        {name: paddle.to_tensor(value) for name, value in weights.items()}, str(folder / "model_state.pdparams")
    )


@pytest.mark.parametrize("part", [".", "checkpoint-60"])
def test_stock_paddlenlp_gives_the_scores_of_predict(trained, part):
    folder = str(trained[1] / part)
    ours = scores_of(folder)
    model, processor = ErnieViLModel.from_pretrained(folder), ErnieViLProcessor.from_pretrained(folder)
    model.eval()
    inputs = processor(
        text=[f"一张{name}的照片" for name in ours], images=Image.open(FISH), padding=True, return_tensors="pd"
    )
    stock = paddle.nn.functional.softmax(model(**inputs).logits_per_image)[0].numpy()
    np.testing.assert_allclose(list(ours.values()), stock, atol=1e-5)


def test_a_prefixed_pickle_and_a_config_from_paddlenlp_3_load(model_copy):
    expected = scores_of(model_copy)
    rewrite_as_pickle(model_copy, lambda weights: {f"ernie_vil.{name}": value for name, value in weights.items()})
    edit_json(model_copy / "config.json", lambda config: config["text_config"].update(quantization_config={"new": 1}))
    assert scores_of(model_copy) == expected


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda weights: {f"model.{name}": value for name, value in weights.items()}, "would stay random"),
        (lambda weights: {name: value for name, value in weights.items() if name != "temperature"}, "temperature"),
        (lambda weights: {**weights, "vision_model.ln_post.bias": np.zeros(3, "float32")}, "another shape"),
        (lambda weights: {**weights, "temperature": np.array([np.nan], "float32")}, "not finite"),
        (lambda weights: {**weights, "text_model.encoder.layers.9.x": np.zeros(1, "float32")}, "layers that"),
    ],
)
def test_weights_that_do_not_fit_are_an_error(model_copy, change, words):
    rewrite_as_pickle(model_copy, change)
    assert words in refused(scores_of, model_copy)
