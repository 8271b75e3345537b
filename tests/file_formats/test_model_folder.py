import pytest

from ernie_vil_ft import load
from ernie_vil_ft.formats.image_settings import ImageSettings
from ernie_vil_ft.formats.model_folder import open_model_folder
from support import edit_json, refused


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("vocab.txt", None, "lacks vocab.txt"),
        ("preprocessor_config.json", None, "lacks preprocessor_config.json"),
        ("model.safetensors", None, "lacks model_state.pdparams"),
        ("model.safetensors", b"\x10\0\0\0\0\0\0\0{", "cut short"),
        ("model.safetensors", b"version https://git-lfs.github.com/spec/v1", "git lfs pull"),
        ("config.json", b'{"model_type": "bert"}', '"bert"'),
        ("config.json", b"", "cannot be read as JSON"),
        ("vocab.txt", b"", "empty or damaged"),
        ("vocab.txt", b"[CLS]\n[SEP]\n[UNK]\n[PAD]\n" * 99, "396 tokens"),
        ("preprocessor_config.json", b"{}", "crops to 224 pixels, but the model in config.json takes 32"),
        ("ernie_ft.json", b'{"format": "ernie-ft-model", "format_version": 99}', "upgrade ernie-ft"),
    ],
)
def test_an_incomplete_folder_is_refused(model_copy, name, content, words):
    for removed in (name, "model_state.pdparams"):
        (model_copy / removed).unlink()
    if content is not None:
        (model_copy / name).write_bytes(content)
    assert words in refused(load, model_copy)


def test_a_cut_pickle_is_refused(model_copy):
    (model_copy / "model.safetensors").unlink()
    (model_copy / "model_state.pdparams").write_bytes(b"\x80\x04\x95abc")
    assert "cut short" in refused(load, model_copy)


def test_image_settings_come_from_the_folder_in_old_spelling_too(model_copy):
    old = {"size": 40, "crop_size": 32, "image_mean": 0.5, "image_std": [0.1, 0.2, 0.3], "resample": 2}
    edit_json(model_copy / "preprocessor_config.json", lambda content: content.update(old))
    assert open_model_folder(model_copy).images == ImageSettings(40, 32, 2, 1 / 255, (0.5,) * 3, (0.1, 0.2, 0.3))
