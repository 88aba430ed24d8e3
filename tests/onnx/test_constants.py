"""Constant, Shape, Size and Identity."""

import pytest

import taper
from tests.onnx.harness import B, Case, N, compare, floats

CASES = {
    "constant": Case(
        """
        a = Constant<value = float[2] {1.5, -2}>()
        b = Constant<value_float = 0.1>()
        c = Constant<value_int = -3>()
        d = Constant<value_floats = [1.0, 2.5]>()
        e = Constant<value_ints = [4, 5, 6]>()
        f = Constant<value = bool[3] {1, 0, 1}>()
        """
    ),
    "shape": Case(
        """
        a = Shape(x)
        b = Shape<start = -2>(x)
        c = Shape<start = -9, end = -1>(x)
        d = Size(x)
        e = Identity(x)
        """,
        x=floats(B, N, 3),
    ),
}

test_values = compare(CASES)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("y = Size<mode = 1>(x)", "onnx.Size with the attribute 'mode'"),
        ("y = Size(x, x)", "onnx.Size with input 1"),
        ("y, z = Size(x)", "onnx.Size with output 1"),
    ],
)
def test_what_a_definition_does_not_read_is_refused(body, message):
    with pytest.raises(taper.UnsupportedError, match=message):
        taper.compile(Case(body, x=floats(2)).make_model())
