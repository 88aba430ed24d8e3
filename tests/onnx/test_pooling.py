"""MaxPool, AveragePool, LpPool, their global forms and MaxUnpool."""

import numpy as np
import pytest

import taper
from tests.onnx.harness import B, Case, M, N, compare, floats, ints

CASES = {
    "max": Case(
        """
        a, i = MaxPool<kernel_shape = [3, 2], pads = [2, 0, 0, 1], strides = [2, 3],
                       ceil_mode = 1, storage_order = 1>(x)
        b, j = MaxPool<kernel_shape = [3, 2], auto_pad = "SAME_LOWER", strides = [3, 2]>(x)
        c = MaxPool<kernel_shape = [2, 2], dilations = [2, 3]>(x)
        d = MaxPool<kernel_shape = [3], auto_pad = "SAME_UPPER", strides = [2]>(negative)
        e = GlobalMaxPool(x)
        """,
        x=floats(B, 3, N, M),
        negative=ints(1, 2, M, low=-128, high=0, dtype="int8"),
    ),
    "average": Case(
        """
        a = AveragePool<kernel_shape = [3, 2], pads = [2, 0, 1, 1], strides = [3, 2],
                        ceil_mode = 1, count_include_pad = 1>(x)
        b = AveragePool<kernel_shape = [2, 3], pads = [1, 0, 0, 2], dilations = [2, 2]>(x)
        c = AveragePool<kernel_shape = [3, 3], auto_pad = "SAME_UPPER", strides = [2, 2]>(x)
        d = GlobalAveragePool(x)
        e = LpPool<kernel_shape = [2, 2], pads = [0, 1, 1, 0], p = 3>(x)
        f = GlobalLpPool<p = 1>(x)
        """,
        x=floats(B, 3, N, M),
    ),
    "unpool": Case(
        """
        _y, _i = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(x)
        _shape = Shape(x)
        y = MaxUnpool<kernel_shape = [2, 2], strides = [2, 2]>(_y, _i, _shape)
        """,
        x=floats(B, 3, N, M),
    ),
}

test_values = compare(CASES)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("y = MaxPool(x)", "'kernel_shape' is missing"),
        ("y = MaxPool<kernel_shape = [2]>(x)", "'kernel_shape' must have 2 values"),
        ("y = AveragePool<kernel_shape = [2, 0]>(x)", "'kernel_shape' must be from 1"),
        ("y = AveragePool<kernel_shape = [2, 6]>(x)", "the window spans 6"),
        ("y = GlobalLpPool<p = 0>(x)", "'p' must be positive"),
    ],
)
def test_invalid_attributes(body, message):
    with pytest.raises(taper.Error, match=message):
        taper.compile(Case(body, x=floats(1, 2, 5, 5)).make_model())


def test_unpooling_checks_its_indices():
    case = Case("y = MaxUnpool<kernel_shape = [2]>(x, i)", x=floats(1, 1, 2), i=ints(1, 1, 2))
    program = taper.compile(case.make_model())
    with pytest.raises(taper.Error, match="index 3 is out of range"):
        program(np.ones((1, 1, 2), "float32"), np.array([[[0, 3]]]))
