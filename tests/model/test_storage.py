import os

import numpy as np
import paddle
import pytest
from paddlenlp.transformers import ErnieViLModel, ErnieViLProcessor
from PIL import Image
from safetensors.numpy import load_file, save_file

from ernie_vil_ft import load
from ernie_vil_ft.core.vectors import l2_normalize
from ernie_vil_ft.media.preprocess import center_crop
from ernie_vil_ft.model.storage import load_tokenizer
from runs import encoder_of, weights
from support import SAMPLE_DATA, codes_of, edit_json, posix_only, refused, write_text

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


def test_the_quick_load_builds_the_network_that_from_pretrained_does(model_copy):
    for tower, epsilon in (("vision_config", 1e-3), ("text_config", 5e-4)):
        edit_json(model_copy / "config.json", lambda config: config[tower].update(layer_norm_eps=epsilon))  # noqa: B023
    stock, ours = ErnieViLModel.from_pretrained(str(model_copy)), encoder_of(model_copy).network.stock
    inputs = {"input_ids": paddle.to_tensor([[1, 6, 7, 2, 0]]), "pixel_values": paddle.randn([1, 3, 32, 32])}
    for network in (stock, ours):
        network.eval()
    for name in ("image_embeds", "text_embeds", "logits_per_image"):
        np.testing.assert_array_equal(ours(**inputs)[name].numpy(), stock(**inputs)[name].numpy())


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


def test_taskflow_loads_a_tuned_folder_and_downloads_nothing(model_copy, monkeypatch):
    from paddlenlp import Taskflow
    from paddlenlp.taskflow import task, utils

    # It would report the task's name to its makers, and fetch any file that the folder lacks.
    monkeypatch.setattr(utils, "DOWNLOAD_CHECK", True)
    monkeypatch.setattr(task, "download_file", lambda *wanted: pytest.fail(f"It wants {wanted}"))
    flow = Taskflow("feature_extraction", task_path=str(model_copy), is_static_model=False, return_tensors="np")
    image, text = (l2_normalize(flow(one)["features"]) for one in (Image.open(FISH), "一张小鱼的照片"))
    encoder = encoder_of(model_copy)
    np.testing.assert_allclose(text, encoder.embed_texts(["一张小鱼的照片"]), atol=1e-5)
    np.testing.assert_allclose(image, encoder.embed_media([[center_crop(Image.open(FISH), encoder.images)]]), atol=1e-5)
    stored = paddle.load(str(model_copy / "model_state.pdparams"), return_numpy=True)
    np.testing.assert_equal(stored, weights(model_copy))


def test_the_weights_are_as_readable_as_the_other_files(trained):
    folder = trained[1]
    assert (folder / "model.safetensors").stat().st_mode == (folder / "config.json").stat().st_mode


def test_damaged_weights_are_an_error(model_copy):
    with (model_copy / "model.safetensors").open("r+b") as file:
        file.seek(-20_000, os.SEEK_END)
        file.write(bytes(16_384))
    assert "checksum" in refused(scores_of, model_copy)


def test_weights_that_another_tool_changed_are_not_damaged(model_copy):
    changed = {**weights(model_copy), "temperature": np.zeros(1, "float32")}
    save_file(changed, str(model_copy / "model.safetensors"), {"format": "np"})
    assert encoder_of(model_copy).logit_scale == 1


def tokenizer_of(folder):
    tokenizer, files = load_tokenizer(folder)
    return tokenizer("一张小鱼的照片")["input_ids"], files


@pytest.mark.parametrize("file", ["tokenizer_config.json", "special_tokens_map.json"])
@pytest.mark.parametrize("key", ["vocab_file", "init_args", "chat_template_file", "added_tokens_file", "name_or_path"])
def test_a_tokenizers_settings_can_name_no_other_file(model_copy, file, key):
    expected = tokenizer_of(model_copy)
    outside = str(write_text("outside.txt", "secret\n").absolute())
    edit_json(model_copy / file, lambda content: content.update({key: [outside] if key == "init_args" else outside}))
    assert tokenizer_of(model_copy) == expected


@posix_only
def test_a_link_to_other_json_adds_nothing_to_a_tokenizer(model_copy):
    (model_copy / "tokenizer_config.json").unlink()
    (model_copy / "tokenizer_config.json").symlink_to(write_text("outside.json", '{"key": "secret"}').absolute())
    _, files = tokenizer_of(model_copy)
    assert b"secret" not in b"".join(files.values())


def test_added_tokens_are_kept(model_copy):
    size = len(load_tokenizer(model_copy)[0])
    write_text(model_copy / "added_tokens.json", f'{{"sku": {size}}}')
    tokenizer, files = load_tokenizer(model_copy)
    assert tokenizer("sku")["input_ids"][1] == size and "added_tokens.json" in files


def test_a_token_of_the_wrong_type_is_an_error(model_copy):
    edit_json(model_copy / "special_tokens_map.json", lambda content: content.update(unk_token={"a": 1}))
    assert codes_of(load_tokenizer, model_copy) == ["tokenizer-damaged"]
