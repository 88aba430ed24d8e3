"""Sequences and optionals."""

import numpy as np
import pytest

import taper
from tests.onnx.harness import Case, M, N, assert_same, compare, floats, given, weights

THREE = "_s = SequenceConstruct(a, b, c) "
ABC = {"a": floats(N, 2), "b": floats(N, 2), "c": floats(N, 2)}

CASES = {
    "edit": Case(
        THREE
        + """_t = SequenceInsert(_s, a, minus) _u = SequenceErase(_t, zero) _v = SequenceErase(_u)
        _w = SequenceInsert(_v, c) n = SequenceLength(_w) y = ConcatFromSequence<axis = -1>(_w)
        z = SequenceAt(_w, minus)""",
        minus=-1,
        zero=0,
        **ABC,
    ),
    "position_at_run_time": Case(THREE + "y = SequenceAt(_s, i)", i=given(-2), **ABC),
    "split": Case(
        """_s = SplitToSequence<axis = 1, keepdims = 0>(x)
        a = ConcatFromSequence<axis = 0, new_axis = 1>(_s)
        _t = SplitToSequence<axis = -1>(x, two) b = SequenceAt(_t, two)
        _u = SplitToSequence<axis = 1>(x, parts) c = SequenceAt(_u, two)""",
        x=floats(N, 5),
        two=2,
        parts=[1, 1, 3],
    ),
    "map": Case(
        """_s = SequenceConstruct(a, b)
        _t = SequenceMap<body = f (float[] x, float[] w) => (float[] r) { r = Mul(x, w) }>(_s, c)
        y = ConcatFromSequence<axis = 0>(_t)""",
        a=floats(N, 2),
        b=floats(M, 2),
        c=floats(2),
    ),
    "optional": Case(
        """_o = Optional(x) has = OptionalHasElement(_o) y = OptionalGetElement(_o)
        none = OptionalHasElement()""",
        x=floats(N),
    ),
}

test_values = compare(CASES)


def test_a_symbolic_length_is_specialised():
    case = Case("_s = SplitToSequence(x) y = SequenceLength(_s)", x=floats(N))
    program = taper.compile(case.make_model("dynamic"))
    assert_same([program(weights(3)), program(weights(8))], [np.int64(3), np.int64(8)])


@pytest.mark.parametrize(
    ("case", "message"),
    [
        (Case(THREE + "y = SequenceAt(_s, i)", i=given(3), **ABC), "3 is out of range .* of 3"),
        (Case(THREE + "y = SequenceInsert(_s, i)", i=1, **ABC), "must have one dtype"),
        (Case("y = SequenceLength(a)", **ABC), "input 0 must be a sequence"),
        (Case("_s = SequenceEmpty() y = ConcatFromSequence<axis = 0>(_s)"), "is empty"),
        (Case("y = SplitToSequence(a, n)", n=0, **ABC), "must be positive"),
        (Case("_o = Optional() y = OptionalGetElement(_o)"), "holds nothing"),
    ],
)
def test_errors(case, message):
    with pytest.raises(taper.Error, match=message):
        taper.compile(case.make_model())(case.make_inputs())
