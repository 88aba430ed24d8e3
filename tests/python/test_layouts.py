"""Sources whose values depend on their inputs' strides."""

import pytest
import torch

import taper


def through_reshape(x):
    x.reshape(-1).add_(1)
    return x * 2


def through_contiguous(x):
    return x.contiguous().add_(1) * 2


def through_to(x):
    return x.to(memory_format=torch.contiguous_format).add_(1) * 2


def read_through_flatten(x):
    flat = x.flatten()
    x.add_(1)
    return flat * 2


def intermediate_through_reshape(x):
    y = x * 2
    with torch.no_grad():
        torch.neg(x.reshape(-1), out=y.reshape(-1))
    return y


def intermediate_through_contiguous(x):
    y = x * 2
    y.contiguous().add_(1)
    return y


def strided_input(x):
    return x.as_strided((2,), (1,)) * 2


def strided_intermediate(x):
    return (x * 2).as_strided((2,), (1,))


def assert_agrees(program, function, x):
    copy = x.clone()
    torch.testing.assert_close((program(x), x), (function(copy), copy))


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize(
    "function",
    [
        through_reshape,
        through_contiguous,
        through_to,
        read_through_flatten,
        intermediate_through_reshape,
        intermediate_through_contiguous,
        strided_input,
        strided_intermediate,
    ],
)
def test_only_the_traced_layout_is_taken(function, transposed):
    traced, other = torch.randn(2, 3), torch.randn(3, 2).t()
    if transposed:
        traced, other = other, traced
    program = taper.compile(function, (traced.clone(),))
    assert_agrees(program, function, traced)
    with pytest.raises(taper.Error, match=r"'x' has strides .* depends on its layout"):
        program(other)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x.add_(1).reshape(-1) * 2,
        lambda x: x[1].add_(1) * 2,
        lambda x: (x * 2).reshape(-1).relu_(),
        lambda x: x.contiguous().as_strided((2,), (1,)),
    ],
)
def test_any_layout_where_it_cannot_show(function):
    assert_agrees(taper.compile(function, (torch.randn(2, 3),)), function, torch.randn(3, 2).t())


def test_other_arguments_stay_free():
    x, y = torch.randn(2, 3), torch.randn(3, 2).t()
    program = taper.compile(lambda x, y: strided_input(x).sum() + y, (x, y.contiguous()))
    torch.testing.assert_close(program(x, y), strided_input(x).sum() + y)


@pytest.mark.parametrize("stage", ["core", "linalg"])
def test_rule_survives_in_files(stage, tmp_path):
    x = torch.randn(2, 3)
    taper.lower(through_reshape, (x,), to=stage).save(tmp_path / "f.mlir")
    taper.compile(tmp_path / "f.mlir").save(tmp_path / "f.taper")
    program = taper.load(tmp_path / "f.taper")
    assert_agrees(program, through_reshape, x)
    with pytest.raises(taper.Error, match=r"strides \[6, 2\], but must have strides \[3, 1\]"):
        program(torch.randn(2, 6)[:, ::2].numpy())


def test_example_with_gaps_is_refused():
    with pytest.raises(taper.UnsupportedError, match=r"argument x.*gaps"):
        taper.compile(through_reshape, (torch.randn(2, 6)[:, :3],))
