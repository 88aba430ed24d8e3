"""A sort of which only the first places are read, against the whole stable sort."""

import pytest
import torch

import taper
from tests.codegen.support import integers, normal


def first_places(x, count):
    orders = (x.sort(stable=True, descending=each).indices for each in (False, True))
    return [order[:, :count] for order in orders]


def draw_lines(length):
    rising, special = torch.arange(float(length)), normal(length)
    special[::7], special[1::11], special[2::5] = torch.nan, torch.inf, -torch.inf
    return torch.stack([normal(length), integers(length), rising, -rising, rising * 0, special])


@pytest.mark.parametrize(("length", "count"), [(9, 1), (17, 2), (1000, 5), (4097, 64), (50, 0)])
@pytest.mark.parametrize("dtype", [torch.float32, torch.int64])
def test_values(length, count, dtype):
    x = draw_lines(length)
    x = x if dtype.is_floating_point else x.nan_to_num(0, 2**62, -(2**63)).to(dtype)
    program = taper.compile(lambda x: first_places(x, count), (x,))
    assert all(map(torch.equal, program(x), first_places(x, count)))


def test_one_program_serves_every_length():
    def function(x):
        return x.topk(5).values

    shapes = ({1: torch.export.Dim("length", min=5)},)
    program = taper.compile(function, (draw_lines(9),), dynamic_shapes=shapes)
    for length in [5, 6, 10, 11, 3000]:
        x = draw_lines(length)
        torch.testing.assert_close(program(x), function(x), rtol=0, atol=0, equal_nan=True)


def test_other_readers_get_the_whole_order():
    def function(x):
        order = x.sort(stable=True).indices
        return order[:, :2], torch.cond(
            x[0, 0] < 99, lambda: order[:, 900:] + 1, lambda: order[:, :100] + 2
        )

    x = draw_lines(1000)
    assert all(map(torch.equal, taper.compile(function, (x,))(x), function(x)))
