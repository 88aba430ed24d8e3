"""Activation functions and softmax."""

import numpy as np
import pytest

import taper
from tests.onnx.harness import Case, N, check, compare, floats, given, ints, run_on_cpu, weights

ALL = """
    a = Relu(x)  b = LeakyRelu(x)  c = Elu<alpha = 2.0>(x)  d = Selu(x)  e = Softplus(x)
    f = Softsign(x)  g = HardSigmoid(x)  h = HardSigmoid<alpha = 0.16666667>(x)  i = HardSwish(x)
    j = Sigmoid(x)  k = Gelu<approximate = "tanh">(x)  l = ThresholdedRelu(x)  m = Mish(x)
    n = Shrink<bias = 0.25>(x)  o = PRelu(x, slope)
    """
WIDE_RANGE = [-100, -21, -3, -0.5, 0, 0.5, 1, 3, 21, 100]

CASES = {
    "functions": Case(ALL, x=given(WIDE_RANGE, "float32"), slope=weights(10)),
    "flattened softmax": Case(
        """
        a = Softmax(x)  b = LogSoftmax<axis = 0>(x)  c = Hardmax<axis = -2>(x)
        d = Softmax<axis = 2>(x)
        """,
        x=floats(2, N, 3),
        opset=11,
    ),
    "softmax": Case(
        "a = Softmax<axis = 1>(x)  b = LogSoftmax(x)  c = Hardmax<axis = 0>(ties)"
        "  d = LogSoftmax<axis = 0>(ties)",
        x=floats(2, N, 3),
        ties=given([[1.0, 2.0], [1.0, 3.0], [0.0, 3.0]]),
    ),
}

test_values = compare(CASES)


def test_half_precision():
    check(Case(ALL, x=given(WIDE_RANGE, "float16"), slope=weights(10, dtype="float16")))


def test_integers():
    body = "a = Relu(x)  b = PRelu(x, slope)  c = Shrink<bias = 1.5, lambd = 2.0>(x)"
    check(Case(body, x=ints(9, 2, dtype="int32"), slope=np.int32([2, -3]), reference=True))


def test_old_slopes_are_for_channels():
    case = Case("y = PRelu(x, slope)", x=floats(2, 3, 3), slope=floats(3), opset=6)
    x, slope = case.make_inputs().values()
    (y,) = run_on_cpu(case)
    np.testing.assert_array_equal(y, np.where(x > 0, x, x * slope[:, None]))


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("z = SwiGLU(x, y)", "must have one shape"),
        ("z = Softmax(y)", "out of range for a tensor of rank 0"),
        ("z = Hardmax<axis = 1>(x)", "axis 1 is out of range"),
    ],
)
def test_errors(body, message):
    with pytest.raises(taper.Error, match=message):
        taper.compile(Case(body, x=floats(2), y=floats(), opset=28).make_model())
