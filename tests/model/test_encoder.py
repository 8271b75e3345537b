import numpy as np
import paddle
import pytest

from ernie_vil_ft.model import fast_vision
from ernie_vil_ft.model.encoder import unit
from ernie_vil_ft.model.tiny import build_tiny

TEXTS = ["一只猫在草地上跑", "狗", "a red apple", "猫"]


@pytest.fixture
def encoder():
    built = build_tiny(TEXTS, text_length=8, seed=0)
    built.network.eval()
    return built


@pytest.mark.parametrize("batch", [1, 5])
def test_the_fast_image_tower_equals_the_stock_one(encoder, batch):
    # Fresh blocks are copies of each other, with biases of 0, which would hide a mix-up.
    for parameter in encoder.network.vision_model.parameters():
        parameter.set_value(parameter + 0.1 * paddle.randn(parameter.shape))
    pixels = paddle.randn([batch, 3, 32, 32])
    fast = fast_vision.image_features(encoder.network.vision_model, pixels)
    np.testing.assert_allclose(fast.numpy(), encoder.network.get_image_features(pixels).numpy(), atol=1e-4)


def test_sorted_and_padded_texts_equal_the_stock_model_one_by_one(encoder):
    ids = [encoder.tokenizer(text, max_length=8, truncation=True)["input_ids"] for text in TEXTS]
    stock = np.concatenate([encoder.network.get_text_features(paddle.to_tensor([one])).numpy() for one in ids])
    np.testing.assert_allclose(encoder.embed_texts(TEXTS), unit(stock), atol=1e-5)
