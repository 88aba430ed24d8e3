"""Operators that rearrange, slice, index and create tensors, and the arithmetic on their sizes."""

import itertools

import numpy as np
import pytest

import taper
from tests.onnx.harness import (
    B,
    Case,
    M,
    N,
    assert_same,
    check,
    compare,
    floats,
    given,
    ints,
    run_onnxruntime,
    weights,
)

END = 2**63 - 1
CHAIN = Case(
    """_s = Shape(x) _b = Gather(_s, zero) _n = Gather(_s, one) _w = Gather(_s, minus)
    _half = Div(_w, two) _rows = Mul(_b, _n) _r = Unsqueeze(_rows, axis) _h = Unsqueeze(_half, axis)
    _to = Concat<axis = 0>(_r, rest, _h) y = Reshape(x, _to)
    _lead = Slice(_s, axis, pair) _ones = ConstantOfShape<value = float[1] {1}>(_lead)
    _at = Range(zero, _n, one) _f = Cast<to = 1>(_at) z = Mul(_ones, _f)""",
    x=floats(B, N, 6),
    zero=0,
    one=1,
    two=2,
    minus=-1,
    axis=[0],
    pair=[2],
    rest=[-1],
)

CASES = {
    "chain": CHAIN,
    "reshape": Case(
        "a = Reshape(x, s) b = Flatten<axis = -1>(x) c = Flatten<axis = 0>(x)",
        x=floats(B, N, 4),
        s=[0, -1, 2],
    ),
    "axes": Case(
        "a = Unsqueeze(x, at) b = Squeeze(a, at) c = Transpose(a) d = Transpose<perm=[1, 0]>(x)",
        x=floats(N, 3),
        at=[-1, 0],
    ),
    "axes_as_attributes": Case(
        """a = Unsqueeze<axes = [1]>(x) b = Squeeze<axes = [1]>(a)
        c = Slice<starts = [1], ends = [-1], axes = [0]>(x)
        d, e = Split<axis = 1, split = [1, 2]>(x)
        f = Pad<pads = [1, 0, 0, 2], value = 1.5>(x)""",
        opset=9,
        x=floats(N, 3),
    ),
    "repeat": Case("a = Expand(x, s) b = Tile(x, r)", x=floats(N, 1), s=[2, 1, 3], r=[2, 3]),
    "blocks": Case(
        """a = DepthToSpace<blocksize = 2>(x) b = DepthToSpace<blocksize = 2, mode = "CRD">(x)
        c = SpaceToDepth<blocksize = 2>(b)""",
        x=floats(B, 8, N, 3),
    ),
    "slice": Case(
        "a = Slice(x, from, to, axes, steps) b = Slice(x, minus, end)",
        x=floats(N, M),
        to=[-END, 99],
        axes=[1, 0],
        steps=[-2, 3],
        minus=[-2],
        end=[END],
        **{"from": [-2, 1]},
    ),
    "split": Case(
        "a, b = Split<num_outputs = 2>(x) c = Concat<axis = -2>(b, x, a)", x=floats(N, 2)
    ),
    "pad": Case(
        """a = Pad(x, p, v) b = Pad<mode = "reflect">(x, q) c = Pad<mode = "edge">(x, p)
        d = Pad<mode = "wrap">(x, r, "", last)""",
        x=floats(N, 4),
        p=[2, -1, 0, 3],
        q=[2, 1, 0, 3],
        r=[1, 3],
        v=given(0.5),
        last=[-1],
    ),
    "center_crop_pad": Case("y = CenterCropPad(x, s)", x=floats(N, M), s=[4, 11]),
    "gather": Case(
        "a = Gather<axis = 1>(x, i) b = GatherElements(x, i) c = GatherND(x, i)",
        x=floats(N, 4),
        i=ints(3, 2, low=-4, high=4),
    ),
    "gather_batches": Case(
        "y = GatherND<batch_dims = 1>(x, i)", x=floats(B, 4, 3), i=ints(B, 2, 1, low=0, high=4)
    ),
    "scatter": Case(
        """a = ScatterElements<axis = 1, reduction = "add">(x, i, u)
        b = ScatterND(x, rows, v) c = ScatterND<reduction = "max">(x, rows, v)""",
        x=floats(N, 4),
        i=ints(2, 3, low=-4, high=4),
        u=floats(2, 3),
        rows=given([[3], [0]]),
        v=floats(2, 4),
    ),
    "scatter_means": Case(
        """a = ScatterElements<reduction = "mean">(x, i, u)
        b = ScatterND<reduction = "mean">(n, i, m)""",
        opset=29,
        reference=True,
        refused={"tosa": "f64"},
        x=floats(3, 1),
        i=given([[2], [0], [2]]),
        u=floats(3, 1),
        n=given([END, 5, -END]),
        m=given([-END, END - 1, 3]),
    ),
    "data_decides_sizes": Case(
        "_p = Greater(x, zero) a = NonZero(_p) b = Compress(x, _p) c, d, e, f = Unique(x)",
        x=ints(N, low=-2, high=4),
        zero=0,
        refused={"tosa": "dynamic size", "stablehlo": "depends on data"},
    ),
    "create": Case(
        """a = EyeLike<k = 1>(x) b = Trilu<upper = 0>(x, k) c = OneHot<axis = 0>(i, depth, values)
        d = Range(start, limit, delta)""",
        x=floats(N, M),
        k=given(-1),
        i=ints(N, low=-3, high=3),
        depth=3,
        values=[0.5, 2.0],
        start=2.0,
        limit=-1.0,
        delta=-0.75,
    ),
}

