"""If, Loop and Scan."""

import numpy as np
import onnx
import pytest

import taper
from tests.onnx.harness import (
    B,
    Case,
    N,
    assert_same,
    check,
    compare,
    floats,
    given,
    run_onnxruntime,
    weights,
)

EITHER = """y = If<then_branch = t () => (a) { a = Relu(x) },
                   else_branch = e () => (b) { b = Neg(x) }>(c)"""
#: Adds `x` each round, and stops once the sum has reached `limit`.
SUMS = """body = b (int64 i, bool on, float[] s) => (bool go, float[] t, float[] row) {
    t = Add(s, x) top = ReduceMax<keepdims = 0>(t) go = Less(top, limit) row = Neg(t) }"""
COUNTED = """body = b (int64 i, bool on, float[] s) => (bool go, float[] t, int64 j) {
    go = Identity(on) t = Add(s, x) j = Mul(i, i) }"""
STEP = """body = b (float[] s, float[] a, float[] b) => (float[] t, float[] g, float[] h) {
    m = Mul(a, b) t = Add(s, m) g = Identity(t) h = Neg(a) }"""
ONES = given(np.ones(3, "float32"))
OPEN = {"tosa": "controlflow", "stablehlo": "depends on data"}

CASES = {
    "if_true": Case(EITHER, x=floats(N, 3), c=given(True)),
    "if_false": Case(EITHER, x=floats(N, 3), c=given([False])),
    "if_constant": Case(EITHER, x=floats(N, 3), c=True),
    "if_nested": Case(
        f"z = If<then_branch = u () => (y) {{ {EITHER} }}, "
        "else_branch = v () => (w) { w = Abs(x) }>(d)",
        x=floats(N),
        c=given(False),
        d=given(True),
    ),
    "counted": Case(f'y, z = Loop<{COUNTED}>(n, "", x)', x=floats(N, 2), n=4),
    "counted_at_run_time": Case(
        f"y, z = Loop<{COUNTED}>(n, c, x)", x=floats(N), n=given(3), c=True, refused=OPEN
    ),
    "no_rounds": Case(f"y, z = Loop<{COUNTED}>(n, c, x)", x=floats(N), n=0, c=True),
    "never_starts": Case(
        f"y, z = Loop<{COUNTED}>(n, c, x)", x=floats(N), n=3, c=given(False), refused=OPEN
    ),
    "while": Case(f'y, z = Loop<{SUMS}>("", c, x)', x=ONES, c=True, limit=70.0, refused=OPEN),
    "while_cut_short": Case(
        f"y, z = Loop<{SUMS}>(n, c, x)", x=ONES, c=True, n=5, limit=70.0, refused=OPEN
    ),
    "only_the_body_stops": Case(
        f'y, z = Loop<{SUMS}>(n, "", x)', x=ONES, n=9, limit=4.0, refused=OPEN
    ),
    "rows_of_unknown_shape": Case(
        """y = Loop<body = b (int64[1] i, bool[1] on) => (bool[1] go, float[] row) {
            go = Identity(on) end = Add(i, two) row = Slice(x, i, end) }>(n, c)""",
        x=floats(30, 2),
        n=given([20]),
        c=[True],
        two=[2],
        refused=OPEN,
    ),
    "nested_loops": Case(
        f"""y = Loop<body = o (int64 k, bool c, float[] a) => (bool d, float[] e) {{
            d = Identity(c) e, f = Loop<{COUNTED}>(k, "", a) }}>(n, "", x)""",
        x=floats(N),
        n=4,
        refused={"tosa": "controlflow"},
    ),
    "unrolled_for_a_sequence": Case(
        """_s = SequenceEmpty()
        _t = Loop<body = b (int64 i, bool on, seq(float[]) s) => (bool go, seq(float[]) t) {
            go = Identity(on) row = Gather(x, i) t = SequenceInsert(s, row) }>(n, "", _s)
        y = ConcatFromSequence<axis = 1, new_axis = 1>(_t)""",
        x=floats(3, N),
        n=3,
    ),
    "scan": Case(
        f"y, u, v = Scan<num_scan_inputs = 2, {STEP}>(s, p, q)",
        s=floats(B),
        p=floats(N, B),
        q=floats(N, B),
    ),
    "scan_axes": Case(
        f"""y, u, v = Scan<num_scan_inputs = 2, scan_input_axes = [-1, 0], {STEP},
            scan_input_directions = [1, 0], scan_output_axes = [1, -2],
            scan_output_directions = [0, 1]>(s, p, q)""",
        s=floats(3),
        p=floats(3, N),
        q=floats(N, 3),
    ),
    "scan_batches": Case(
        f"y, u, v = Scan<num_scan_inputs = 2, directions = [0, 1], {STEP}>(n, s, p, q)",
        opset=8,
        n=given([4, 2]),
        s=floats(2, 3),
        p=floats(2, 4, 3),
        q=floats(2, 4, 3),
        refused=OPEN,
    ),
}

test_values = compare(CASES)


