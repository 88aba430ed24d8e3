"""GELU, norms and attention in small ops reach the composites of PyTorch's operators."""

import re

import numpy as np
import pytest

import taper
from tests.onnx.harness import B, Case, M, N, compare, floats, given, weights

# ONNX's evaluator warns of the NaN that two cases are about.
pytestmark = pytest.mark.filterwarnings("ignore:invalid value encountered")

NUMBERS = {"half": 0.5, "one": 1.0, "two": 2.0, "three": 3.0, "eps": 1e-5, "zero": 0.0}
CURVE = {"root2": 2**0.5, "slope": (2 / np.pi) ** 0.5, "cubic": 0.044715}
HEADS = {"q": floats(B, 2, N, 4), "k": floats(B, 2, M, 4), "v": floats(B, 2, M, 3)}
PRODUCT = "_kt = Transpose<perm = [0, 1, 3, 2]>(k) _s = MatMul(q, _kt)"
#: Rows that are all masked, that hold NaN, that hold infinity, and an ordinary one.
LOST = given([[-np.inf] * 3, [0, np.nan, 0], [0, np.inf, 0], [0, -np.inf, 1]])
SMALL = {"q": floats(1, 1, 4, 4), "k": floats(1, 1, 3, 4), "v": floats(1, 1, 3, 2), "mask": LOST}


def standardize(axes="[-1]", mean_axes=None):
    return f"""
        _m = ReduceMean<axes = {mean_axes or axes}>(x) _d = Sub(x, _m) _p = Pow(_d, two)
        _v = ReduceMean<axes = {axes}>(_p) _e = Add(_v, eps) _r = Sqrt(_e) _n = Div(_d, _r)
    """


def case(body, **values):
    numbers = {k: x for k, x in (NUMBERS | CURVE).items() if re.search(rf"\b{k}\b", body)}
    return Case(body, opset=14, **numbers | values)


#: Each case, and the composites that it must give.
PATTERNS = {
    "gelu": (
        case(
            """
            _a = Div(x, root2) _b = Erf(_a) _c = Add(_b, one) _d = Mul(x, _c) y = Mul(_d, half)
            _e = Mul(half, w) _f = Pow(w, three) _g = Mul(_f, cubic) _h = Add(w, _g)
            _i = Mul(_h, slope) _j = Tanh(_i) _k = Add(one, _j) z = Mul(_e, _k)
            """,
            x=floats(N, 8),
            w=floats(N, 8),
        ),
        ["gelu", "gelu"],
    ),
    "gelu_of_another_slope": (
        case(
            "_a = Div(x, c) _b = Erf(_a) _c = Add(_b, one) _d = Mul(x, _c) y = Mul(_d, half)",
            x=floats(4, 8),
            c=1.414,
        ),
        [],
    ),
    "gelu_of_another_input": (
        case(
            "_a = Div(w, root2) _b = Erf(_a) _c = Add(_b, one) _d = Mul(x, _c) y = Mul(_d, half)",
            x=floats(4, 8),
            w=floats(4, 8),
        ),
        [],
    ),
    "layer_norm": (
        case(
            standardize() + "_w = Mul(_n, w) y = Add(_w, b)",
            x=floats(B, N, 8),
            w=weights(8),
            b=weights(9)[1:],
        ),
        ["layer_norm"],
    ),
    "layer_norm_with_a_weight_for_each_row": (
        case(standardize() + "y = Mul(_n, w)", x=floats(2, 8, 8), w=weights(8, 1)),
        ["layer_norm"],
    ),
    "norm_over_a_leading_axis": (case(standardize("[0]") + "y = Neg(_n)", x=floats(8, 8)), []),
    "centered_over_another_axis": (
        case(standardize(mean_axes="[0]") + "y = Neg(_n)", x=floats(8, 8)),
        ["rms_norm"],
    ),
    "statistics_that_broadcast_across": (
        case(
            """
            _p = Mul(x, x) _v = ReduceMean<axes = [-1], keepdims = 0>(_p) _e = Add(_v, eps)
            _r = Sqrt(_e) y = Div(x, _r)
            """,
            x=floats(8, 8),
        ),
        [],
    ),
    "rms_norm": (
        case(
            """
            _p = Pow(x, two) _v = ReduceMean<axes = [-1]>(_p) _e = Add(_v, eps) _r = Sqrt(_e)
            _i = Div(one, _r) _n = Mul(x, _i) y = Mul(w, _n)
            """,
            x=floats(N, 8),
            w=weights(8),
        ),
        ["rms_norm"],
    ),
    "attention": (
        case(
            PRODUCT + "_d = Div(_s, two) _m = Add(mask, _d) _p = Softmax(_m) y = MatMul(_p, v)",
            mask=floats(B, 1, 1, M),
            **HEADS,
        ),
        ["attention"],
    ),
    "attention_scaled_first": (
        case(
            """
            _q = Mul(q, half) _t = Transpose<perm = [0, 1, 3, 2]>(k) _k = Mul(_t, three)
            _s = MatMul(_q, _k) _p = Softmax(_s) y = MatMul(_p, v)
            """,
            **HEADS,
        ),
        ["attention"],
    ),
    "attention_whose_weights_are_returned": (
        case(PRODUCT + "p = Softmax(_s) y = MatMul(p, v)", **HEADS),
        ["softmax"],
    ),
    "softmax_over_queries": (
        case(PRODUCT + "_p = Softmax<axis = 2>(_s) y = MatMul(_p, v)", **HEADS),
        ["softmax"],
    ),
    "attention_with_its_softmax_spelt": (
        case(
            PRODUCT + "_m = ReduceMax<axes = [-1]>(_s) _d = Sub(_s, _m) _e = Exp(_d)"
            "_t = ReduceSum(_e, last) _p = Div(_e, _t) y = MatMul(_p, v)",
            last=[-1],
            **HEADS,
        ),
        ["attention"],
    ),
    "log_softmax": (
        case(
            "_m = ReduceMax<axes = [0]>(x) _d = Sub(x, _m) _e = Exp(_d) _t = ReduceSum(_e, first)"
            "_l = Log(_t) y = Sub(_d, _l)",
            first=[0],
            x=floats(N, M),
        ),
        ["log_softmax"],
    ),
    "sums_that_broadcast_along_another_axis": (
        case(
            "_m = ReduceMax<axes = [1]>(x) _d = Sub(x, _m) _e = Exp(_d)"
            "_t = ReduceSum<keepdims = 0>(_e, last) y = Div(_e, _t)",
            last=[1],
            x=floats(N, N),
        ),
        [],
    ),
    "lost_rows_stay_nan": (
        case(
            PRODUCT + "_m = Add(_s, mask) _p = Softmax(_m) y = MatMul(_p, v)",
            reference=True,
            **SMALL,
        ),
        ["attention"],
    ),
    "lost_rows_are_zeroed": (
        case(
            PRODUCT + "_m = Add(_s, mask) _p = Softmax(_m) _n = IsNaN(_p) _z = Where(_n, zero, _p)"
            "y = MatMul(_z, v)",
            reference=True,
            **SMALL,
        ),
        ["attention"],
    ),
}

test_values = compare({name: each for name, (each, _) in PATTERNS.items()})


@pytest.mark.parametrize("name", PATTERNS)
def test_composites(name):
    each, expected = PATTERNS[name]
    for mode in each.modes():
        text = str(taper.lower(each.make_model(mode), to="core"))
        assert re.findall(r'core\.composite "(\w+)"', text) == expected
