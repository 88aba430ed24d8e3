"""The inline f32 polynomials, against PyTorch in f64."""

import pytest
import torch

import taper


def floats_of_every_size():
    """Every 2,039th bit pattern, and a dense sweep of where the formulas change."""
    patterns = torch.arange(-(2**31), 2**31, 2039).int().view(torch.float32)
    special = torch.tensor([0.0, -0.0, 1.0, torch.inf, -torch.inf, torch.nan, 88.72283, 88.72284])
    return torch.cat([patterns, torch.linspace(-5, 5, 500_001), special])


@pytest.mark.parametrize("function", [torch.exp, torch.log, torch.tanh, torch.erf])
def test_within_three_ulps(function):
    x = floats_of_every_size()
    actual = taper.compile(lambda x: function(x), (x,))(x)
    exact = function(x.double())
    rounded = exact.float()

    assert torch.equal(actual.isnan(), rounded.isnan())
    assert torch.equal(actual[rounded.isinf()], rounded[rounded.isinf()])
    finite = rounded.isfinite()
    assert torch.equal(actual[finite].signbit(), rounded[finite].signbit())
    size = rounded.abs()
    ulp = torch.nextafter(size, torch.tensor(torch.inf)).double() - size
    assert ((actual - exact).abs() / ulp)[finite].max() <= 3
