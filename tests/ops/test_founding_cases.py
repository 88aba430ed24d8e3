"""Runs the torch-dialect text of tests/cases against PyTorch."""

from pathlib import Path

import pytest
import torch
import torch.nn.functional as F

import taper
from tests.ops.harness import (
    INF,
    NAN,
    PATHS,
    SPECIAL_COLUMN,
    SPECIAL_ROW,
    Case,
    assert_same,
    bools,
    build,
    compare,
    export,
    floats,
    given,
)

aten = torch.ops.aten
FOLDER = Path(__file__).parents[1] / "cases"

#: What each file must compute.
FILES = {
    "where": Case(
        lambda *operands: [torch.where(*operands)],
        bools(1, 1, 5, 5),
        floats(1, 12, 5, 5),
        floats(),
    ),
    "broadcast_to": Case(lambda x: [x.broadcast_to(2, -1, 4)], floats(3, 1)),
    "reflection_pad2d": Case(lambda x: [F.pad(x, (2, 1, 0, 3), "reflect")], floats(1, 2, 4, 5)),
    "foreach_lerp": Case(
        lambda *x: torch._foreach_lerp(x[0:2], x[2:4], x[4:6]),
        # A weight of 1 must give the end, however far the start is.
        given([1e9, 2.0, -3.0]),
        floats(2, 2),
        floats(3),
        floats(2, 2),
        given([1.0, 0.0, 0.75]),
        floats(2, 2),
    ),
    "xlogy_trunc": Case(
        lambda x, y: [torch.xlogy(x, y), torch.trunc(x)],
        given([0.0, 0.0, -0.0, -2.7, 3e30, -INF]),
        given([NAN, 0.0, -1.0, 0.0, 2.0, 1.0]),
    ),
}


@pytest.mark.parametrize("path", [*PATHS, "tosa"])
@pytest.mark.parametrize("name", FILES)
def test_file(name, path):
    inputs = FILES[name].make_inputs()
    assert_same(build(FOLDER / f"{name}.mlir", path)(*inputs), FILES[name].function(*inputs))


def every_overload(x, y):
    both = x + torch.zeros_like(y)
    return [
        aten.xlogy.Tensor(x, y),
        aten.xlogy.Scalar_Self(0, y),
        aten.xlogy.Scalar_Other(x, 2.5),
        aten.xlogy_.Tensor(both.clone(), y),
        aten.xlogy_.Scalar_Other(x.clone(), NAN),
        aten.xlogy.OutTensor(x, y, out=torch.empty_like(both)),
        aten.xlogy.OutScalar_Self(3, y, out=torch.empty_like(y, dtype=torch.float64)),
        aten.xlogy.OutScalar_Other(x, 0, out=torch.empty_like(x)),
        aten.xlogy.Tensor(x > 0, (y > 0).long()),
        aten.trunc.default(x),
        aten.trunc_.default(x.clone()),
        aten.trunc.out(x, out=torch.empty_like(x)),
    ]


CASES = {"every_overload": Case(every_overload, SPECIAL_ROW, SPECIAL_COLUMN)}

test_values = compare(CASES)


def test_trunc_keeps_the_sign_of_zero():
    x = torch.tensor([-0.5, -0.0, 0.5])
    assert taper.compile(torch.trunc, (x,))(x).signbit().tolist() == [True, True, False]


def test_decomposed_foreach_has_only_arithmetic():
    case = Case(lambda a, b: torch._foreach_lerp([a, b], [b, a], [a, a]), floats(3), floats(3))
    text = str(taper.lower(export(case, "static"), to="torch"))
    assert "lerp" not in text
    assert text.count("torch.aten.mul.Tensor") == 2
