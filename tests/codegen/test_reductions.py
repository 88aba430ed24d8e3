"""Reductions, products with a vector and transpositions that are large enough to be tiled.

The operands are small integers, so every sum is exact and any difference is a fault.
"""

import pytest
import torch
import torch.nn.functional as F

import taper
from tests.codegen.support import compile_for, integers, launch

WIDTHS = pytest.mark.parametrize("vector_bytes", [16, 32, 64])


def check(program, function, *inputs, kernel=""):
    expected = function(*inputs)
    actual = launch(program, kernel, *inputs)
    torch.testing.assert_close(actual, expected, rtol=0, atol=0, equal_nan=True)


@WIDTHS
@pytest.mark.parametrize(
    ("shape", "axes"),
    [
        ((70_001,), (0,)),  # along one row
        ((3, 5, 40_003), (1, 2)),
        ((3001, 37), (0,)),  # across the results
        ((2, 139, 4100), (1,)),  # more results than one item takes
        ((7, 45, 3, 101), (0, 1)),
    ],
)
def test_chunks(shape, axes, vector_bytes):
    def function(x):
        return x.sum(axes) + 1, x.amax(axes), x.long().sum(axes), (x > 2).any(axes)

    x = integers(*shape)
    x.view(-1)[-1] = 9
    check(compile_for(vector_bytes, function, x), function, x, kernel="totals")


def test_chunks_keep_what_is_not_finite():
    def function(x):
        return x.sum(0), x.amax(0), x.amin(0), x.amax()

    x = integers(3001, 37)
    x[3000, 0], x[0, 1], x[5, 36], x[2999, 36] = torch.nan, torch.inf, torch.inf, -torch.inf
    check(taper.compile(function, (x,)), function, x, kernel="totals")


def test_a_product_does_not_overflow_in_a_later_chunk():
    def function(x):
        return x.prod(0)

    x = torch.full((1000, 64), 10.0)
    x[0] = 0
    check(taper.compile(function, (x,)), function, x)


def test_the_totals_of_a_broadcast_take_little_memory():
    def function(a, b):
        return (a[:, None] - b).abs().sum(0)

    a, b = integers(20_000), integers(20_001)
    with taper.profile() as profile:
        result = taper.compile(function, (a, b))(a, b)
    assert torch.equal(result, function(a, torch.arange(-3, 4))[b.long() + 3])
    assert max(each.bytes for each in profile.launches) < 10 << 20


def test_chunks_of_any_size():
    def function(x):
        return x.sum(0), x.sum()

    program = taper.compile(
        function, (integers(5, 600),), dynamic_shapes=({0: torch.export.Dim("n")},)
    )
    for rows in [0, 1, 63, 64, 65, 1000]:
        check(program, function, integers(rows, 600))


def test_a_sum_does_not_depend_on_the_threads():
    x = torch.randn(3001, 370, generator=torch.Generator().manual_seed(0))
    alone, shared = (
        taper.compile(lambda x: (x.sum(0), x.sum()), (x,), threads=threads)(x) for threads in (1, 3)
    )
    torch.testing.assert_close(alone, shared, rtol=0, atol=0)


@WIDTHS
@pytest.mark.parametrize(("rows", "depth"), [(3, 5), (203, 515), (4100, 70), (2, 40_003)])
def test_products_with_a_vector(rows, depth, vector_bytes):
    def function(matrix, right, left):
        return (matrix @ right).relu(), left @ matrix, F.linear(right.T, matrix), matrix.T @ left.T

    inputs = integers(rows, depth), integers(depth, 1), integers(1, rows)
    check(compile_for(vector_bytes, function, *inputs), function, *inputs)


def test_groups_of_one_feature():
    def function(x, w):
        return F.conv2d(x, w, groups=20), F.conv2d(
            x, x[:, :, :9, :9].reshape(20, 6, 9, 9)[:, :3], groups=20
        )

    inputs = integers(2, 60, 13, 17), integers(20, 3, 3, 3)
    check(taper.compile(function, inputs), function, *inputs, kernel="depthwise")


@WIDTHS
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.int8, torch.bfloat16])
def test_transpositions(dtype, vector_bytes):
    def function(x, y):
        return x.transpose(1, 2).contiguous(), y + x.permute(2, 0, 1)

    inputs = integers(3, 147, 45).to(dtype), integers(45, 3, 147).to(dtype)
    check(compile_for(vector_bytes, function, *inputs), function, *inputs)


def test_transpositions_of_any_size():
    def function(x):
        return x.T.contiguous()

    shapes = (dict(enumerate(torch.export.dims("rows", "columns"))),)
    program = taper.compile(function, (integers(5, 6),), dynamic_shapes=shapes)
    for shape in [(0, 4), (1, 1), (16, 32), (17, 131), (259, 3)]:
        check(program, function, integers(*shape))
