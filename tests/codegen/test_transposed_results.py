"""A contraction whose result lies in another order is transposed by a second kernel."""

import pytest
import torch
import torch.nn.functional as F

import taper


def filter_gradient(grad, x):
    shape = (
        grad.shape[1],
        x.shape[1],
        *(a - b + 1 for a, b in zip(x.shape[2:], grad.shape[2:], strict=True)),
    )
    return torch.nn.grad.conv2d_weight(x, shape, grad)


@pytest.mark.parametrize("order", [torch.contiguous_format, torch.channels_last], ids=str)
@pytest.mark.parametrize(
    ("function", "shapes"),
    [
        (F.conv2d, [(3, 9, 9, 9), (37, 9, 3, 3)]),
        (filter_gradient, [(2, 37, 7, 8), (2, 19, 9, 10)]),
        (filter_gradient, [(9, 70, 7, 7), (9, 67, 7, 7)]),
    ],
)
def test_values(function, shapes, order):
    # Small integers, so that every sum is exact.
    inputs = [torch.randint(-3, 4, each).float().to(memory_format=order) for each in shapes]
    program = taper.compile(lambda *xs: function(*xs).contiguous(), tuple(inputs))
    with taper.profile() as profile:
        assert program(*inputs).equal(function(*inputs))
    assert profile.launches[-1].kernel.startswith("map")
