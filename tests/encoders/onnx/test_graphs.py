"""The graphs against stock PaddleNLP, on small random models of each shape that a config can ask for."""

import numpy as np
import onnx
import paddle
import pytest
from paddlenlp.transformers import ErnieViLConfig, ErnieViLModel

from ernie_vil_ft.core.vectors import l2_normalize
from ernie_vil_ft.encoders.onnx.graphs import image_graph, text_graph
from ernie_vil_ft.encoders.onnx.runtime import open_onnx_tower
from ernie_vil_ft.model.dual_encoder import DualEncoder
from ernie_vil_ft.model.export_source import exact_image_vectors, image_weights, text_weights
from support import refused

SHAPE = {"hidden_size": 16, "intermediate_size": 24, "num_hidden_layers": 2, "num_attention_heads": 2}


def random_network(activation, **text_options):
    paddle.seed(0)
    text = {**SHAPE, "hidden_act": activation, "vocab_size": 20, "max_position_embeddings": 9, **text_options}
    vision = {**SHAPE, "hidden_act": activation, "image_size": 12, "patch_size": 4}
    network = ErnieViLModel(ErnieViLConfig(text_config=text, vision_config=vision))
    for param in network.parameters():
        param.set_value(param + 0.3 * paddle.randn(param.shape))
    network.eval()
    return DualEncoder(network)


def opened(graph, folder):
    onnx.checker.check_model(graph, full_check=True)
    onnx.save(graph, folder / "graph.onnx")
    return open_onnx_tower(folder / "graph.onnx")


@pytest.mark.parametrize("activation", ["gelu", "quick_gelu", "relu", "silu", "swish"])
def test_the_image_graph_equals_the_stock_tower(activation, tmp_path):
    network = random_network(activation)
    pixels = paddle.randn([3, 3, 12, 12])
    found = opened(image_graph(image_weights(network), 12), tmp_path)(pixels.numpy())
    np.testing.assert_allclose(found, l2_normalize(network.stock.get_image_features(pixels).numpy()), atol=1e-5)


@pytest.mark.parametrize("options", [{}, {"type_vocab_size": 2}, {"use_task_id": True, "task_id": 2}])
def test_the_text_graph_equals_the_stock_tower(options, tmp_path):
    network = random_network("gelu", **options)
    ids = np.array([[1, 5, 6, 7, 2], [1, 9, 2, 0, 0]], dtype=np.int64)
    found = opened(text_graph(text_weights(network)), tmp_path)(ids)
    stock = network.stock.get_text_features(paddle.to_tensor(ids)).numpy()
    np.testing.assert_allclose(found, l2_normalize(stock), atol=1e-5)


def test_the_reference_of_an_export_is_the_stock_tower():
    network = random_network("quick_gelu")
    pixels = paddle.randn([3, 3, 12, 12])
    stock = l2_normalize(network.stock.get_image_features(pixels).numpy())
    np.testing.assert_allclose(exact_image_vectors(network, pixels.numpy()), stock, atol=1e-5)


def test_the_last_block_computes_one_token():
    graph = onnx.shape_inference.infer_shapes(image_graph(image_weights(random_network("gelu")), 12), data_prop=True)
    tokens = {value.name: value.type.tensor_type.shape.dim[1:2] for value in graph.graph.value_info}
    assert tokens["transformer.layers.1.linear1"][0].dim_value == 1
    assert tokens["transformer.layers.0.linear1"][0].dim_value == 10


def test_an_unknown_activation_is_an_error():
    assert '"mish"' in refused(image_graph, image_weights(random_network("mish")), 12)
