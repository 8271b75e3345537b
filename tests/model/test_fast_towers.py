import numpy as np
import paddle
import pytest
from paddlenlp.transformers import ErnieViLConfig, ErnieViLModel

from ernie_vil_ft.formats.model_shape import tiny_config
from ernie_vil_ft.model import fast_towers
from ernie_vil_ft.model.dual_encoder import DualEncoder
from ernie_vil_ft.model.tuning import prepare_for_tuning
from ernie_vil_ft.settings.train import ResolvedSettings

IDS = [[1, 5, 6, 7, 2], [1, 8, 2, 0, 0], [1, 9, 9, 2, 0]]
LORA = {"tune": "lora", "lora_rank": 4, "lora_alpha": 12}


def shaken(activation, **settings):
    paddle.seed(0)
    config = tiny_config(10)
    config["vision_config"]["hidden_act"] = activation
    network = ErnieViLModel(ErnieViLConfig(**config))
    prepare_for_tuning(DualEncoder(network), ResolvedSettings(**{"tune": "full", "layer_decay": 1.0, **settings}))
    # Fresh blocks are copies of each other, with biases of 0, which would hide a mix-up.
    for parameter in network.parameters():
        parameter.set_value(parameter + 0.1 * paddle.randn(parameter.shape))
    return network


def fast(network, pixels, ids):
    texts = network.text_model.pooler(fast_towers.text_states(network.text_model, ids))
    return paddle.concat([fast_towers.image_features(network.vision_model, pixels), texts])


def stock(network, pixels, ids):
    return paddle.concat([network.get_image_features(pixels), network.get_text_features(ids)])


@pytest.mark.parametrize(
    ("activation", "settings", "recompute"),
    [
        ("quick_gelu", {}, False),
        ("gelu", {}, True),
        ("gelu", LORA, False),
        ("quick_gelu", LORA, True),
        ("gelu", {"image_blocks": 1, "text_blocks": 1}, False),
    ],
)
def test_outputs_and_gradients_equal_the_stock_models(activation, settings, recompute):
    network = shaken(activation, **settings)
    pixels, ids, push = paddle.randn([5, 3, 32, 32]), paddle.to_tensor(IDS), paddle.randn([8, 64])
    found, tuned = [], {name: one for name, one in network.named_parameters() if not one.stop_gradient}
    frozen_norms = [
        one
        for layer in network.sublayers()
        for one in layer.parameters()
        if isinstance(layer, paddle.nn.LayerNorm) and one.stop_gradient
    ]
    for towers in (stock, fast):
        network.clear_gradients()
        for one in frozen_norms:
            # The stock CPU gradient through a norm is right only if the norm has a gradient of its own.
            one.stop_gradient = towers is fast
        features = towers(network, pixels, ids)
        features.backward(push)
        gradients = {name: one.grad.numpy().copy() for name, one in tuned.items() if one.grad is not None}
        found.append({"features": features.numpy(), **gradients})
        network.vision_model.transformer.enable_recompute = network.text_model.encoder.enable_recompute = recompute
    assert found[0].keys() == found[1].keys() and len(found[0]) > 30
    for name, expected in found[0].items():
        np.testing.assert_allclose(found[1][name], expected, atol=1e-4, err_msg=name)


@pytest.mark.parametrize("batch", [1, 3])
def test_inference_equals_the_stock_models_and_drops_nothing(batch):
    network = shaken("quick_gelu", dropout=0.5)
    inputs = (network, paddle.randn([batch, 3, 32, 32]), paddle.to_tensor(IDS[:batch]))
    with paddle.no_grad():
        dropped = fast(*inputs).numpy()
        network.eval()
        np.testing.assert_allclose(fast(*inputs).numpy(), stock(*inputs).numpy(), atol=1e-4)
        assert (np.abs(dropped - fast(*inputs).numpy()).max(axis=1) > 0.05).all()


def test_patch_dropout_keeps_the_class_token_and_distinct_patches_of_the_same_image():
    states = paddle.arange(3 * 9, dtype="float32").reshape([3, 9, 1])
    kept = fast_towers._drop_patches(states, 0.5).numpy()[..., 0].astype(int)
    assert kept[:, 0].tolist() == [0, 9, 18]
    assert [len(set(tokens)) for tokens in kept] == [5, 5, 5]
    assert (kept // 9 == np.arange(3)[:, None]).all()
