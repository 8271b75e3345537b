import numpy as np
import paddle
import pytest

from ernie_vil_ft.model.first_norm import Float64Norm, SteadyNorm, first_norm_as
from ernie_vil_ft.model.tiny import build_tiny


def outputs(offset, scale=1.0):
    """Of the stock norm, the two forms, and the stock one again."""
    tower = build_tiny(["a"], 8, seed=0).network.vision_model
    table, pixels = tower.positional_embedding.weight, paddle.randn([2, 3, 32, 32])
    large = offset * paddle.randn([64])
    large -= large.mean()
    table.set_value(scale * table + large)
    tower.ln_pre.weight.set_value(
        1 + 0.1 * paddle.randn([64]) if not offset else paddle.full([64], large.numpy().std())
    )
    tower.ln_pre.bias.set_value(0.1 * paddle.randn([64]) - large)
    found = [tower.forward_pre(pixels).numpy()]
    for form in (Float64Norm, SteadyNorm):
        with first_norm_as(form, tower):
            found.append(tower.forward_pre(pixels).numpy())
    return *found, tower.forward_pre(pixels).numpy()


@pytest.mark.parametrize("scale", [0, 1, 30])
def test_both_forms_equal_the_stock_norm(scale):
    stock, exact, steady, again = outputs(0, scale)
    np.testing.assert_allclose([exact, steady], [stock, stock], atol=1e-5)
    np.testing.assert_array_equal(again, stock)


def test_the_steady_form_holds_where_the_stock_norm_loses_digits():
    stock, exact, steady, _ = outputs(1000)
    assert np.abs(steady - exact).max() < 1e-5 < 1e-4 < np.abs(stock - exact).max()