test_values = compare(CASES)


def test_a_chain_reads_no_tensor():
    text = str(taper.lower(CHAIN.make_model("dynamic"), to="core"))
    assert "core.to_scalar" not in text and "tensor<?x2x3xf32>" in text


def test_a_quotient_of_sizes_is_a_size():
    body = """_b = Shape<end = 1>(x) _all = Size(x) _n = Div(_all, _b)
        _to = Concat<axis = 0>(_n, _b) y = Reshape(x, _to)"""
    case = Case(body, x=floats(B, N))
    check(case, "dynamic")
    assert "core.to_scalar" not in str(taper.lower(case.make_model("dynamic"), to="core"))
    with pytest.raises(taper.Error, match="division by zero"):
        taper.compile(case.make_model("dynamic"))(weights(0, 3))


@pytest.mark.parametrize(
    ("body", "values"),
    [
        ("_h = Mul(n, k)", {"n": given(2, "int32"), "k": np.int32(1103515245)}),
        ("_h = Add(n, k)", {"n": given(2), "k": END}),
        ("_w = Mul(n, k) _h = Cast<to = 6>(_w)", {"n": given(3), "k": 2**30}),
    ],
)
def test_integers_that_are_read_still_wrap_around(body, values):
    body += """ _z = Sub(n, n) _o = Div(n, n) r = Range(_z, n, _o) _zero = CastLike(_z, _h)
        c = Less(_h, _zero) y = If<then_branch = t () => (a) { a = Neg(x) },
                                   else_branch = e () => (b) { b = Abs(x) }>(c)"""
    check(Case(body, x=floats(4), **values))


def test_tracing_visits_an_element_once():
    steps = (f"_c{i} = Less(_s{i}, k) _s{i + 1} = Where(_c{i}, k, _s{i})" for i in range(60))
    body = f"_s0 = Abs(n) {' '.join(steps)} y = Expand(x, _s60)"
    check(Case(body, x=floats(1), n=given([3]), k=[2]))


def test_no_axes_to_squeeze_are_all():
    check(Case("y = Squeeze(x, none)", x=floats(1, 3, 1), none=np.zeros(0, "int64")))


def test_bounds_at_run_time():
    case = Case(
        "y = Slice(x, a, b, axis, step)",
        x=floats(N),
        a=given([0]),
        b=given([0]),
        step=given([1]),
        axis=[0],
    )
    model, bounds = case.make_model("dynamic"), (-END - 1, -9, -2, 0, 3, 9, END)
    program = taper.compile(model)
    for a, b, step in itertools.product(bounds, bounds, (-2, 1)):
        feed = {"x": weights(5), "a": np.array([a]), "b": np.array([b]), "step": np.array([step])}
        assert_same([program(feed)], run_onnxruntime(model, feed))


@pytest.mark.parametrize("sizes", [[0, -1], [-1, 1], [3, 4]])
def test_a_shape_at_run_time(sizes):
    check(Case("y = Reshape(x, s)", x=floats(2, 6), s=given(sizes)))


@pytest.mark.parametrize(
    ("case", "message"),
    [
        (Case("y = Reshape(x, s)", x=floats(2, 3), s=[-1, -1]), "only one size may be -1"),
        (Case("y = Reshape(x, s)", x=floats(2, 3), s=[4, -1]), "no single size"),
        (Case("y = Unsqueeze(x, a)", x=floats(2), a=[2]), "axis 2 is out of range"),
        (Case("y = Slice(x, a, a, a, a)", x=floats(2), a=[0]), "must not be 0"),
        (Case("y = Gather(x, i)", x=floats(2), i=given([2])), "2"),
    ],
)
def test_errors(case, message):
    with pytest.raises(taper.Error, match=message):
        taper.compile(case.make_model())(case.make_inputs())
