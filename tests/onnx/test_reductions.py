"""Reductions and running totals."""

import numpy as np
import pytest

import taper
from tests.onnx.harness import Case, N, bools, check, compare, floats, given, ints, positive

KINDS = "Sum Prod Mean SumSquare L1 L2 LogSum LogSumExp Max Min".split()  # noqa: SIM905


def reduce_all(arguments, kinds=KINDS):
    return " ".join(f"y{kind} = Reduce{kind}{arguments}" for kind in kinds)


CASES = {
    "axes as attributes": Case(reduce_all("<axes = [-1, 0]>(x)"), x=positive(2, N, 3), opset=11),
    "axes as inputs": Case(reduce_all("<keepdims = 0>(x, axes)"), x=positive(2, N, 3), axes=[1]),
    "indices": Case(
        """
        a = ArgMax(x)  b = ArgMin<axis = -1, keepdims = 0>(x)
        c = ArgMax<select_last_index = 1>(x)  d = ArgMin<axis = 1, select_last_index = 1>(x)
        """,
        x=ints(N, 4, low=0, high=3, dtype="int32"),
    ),
    "running": Case(
        """
        a = CumSum<exclusive = 1>(x, first)  b = CumSum<reverse = 1>(x, first)
        c = CumSum<exclusive = 1, reverse = 1>(x, last)
        """,
        x=floats(N, 3),
        first=0,
        last=np.int32(-1),
    ),
}

test_values = compare(CASES)

EXACT = [kind for kind in KINDS if "Log" not in kind]
ON_CPU = {
    "integers": Case(reduce_all("(x, axes)", EXACT), x=ints(N, 4, dtype="int32"), axes=[1]),
    "no axes": Case(reduce_all("<noop_with_empty_axes = 1>(x)"), x=floats(2, 3), reference=True),
    "0-d": Case(reduce_all("(x)"), x=positive()),
    "no elements": Case(
        reduce_all("(x, axes)", [kind for kind in KINDS if kind != "Mean"])
        + " a = ReduceMax(n)  b = ReduceMin(n)  c = CumSum<exclusive = 1>(x, one)",
        x=floats(2, 0),
        n=ints(0, dtype="int32"),
        axes=[1],
        one=1,
    ),
    "unsigned": Case(
        "a = ReduceMax(x)  b = ReduceMin(x)  c = ArgMax(x)  d = ReduceMax(flags)",
        x=given([2**63 + 5, 7, 2**62], "uint64"),
        flags=bools(3),
        reference=True,
    ),
    "half precision": Case("a = ReduceMean(x)  b = ReduceL2(x)", x=given([4000] * 40, "float16")),
}


@pytest.mark.parametrize("name", ON_CPU)
def test_edges(name):
    check(ON_CPU[name], ON_CPU[name].modes()[-1])


def test_arithmetic_on_sizes_reads_no_tensor():
    body = """
        _shape = Shape(x)  _count = ReduceProd(_shape)  _pairs = Div(_count, two)
        _rest = Mod(_count, two)  _square = Pow(_rest, two)  _size = Add(_pairs, _square)
        y = HannWindow(_size)
        """
    case = Case(body, x=floats(N, 3), two=2)
    check(case, "dynamic")
    assert "to_scalar" not in str(taper.lower(case.make_model("dynamic"), to="core"))


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("y = ReduceSum(x, axes)", "dim 1 is out of range"),
        ("y = CumSum(x, axes)", "there must be one axis"),
    ],
)
def test_errors(body, message):
    with pytest.raises(taper.Error, match=message):
        taper.compile(Case(body, x=floats(2), axes=[0, 1]).make_model())
