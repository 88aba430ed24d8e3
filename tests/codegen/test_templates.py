"""Shapes large enough to reach each path of the templates.

The operands are small integers, so every sum is exact and any difference is a fault.
"""

import pytest
import torch
import torch.nn.functional as F

import taper
from tests.codegen.support import integers


def check(function, x, weight, frozen):
    expected = function(x, weight)
    if frozen:
        actual = taper.compile(lambda x: function(x, weight), (x,), threads=3)(x)
    else:
        actual = taper.compile(function, (x, weight), threads=3)(x, weight)
    assert torch.equal(actual, expected)


@pytest.mark.parametrize("frozen", [False, True])
@pytest.mark.parametrize(
    ("rows", "depth", "columns"),
    [
        (1, 515, 1000),  # one wide row, with a partial last panel
        (49, 1030, 131),  # tiles of two heights, and prefetching
        (601, 67, 24),  # several blocks, over panels packed ahead
        (300, 700, 70),
        (7, 9001, 19),  # a depth that is summed in runs
    ],
)
@pytest.mark.parametrize("layout", ["rows", "columns", "transposed input"])
def test_matrix_products(rows, depth, columns, layout, frozen):
    x, weight = integers(rows, depth), integers(depth, columns)
    if layout == "rows":
        check(lambda x, w: torch.relu(x @ w), x, weight, frozen)
    elif layout == "columns":
        check(lambda x, w: F.linear(x, w), x, weight.T.contiguous(), frozen)
    else:
        check(lambda x, w: x.T @ w, x.T.contiguous(), weight, frozen)


def test_one_product_serves_every_size():
    def function(x, w):
        return F.linear(x, w)

    rows, depth, columns = torch.export.dims("rows", "depth", "columns")
    program = taper.compile(
        function,
        (integers(5, 6), integers(7, 6)),
        dynamic_shapes=({0: rows, 1: depth}, {0: columns, 1: depth}),
        threads=3,
    )
    for m, k, n in [(1, 1, 1), (6, 8, 16), (7, 9, 17), (259, 35, 9), (530, 4, 100), (3, 2051, 33)]:
        x, w = integers(m, k), integers(n, k)
        assert torch.equal(program(x, w), function(x, w)), (m, k, n)


@pytest.mark.parametrize("stride", [1, 2])
def test_frozen_weights_serve_every_number_of_rows(stride):
    weight = integers(70, 20, 1)

    def function(x):
        return F.conv1d(x, weight, stride=stride) + x[:, :1, ::stride]

    shapes = ({0: torch.export.Dim.AUTO, 2: torch.export.Dim.AUTO},)
    program = taper.compile(function, (integers(2, 20, 9),), dynamic_shapes=shapes, threads=3)
    for batch, length in [*((1, length) for length in range(3, 60)), (3, 401)]:
        x = integers(batch, 20, length)
        assert torch.equal(program(x), function(x)), (batch, length)


@pytest.mark.parametrize("stride", [64, 32, 22, 16])
def test_dynamic_rows_that_are_expected_to_be_few(stride):
    weight = integers(9, 40)

    def function(x):
        return x[::stride] @ weight

    shapes = ({0: torch.export.Dim.AUTO},)
    program = taper.compile(function, (integers(200, 9),), dynamic_shapes=shapes)
    for rows in range(2, 12):
        x = integers(rows * stride, 9)
        assert torch.equal(program(x), function(x)), rows


@pytest.mark.parametrize("frozen", [False, True])
@pytest.mark.parametrize(
    ("channels", "features", "window", "options"),
    [
        (3, 20, 7, {"stride": 2, "padding": 3}),  # the input keeps its own order
        (70, 90, 3, {"padding": 1, "stride": (1, 2)}),
        (1100, 5, 3, {"dilation": 2}),  # runs inside the loops over the window
        (400, 5, 5, {"dilation": 2}),  # runs of several taps
        (24, 40, 3, {"padding": 2, "dilation": 2, "groups": 2}),
        (36, 36, 5, {"padding": 2, "groups": 36}),
        (12, 24, 3, {"stride": 2, "groups": 12}),
    ],
)
def test_convolutions(channels, features, window, options, frozen):
    weight = integers(features, channels // options.get("groups", 1), window, window)
    x = integers(2, channels, 19, 23)
    check(lambda x, w: F.conv2d(x, w, **options), x, weight, frozen)


@pytest.mark.parametrize("shape", [(3_000_001,), (400_001, 9)])
def test_long_sums_keep_their_small_terms(shape):
    x = torch.full(shape, 0.1)
    actual = taper.compile(lambda x: x.sum(0), (x,))(x)
    assert torch.equal(actual, x.double().sum(0).float())


def test_long_products_keep_their_small_terms():
    x = torch.rand(2**21, generator=torch.Generator().manual_seed(0))
    actual = taper.compile(lambda x: x @ x, (x,))(x)
    torch.testing.assert_close(actual, (x.double() @ x.double()).float(), rtol=1e-5, atol=0)


@pytest.mark.parametrize(
    "function", [lambda x, i: x[i][0], lambda x, i: (i // (i - 99))[:1]], ids=["index", "divisor"]
)
def test_a_bad_element_raises_even_if_it_is_sliced_away(function):
    x = torch.arange(5.0)
    program = taper.compile(function, (x, torch.tensor([1, 2])))
    with pytest.raises(taper.Error, match=r"99|zero"):
        program(x, torch.tensor([1, 99]))


@pytest.mark.parametrize(
    "view",
    [lambda x: F.pad(x, (1, 1), mode="reflect"), lambda x: x.reshape(14, 15).T.reshape(1, -1)],
    ids=["reflect", "shuffle"],
)
def test_a_long_chain_of_views_compiles(view):
    def function(x):
        for _ in range(60):
            x = view(x)
        return x

    x = torch.arange(210.0).unsqueeze(0)
    assert torch.equal(taper.compile(function, (x,))(x), function(x))


def test_a_long_chain_of_shared_values_compiles():
    def function(x):
        for step in range(120):
            x = torch.maximum(x, x.flip(0) - step) + x.T.clamp(-1, 1)
        return x

    x = integers(9, 9)
    assert torch.equal(taper.compile(function, (x,))(x), function(x))
