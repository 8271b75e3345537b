import pytest

from ernie_vil_ft import load, train
from runs import changed
from support import warned

pytest.importorskip("onnxruntime")


def test_the_saved_model_is_float32_and_the_reported_scores_are_its_own(stranger):
    result = train(model=stranger, precision="int8", max_steps=2)
    train(model=stranger, max_steps=2, output_dir="plain")
    assert not warned(result, "float32 is used") and "text_model" in changed("plain", "output")
    assert changed(stranger, "output") == {"text_model", "temperature"}
    found = load().evaluate()
    assert {name: found[name] for name in result["after"]} == result["after"] and found["accuracy"] == 1


def test_a_tower_that_quantizes_badly_gives_the_float32_run_and_a_warning(stranger, monkeypatch):
    monkeypatch.setattr("ernie_vil_ft.encoders.onnx.int8.MIN_MEAN_COSINE", 1.1)
    assert warned(train(model=stranger, precision="int8", max_steps=2), "float32 is used")
    train(model=stranger, max_steps=2, output_dir="plain")
    assert changed("plain", "output") == set()
