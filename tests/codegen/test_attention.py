"""The template for attention, against float64."""

import pytest
import torch
import torch.nn.functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel

import taper
from tests.codegen.support import compile_for, launch, normal


def draw(batch, queries, keys, depth, columns):
    return (
        normal(*batch, queries, depth),
        normal(*batch, keys, depth, seed=1),
        normal(*batch, keys, columns, seed=2),
    )


def check(program, function, *inputs):
    actual = launch(program, "attention", *inputs)
    expected = function(*(x.double() if x.is_floating_point() else x for x in inputs))
    torch.testing.assert_close(actual, expected.float(), equal_nan=True)


@pytest.mark.parametrize("vector_bytes", [16, 32, 64])
@pytest.mark.parametrize("is_causal", [False, True])
@pytest.mark.parametrize(
    "sizes",
    [((2, 3), 48, 64, 32, 64), ((), 31, 77, 19, 83), ((1, 2), 50, 7, 8, 1), ((1,), 7, 1030, 4, 5)],
)
def test_values(sizes, is_causal, vector_bytes):
    def function(q, k, v):
        return F.scaled_dot_product_attention(q, k, v, is_causal=is_causal).transpose(-1, -2) + 1

    inputs = draw(*sizes)
    check(compile_for(vector_bytes, function, *inputs), function, *inputs)


@pytest.mark.parametrize("shape", [(2, 1, 1, 21), (9, 21), (2, 4, 9, 1)])
def test_masks_and_shared_heads(shape):
    def function(q, k, v, mask):
        return F.scaled_dot_product_attention(q, k[:, :2], v[:, :2], mask, enable_gqa=True)

    inputs = (*draw((2, 4), 9, 21, 8, 8), normal(*shape) > 0)
    check(taper.compile(function, inputs), function, *inputs)


def test_rows_that_are_not_finite():
    def function(q, k, v, bias):
        return F.scaled_dot_product_attention(q, k, v, bias)

    bias = normal(8, 40)
    bias[0], bias[1, 39], bias[2, 3], bias[3, :20] = -torch.inf, torch.nan, torch.inf, -torch.inf
    inputs = (*draw((), 8, 40, 4, 4), bias)
    check(taper.compile(function, inputs), function, *inputs)


def test_a_hidden_value_that_is_not_finite_still_counts():
    """Its weight of zero makes a NaN of it."""

    def function(q, k, v):
        return F.scaled_dot_product_attention(q, k, v, is_causal=True)

    q, k, v = draw((), 100, 100, 8, 20)
    v[99, 3], v[60, 19] = torch.inf, torch.nan
    with sdpa_kernel(SDPBackend.MATH):
        assert function(q, k, v)[0].isnan().sum() == 2
        check(taper.compile(function, (q, k, v)), function, q, k, v)


@pytest.mark.parametrize("is_causal", [False, True])
def test_one_program_serves_every_size(is_causal):
    def function(q, k, v):
        return F.scaled_dot_product_attention(q, k, v, is_causal=is_causal)

    batch, queries, keys = torch.export.dims("batch", "queries", "keys")
    shapes = ({0: batch, 1: queries}, {0: batch, 1: keys}, {0: batch, 1: keys})
    program = taper.compile(function, draw((2,), 9, 11, 16, 24), dynamic_shapes=shapes, threads=3)
    for count, *lengths in [(1, 1, 1), (3, 25, 70), (2, 130, 16), (1, 5, 600)]:
        check(program, function, *draw((count,), *lengths, 16, 24))


def test_many_keys_keep_their_small_weights():
    def function(q, k, v):
        return F.scaled_dot_product_attention(q, k, v)

    q, k, v = torch.ones(6, 1), torch.full((1 << 17, 1), -2.3), torch.ones(1 << 17, 1)
    k[0] = 0
    check(taper.compile(function, (q, k, v)), function, q, k, v)
