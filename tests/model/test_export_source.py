import numpy as np
import paddle
import pytest

from ernie_vil_ft.model.export_source import SteadyNorm, float64_norm, patch_tokens
from ernie_vil_ft.model.storage import build_tiny


def outputs(offset, scale=1.0):
    """Of the stock norm and the two forms."""
    tower = build_tiny(["a"], 8, seed=0).network.image.module
    table = tower.positional_embedding.weight
    large = offset * paddle.randn([64])
    large -= large.mean()
    table.set_value(scale * table + large)
    if offset:
        tower.ln_pre.weight.set_value(paddle.full([64], large.numpy().std()))
    else:
        tower.ln_pre.weight.set_value(1 + 0.1 * paddle.randn([64]))
    tower.ln_pre.bias.set_value(0.1 * paddle.randn([64]) - large)
    pixels = paddle.randn([2, 3, 32, 32])
    tokens = patch_tokens(tower, pixels)
    return tower.forward_pre(pixels).numpy(), float64_norm(tower, tokens).numpy(), SteadyNorm(tower)(tokens).numpy()


@pytest.mark.parametrize("scale", [0, 1, 30])
def test_both_forms_equal_the_stock_norm(scale):
    stock, exact, steady = outputs(0, scale)
    np.testing.assert_allclose([exact, steady], [stock, stock], atol=1e-5)


def test_the_steady_form_holds_where_the_stock_norm_loses_digits():
    stock, exact, steady = outputs(1000)
    assert np.abs(steady - exact).max() < 1e-5 < 1e-4 < np.abs(stock - exact).max()
