import numpy as np
import paddle
import pytest
from paddlenlp.transformers.clip.modeling import clip_loss

from ernie_vil_ft.training.loss import contrastive_loss


def loss_and_gradient(function, vectors):
    tensor = paddle.to_tensor(vectors, "float32", stop_gradient=False)
    loss = function(tensor)
    loss.backward()
    return float(loss), tensor.grad.numpy()


def test_with_no_repeats_it_is_the_stock_loss():
    images, texts = np.random.default_rng(0).normal(size=(2, 6, 8))
    normalize, texts = paddle.nn.functional.normalize, paddle.to_tensor(texts, "float32")
    ours = loss_and_gradient(lambda own: contrastive_loss(own, texts, 20.0, paddle.eye(6)), images)
    stock = loss_and_gradient(lambda own: clip_loss(20 * normalize(texts) @ normalize(own).T), images)
    assert ours[0] == pytest.approx(stock[0], abs=1e-4)
    np.testing.assert_allclose(ours[1], stock[1], atol=1e-4)


def test_a_perfect_model_scores_zero_however_often_captions_repeat():
    matches = paddle.to_tensor(np.eye(16, dtype="float32")[np.arange(128) % 16])
    assert float(contrastive_loss(matches, paddle.eye(16), 30.0, matches)) < 1e-6
    assert float(contrastive_loss(paddle.roll(matches, 1, axis=1), paddle.eye(16), 30.0, matches)) > 20


def test_a_batch_with_no_negative_has_no_loss_and_no_nan():
    texts = paddle.ones([1, 4])
    loss, gradient = loss_and_gradient(
        lambda own: contrastive_loss(own, texts, 100.0, paddle.ones([3, 1])), np.eye(3, 4)
    )
    assert loss == pytest.approx(0, abs=1e-6)
    np.testing.assert_allclose(gradient, 0, atol=1e-6)