def parse(graph):
    return onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 21]> g {graph}')


def test_a_constant_condition_builds_one_branch():
    model = parse("""(float[2,3] x) => (y) <bool c = {0}> {
        y = If<then_branch = t () => (a) { a = Det(x) },
               else_branch = e () => (b) { b = Neg(x) }>(c)
    }""")
    assert "scf.if" not in str(taper.lower(model, to="core"))


def test_a_branch_may_be_invalid_until_it_is_taken():
    model = parse("""(float[2,3] x, bool c) => (y) { y = If<
        then_branch = t () => (a) { a = MatMul(x, x) }, else_branch = e () => (b) { b = Neg(x) }>(c)
    }""")
    program, x = taper.compile(model), weights(2, 3)
    assert_same([program(x, np.array(False))], [-x])
    with pytest.raises(taper.Error, match=r"in the then branch: onnx\.MatMul: "):
        program(x, np.array(True))


def test_branches_of_two_ranks_are_specialised():
    """As PyTorch exports `squeeze` of a symbolic dim."""
    model = parse("""(float[N,3] x) => (y) <int64[1] zero = {0}, int64[1] one = {1}> {
        n = Shape<end = 1>(x) c = Equal(n, one)
        y = If<then_branch = t () => (a) { a = Squeeze(x, zero) },
               else_branch = e () => (b) { b = Identity(x) }>(c) }""")
    program = taper.compile(model)
    for x in weights(1, 3), weights(4, 3):
        assert_same([program(x)], run_onnxruntime(model, {"x": x}))


def test_a_deep_chain_of_branches_is_specialised():
    inner = "y0 = Unsqueeze(x, axes)"
    for i in range(26):
        inner = f"""y{i + 1} = If<then_branch = t () => (y{i}) {{ {inner} }},
            else_branch = e () => (b{i}) {{ b{i} = Unsqueeze(x, zero) }}>(c)"""
    inputs = "(float[2] x, bool c, int64[1] axes)"
    program = taper.compile(parse(f"{inputs} => (y26) <int64[1] zero = {{0}}> {{ {inner} }}"))
    assert program(weights(2), np.array(True), np.array([1])).shape == (2, 1)


def test_a_rank_that_data_decides_is_refused():
    model = parse("""(float[100] x) => (y) {
        top = ReduceMax(x) low = ReduceMin(x) c = Less(low, top)
        y = If<then_branch = t () => (a) { a = ReduceSum<keepdims = 0>(x) },
               else_branch = e () => (b) { b = Identity(x) }>(c) }""")
    with pytest.raises(taper.UnsupportedError, match=r"onnx\.If with .*rank .*only at run time"):
        taper.compile(model, (weights(100),))


@pytest.mark.parametrize("path", ["cpu", "torch", "linalg"])
def test_a_carried_value_may_grow(path):
    body = """y = Loop<body = b (int64 i, bool on, float[] s) => (bool go, float[] t) {
        go = Identity(on) t = Concat<axis = 0>(s, x) }>(n, "", x)"""
    check(Case(body, x=floats(N, 2), n=3), "dynamic", path)


def test_a_long_loop_stays_a_loop():
    case = Case(f'y, z = Loop<{COUNTED}>(n, "", x)', x=ONES, n=20000)
    assert str(taper.lower(case.make_model(), to="core")).count("scf.for") == 1
    check(case)


def test_rows_must_keep_their_shape():
    model = parse("""(float[9] x, int64 n) => (y) <int64[1] zero = {0}> {
        y = Loop<body = b (int64[1] i, bool on) => (go, row) {
            go = Identity(on) row = Slice(x, zero, i) }>(n, "") }""")
    with pytest.raises(taper.Error, match=r"must keep its shape, but it is \[0\] and then \[1\]"):
        taper.compile(model)(weights(9), np.array(3))


def test_an_error_in_a_body_names_its_node():
    model = parse("""(float[2,3] x, int64 n) => (y) {
        y = Loop<body = b (i, on, s) => (go, t) {
            go = Identity(on) t = MatMul(s, x) }>(n, "", x) }""")
    with pytest.raises(taper.Error, match=r"node 1 in the body of node 0.*onnx\.MatMul"):
        taper.compile(model)


@pytest.mark.parametrize(
    ("case", "message"),
    [
        (Case(EITHER, x=floats(2), c=given(1)), "must be a bool, but is int64"),
        (Case(EITHER, x=floats(2), c=given([True, True])), "expected one element"),
        (Case("z, " + EITHER, x=floats(2), c=True), "a branch has 1 outputs"),
        (Case(f'y = Loop<{COUNTED}>(n, "", x, x)', x=floats(2), n=2), "takes 3 inputs, but gets 4"),
        (
            Case(f"y = Scan<num_scan_inputs = 2, {STEP}>(s, s, q)", s=floats(2), q=floats(3)),
            "one has 2 rows and another 3",
        ),
    ],
)
def test_errors(case, message):
    with pytest.raises(taper.Error, match=message):
        taper.compile(case.make_model())
