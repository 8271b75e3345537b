import logging
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest
from safetensors.numpy import load_file, save_file

from ernie_vil_ft import load
from ernie_vil_ft.core.errors import Diagnostics
from ernie_vil_ft.encoders.onnx.int8 import Closeness
from ernie_vil_ft.exporting import int8 as int8_export
from ernie_vil_ft.inference.encoding import read_sample, some_crops
from ernie_vil_ft.inference.int8 import quantize_encoder
from runs import encoder_of
from support import SAMPLE_DATA, command, command_refused, open_split, snapshot

PHOTOS = sorted(SAMPLE_DATA.glob("*/0[12].png"))


def plant_outliers(model, blocks, layers):
    """Make one channel of some layers' inputs huge. In float32 the model computes what it did before."""
    weights = load_file(model / "model.safetensors")
    for block in blocks:
        prefix = f"vision_model.transformer.layers.{block}"
        for norm, linears in layers.items():
            weights[f"{prefix}.{norm}.weight"][0] *= 2**12
            weights[f"{prefix}.{norm}.bias"][0] *= 2**12
            for linear in linears:
                weights[f"{prefix}.{linear}.weight"][0] /= 2**12
    save_file(weights, model / "model.safetensors", metadata={"format": "np"})
    return model


@pytest.fixture
def one_bad_layer(model_copy):
    return plant_outliers(model_copy, [0], {"norm2": ["linear1"]})


@pytest.fixture
def many_bad_layers(model_copy):
    attention = ["self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"]
    return plant_outliers(model_copy, [0, 1], {"norm1": attention, "norm2": ["linear1"]})


def quantized(model, data):
    source = encoder_of(str(model))
    crops = some_crops(open_split("train", data).samples, lambda sample: read_sample(sample, source.images))
    diagnostics = Diagnostics()
    encoder = quantize_encoder(source, crops, diagnostics)
    return source, encoder, [[crop] for crop in crops], [warning.code for warning in diagnostics.warnings]


def test_an_int8_encoder_is_close_to_its_source_and_has_its_own_cache_key(trained):
    source, encoder, pictures, warnings = quantized(trained[1], trained[0])
    assert (encoder.precision, encoder.spared, warnings) == ("int8", (), [])
    assert 0.995 < Closeness.of(encoder.embed_media(pictures), source.embed_media(pictures)).lowest < 1 - 1e-6
    np.testing.assert_array_equal(encoder.embed_texts(["小鱼"]), source.embed_texts(["小鱼"]))
    assert encoder.image_fingerprint() != source.image_fingerprint()


def test_a_sensitive_layer_is_spared(one_bad_layer, trained):
    _, encoder, _, _ = quantized(one_bad_layer, trained[0])
    assert "transformer.layers.0.linear1" in encoder.spared
    assert len(encoder.spared) == 2


def test_a_model_that_falls_short_runs_in_float32_with_a_warning(many_bad_layers, trained):
    source, encoder, _, warnings = quantized(many_bad_layers, trained[0])
    assert encoder is source
    assert warnings == ["int8-falls-short"]


def test_a_temporary_folder_that_cannot_be_written_gives_float32_with_a_warning(trained, monkeypatch):
    source, _, pictures, _ = quantized(trained[1], trained[0])
    monkeypatch.setattr("tempfile.tempdir", "missing")
    diagnostics = Diagnostics()
    assert quantize_encoder(source, pictures[0], diagnostics) is source
    assert [warning.code for warning in diagnostics.warnings] == ["int8-cannot-write"]


def test_quantizing_leaves_the_root_logger_alone(trained, monkeypatch, capfd):
    monkeypatch.setattr(logging.root, "handlers", [])
    quantized(trained[1], trained[0])
    assert logging.root.handlers == []
    assert "WARNING" not in capfd.readouterr().err


@pytest.fixture(scope="module")
def int8(trained, tmp_path_factory):
    folder = tmp_path_factory.mktemp("int8")
    return folder, command("export", "--model", trained[1], "--precision", "int8", "--data", trained[0], "-o", folder)


def test_an_int8_export_reports_the_accuracy_that_eval_finds(int8, trained):
    folder, result = int8
    accuracy = {"source": load(trained[1]).evaluate(trained[0]), "export": load(folder).evaluate(trained[0])}
    assert result["accuracy"] == {name: scores["accuracy"] for name, scores in accuracy.items()}
    assert (result["format"], result["samples"]) == ("onnx", accuracy["source"]["samples"])
    assert result["agreement"] > 0.9


def test_every_weight_product_of_an_int8_export_is_in_integers_that_cannot_overflow(int8):
    graph = onnx.load(int8[0] / "image_tower.onnx").graph
    weights = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer}
    products = [node for node in graph.node if node.op_type.startswith("MatMul") and node.input[1] in weights]
    assert [node.op_type for node in products] == ["MatMulInteger"] * 12
    # Without VNNI, two products of a weight and a byte are added in 16 bits.
    assert all(2 * 255 * int(np.abs(weights[node.input[1]]).max()) < 2**15 for node in products)


def test_an_int8_vector_does_not_depend_on_the_other_pictures(int8):
    model = load(int8[0])
    np.testing.assert_array_equal(model.encode_images(PHOTOS)[:1], model.encode_images(PHOTOS[:1]))


def test_an_export_spares_a_sensitive_layer(one_bad_layer, trained):
    result = command("export", "--model", one_bad_layer, "--precision", "int8", "--data", trained[0])
    assert "transformer.layers.0.linear1" in result["spared_layers"]


def test_an_export_that_falls_short_is_not_written(many_bad_layers, trained, int8):
    earlier = snapshot(shutil.copytree(int8[0], "export"))
    error = command_refused("export", "--model", many_bad_layers, "--precision", "int8", "--data", trained[0])
    assert "loses too much in int8" in error
    assert snapshot("export") == earlier


@pytest.mark.parametrize(
    ("samples", "changed", "lost", "passes"),
    [(20, 1, 1, True), (20, 2, 0, False), (500, 15, 5, True), (500, 16, 0, False), (500, 6, 6, False)],
)
def test_how_many_answers_may_change(samples, changed, lost, passes):
    accuracy = {"source": 0.9, "export": 0.9 - lost / samples}
    check = {"samples": samples, "agreement": 1 - changed / samples, "accuracy": accuracy}
    assert (int8_export._answer_shortfall(check) is None) == passes


def test_an_int8_export_is_checked_on_captions_too(trained):
    rows = [f"{path},一张{path.parent.name}" for path in sorted(SAMPLE_DATA.glob("*/0*.png"))]
    Path("captions.csv").write_text("\n".join(["image,caption", *rows]), encoding="utf-8")
    command("convert", "captions.csv", "--valid-fraction", 0.2)
    result = command("export", "--model", trained[1], "--precision", "int8")
    recall = load(trained[1]).evaluate()["image_to_text"]["r1"]
    assert result["accuracy"]["source"] == recall > 0.5


def test_int8_needs_onnx_and_data(trained):
    error = command_refused("export", "--model", trained[1], "--precision", "int8", "--format", "paddle")
    assert "needs ONNX Runtime" in error
    assert "checked on your own images" in error
