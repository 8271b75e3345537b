import os
import pickle
from pathlib import Path

import numpy as np
import paddle
import pytest

import released_layout
from ernie_vil_ft import load
from ernie_vil_ft.formats.pickled_weights import read_pickled_weights
from support import refused

FILE = Path("model_state.pdparams")


class Call:
    def __init__(self, function, *arguments):
        self.call = (function, arguments)

    def __reduce__(self):
        return self.call


def arrays():
    weights = released_layout.weights(width=4, blocks=1)
    del weights["StructuredToParameterName@@"]
    return weights


def assert_read_as(expected):
    found = read_pickled_weights(FILE)
    np.testing.assert_equal(found, expected)
    assert all(found[name].dtype == value.dtype for name, value in expected.items())


@pytest.mark.parametrize("protocol", [2, 3, 4])
def test_what_paddle_saves_is_read(protocol):
    paddle.save({name: paddle.to_tensor(value) for name, value in arrays().items()}, str(FILE), protocol=protocol)
    assert_read_as(arrays())


@pytest.mark.parametrize("protocol", [2, 4])
def test_tensors_among_plain_arrays_are_read(protocol):
    plain = {"turned": np.arange(6.0).reshape(2, 3).T, "half": np.ones((), "f2"), "ids": np.arange(3)}
    paddle.save({**plain, "tensor": paddle.ones([2])}, str(FILE), protocol=protocol)
    assert_read_as({**plain, "tensor": np.ones(2, "f4")})


def test_a_sliced_array_is_joined_as_paddle_joins_it():
    layout = {"big": {"OriginShape": (2, 3), "slices": ["big@@.0", "big@@.1"]}}
    stored = {"big@@.0": np.arange(4.0), "big@@.1": np.arange(4.0, 6), "UnpackBigParamInfor@@": layout}
    FILE.write_bytes(pickle.dumps(stored, protocol=2))
    assert_read_as(paddle.load(str(FILE), return_numpy=True))


def test_arrays_of_numpy_2_are_read():
    FILE.write_bytes(pickle.dumps(arrays(), protocol=3).replace(b"numpy.core.", b"numpy._core."))
    assert_read_as(arrays())


@pytest.mark.parametrize(
    "value",
    [
        Call(os.mkdir, "ran"),
        Call(eval, "open('ran', 'w')"),
        Call(np.save, "ran", 1),
        Call(np.ndarray, (1,), "O", bytes(8)),
        np.array([None]),
        "text",
    ],
)
def test_a_model_that_holds_more_than_arrays_is_refused_and_nothing_runs(value):
    folder = released_layout.build(Path("model"), width=4, blocks=1)
    (folder / FILE).write_bytes(pickle.dumps({**arrays(), "extra": value}, protocol=4))
    assert "cannot be read as weights" in refused(load(folder).encode_texts, "猫")
    assert not list(Path().glob("ran*"))
