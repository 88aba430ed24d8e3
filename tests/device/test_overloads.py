"""A definition reaches the device in all its overloads, with no line for any of them."""

import itertools
import math

import pytest
import torch

from taper import _compiler
from tests.device.support import check

aten = torch.ops.aten
FLOATS = [torch.float16, torch.bfloat16, torch.float32, torch.float64]
INTEGERS = [torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64]
SPECIAL = [math.nan, math.inf, -math.inf, 0.0, -0.0, 1.0, -1.0, 0.5, -2.5, 7.75]


def pairs(dtype):
    """Every two special values, in one tensor that is transposed and one that has gaps."""
    values = torch.tensor(SPECIAL if dtype.is_floating_point else [0, 1, -1, 2, 100]).to(dtype)
    x, y = torch.meshgrid(values, values, indexing="ij")
    return x.T.contiguous().T, y.repeat_interleave(2, 1)[:, ::2]


def outs(like, dtype):
    """One to resize, one that fits and one with gaps."""
    gaps = torch.zeros(*like.shape, 2, dtype=dtype)[..., 0]
    return torch.zeros(0, dtype=dtype), torch.zeros(like.shape, dtype=dtype), gaps


@pytest.mark.parametrize("dtype", FLOATS + INTEGERS, ids=str)
def test_trunc(dtype):
    for x in pairs(dtype):
        actual, expected = check(aten.trunc.default, x, rtol=0, atol=0)
        assert actual.cpu()[x == x].signbit().equal(expected[x == x].signbit())
        check(aten.trunc_.default, x, rtol=0, atol=0)
        for out in outs(x, dtype):
            check(lambda x, out: aten.trunc.out(x, out=out), x, out, rtol=0, atol=0)


@pytest.mark.parametrize("dtype", [*FLOATS, *INTEGERS, torch.bool], ids=str)
def test_xlogy(dtype):
    x, y = pairs(dtype)
    result = check(aten.xlogy.Tensor, x, y)[1]
    for out in outs(x, result.dtype):
        check(lambda x, y, out: aten.xlogy.OutTensor(x, y, out=out), x, y, out)
    for number, out in zip(SPECIAL, itertools.cycle(outs(x, result.dtype))):
        check(aten.xlogy.Scalar_Self, number, y)
        check(aten.xlogy.Scalar_Other, x, number)
        check(lambda x, y, out: aten.xlogy.OutScalar_Self(x, y, out=out), number, y, out)
        check(lambda x, y, out: aten.xlogy.OutScalar_Other(x, y, out=out), x, number, out)
        if dtype.is_floating_point:
            check(aten.xlogy_.Scalar_Other, y, number)
    if dtype.is_floating_point:
        check(aten.xlogy_.Tensor, x, y)
    else:
        with pytest.raises(RuntimeError, match="float32 cannot be stored in a tensor of"):
            x.to("taper").xlogy_(2)


def has_kernel(name, key):
    return torch._C._dispatch_has_kernel_for_dispatch_key(name, key)


def test_every_definition_is_reached():
    """By its own kernel, or through PyTorch's decomposition."""
    dispatched = set(torch._C._dispatch_get_all_op_names())
    names = {each.replace(".", "::", 1) for each in _compiler.defined_operators()} & dispatched
    names = {each for each in names if each.startswith("aten::")}
    own = {each for each in names if has_kernel(each, "PrivateUse1")}
    implicit = {each for each in names if has_kernel(each, "CompositeImplicitAutograd")}
    assert not own & implicit
    keys = ("CompositeExplicitAutograd", "CompositeExplicitAutogradNonFunctional")
    assert not {x for x in names - own - implicit if not any(has_kernel(x, key) for key in keys)}
    assert {"aten::trunc_", "aten::xlogy.OutScalar_Self", "aten::_foreach_trunc_"} <= own
