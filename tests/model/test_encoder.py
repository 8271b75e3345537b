import numpy as np
import paddle
import pytest

from ernie_vil_ft.core.vectors import l2_normalize
from ernie_vil_ft.model.storage import build_tiny

TEXTS = ["一只猫在草地上跑", "狗", "a red apple", "猫"]


@pytest.fixture
def encoder():
    built = build_tiny(TEXTS, text_length=8, seed=0)
    built.network.eval()
    return built


def test_sorted_and_padded_texts_equal_the_stock_model_one_by_one(encoder):
    ids = [encoder.tokenizer(text, max_length=8, truncation=True)["input_ids"] for text in TEXTS]
    stock = np.concatenate([encoder.network.stock.get_text_features(paddle.to_tensor([one])).numpy() for one in ids])
    np.testing.assert_allclose(encoder.embed_texts(TEXTS), l2_normalize(stock), atol=1e-5)
