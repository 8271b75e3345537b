"""What using a model does on GPUs that we do not have."""

from pathlib import Path

import numpy as np
import paddle
import pytest

from ernie_vil_ft import blend, load, train
from ernie_vil_ft.model.encoder import PaddleEncoder
from ernie_vil_ft.system import hardware
from machines import V100, pretend
from support import SAMPLE_DATA, codes_of, linux_only, warned

PHOTOS = sorted((SAMPLE_DATA / "小鱼").glob("*.png"))[:8]


def with_room_for(monkeypatch, method, most):
    """Have memory run out above a batch of `most`. Returns the list of the sizes that are tried."""
    real = getattr(PaddleEncoder, method)
    sizes = []

    def limited(encoder, batch):
        sizes.append(len(batch))
        if len(batch) > most:
            raise MemoryError("ResourceExhaustedError: Out of memory error on GPU 0.")
        return real(encoder, batch)

    monkeypatch.setattr(PaddleEncoder, method, limited)
    return sizes


@pytest.mark.parametrize(
    ("method", "call", "inputs"),
    [("_image_features", "encode_images", PHOTOS), ("text_features", "encode_texts", list("一张小鱼的照片太"))],
)
def test_a_batch_is_halved_until_it_fits_and_stays_so(trained, monkeypatch, method, call, inputs):
    encode = getattr(load(trained[1]), call)
    expected = encode(inputs)
    sizes = with_room_for(monkeypatch, method, 3)
    for _ in range(2):
        np.testing.assert_allclose(encode(inputs), expected, atol=1e-5)
    assert sizes == [8, 4, *[2] * 8]


def test_no_room_for_one_input_is_a_clear_error(trained, monkeypatch):
    with_room_for(monkeypatch, "_image_features", 0)
    assert codes_of(load(trained[1]).encode_images, PHOTOS) == ["device-out-of-memory"]


@pytest.mark.any_stack
def test_an_idle_gpu_is_told_of_unless_the_cpu_was_asked_for(trained, monkeypatch):
    monkeypatch.setattr(hardware, "gpus", lambda: [V100])
    assert warned(load(trained[1]).predict(PHOTOS[0]), "The GPU is not used")
    assert not warned(load(trained[1], device="cpu").predict(PHOTOS[0]), "GPU")


@linux_only
@pytest.mark.any_stack
def test_a_gpu_must_pass_the_self_test(trained, monkeypatch):
    pretend(monkeypatch, [V100], "2.6.2")
    assert codes_of(load(trained[1]).predict, PHOTOS[0]) == ["self-test-failed"]


def test_a_blend_on_the_cpu_puts_no_weight_on_the_default_gpu(stranger, monkeypatch):
    train(model=stranger, max_steps=1, save_strategy="no", load_best_model_at_end=False)
    current = ["gpu:0"]
    places = set()
    real = paddle.Tensor.set_value

    def set_value(tensor, value):
        places.add(current[-1])
        real(tensor, value)

    monkeypatch.setattr(paddle, "get_device", lambda: current[-1])
    monkeypatch.setattr(paddle, "set_device", current.append)
    monkeypatch.setattr(paddle.Tensor, "set_value", set_value)
    blend(ratio=0.5, device="cpu")
    assert places == {"cpu"} and Path("blended/model.safetensors").exists()
