"""Elementwise arithmetic, comparisons and logic."""

import numpy as np
import pytest

import taper
from tests.onnx.harness import (
    Case,
    N,
    bools,
    check,
    compare,
    floats,
    given,
    ints,
    positive,
    run_on_cpu,
)

SPECIAL = [0.0, -0.0, 1.5, -2.5, np.inf, -np.inf, np.nan]

CASES = {
    "floats": Case(
        """
        a = Add(x, y)  b = Sub(y, two)  c = Mul(x, two)  d = Div(x, y)  e = Mod<fmod = 1>(x, y)
        f = Sum(x, y, two)  g = Mean(x, y, two)  h = Max(x, y, half)  i = Min(y)
        j = Pow(x, two)  k = Pow(y, half)  l = Pow(y, x)  m = Pow(x, three)  n = Pow(x, count)
        o = Clip(x, , two)  p = Clip(x, two, half)  q = Clip(x)  r = Where(mask, x, two)
        """,
        x=floats(N, 3),
        y=positive(3),
        mask=bools(N, 1),
        count=ints(3, low=-2, high=4),
        two=2.0,
        half=0.5,
        three=[[[3]]],
    ),
    "special": Case(
        """
        a = Sign(x)  b = IsNaN(x)  c = IsInf<detect_negative = 0>(x)  d = Round(x)
        e = IsInf<detect_negative = 0, detect_positive = 0>(x)  f = Max(x, one)  g = Min(one, x)
        h = Clip(x, zero, one)  i = GreaterOrEqual(x, zero)  j = Equal(x, x)
        """,
        x=given(SPECIAL),
        zero=0.0,
        one=1.0,
    ),
    "integers": Case(
        """
        a = Div(x, y)  b = Mod(x, y)  c = Mod<fmod = 1>(x, y)  d = Pow(x, three)  e = Pow(x, count)
        f = Sign(x)  g = Abs(x)  h = Clip(x, three)  i = BitwiseNot(x)
        """,
        x=ints(N, 4, dtype="int32"),
        y=given([3, -3, 2, -7], "int32"),
        count=given([0, 1, 2, 5], "int32"),
        three=np.int32(3),
    ),
    "bounds as attributes": Case(
        "a = Clip<min = 0.0, max = 2.0>(x)  b = Clip<max = 1.0>(x)", x=given(SPECIAL), opset=9
    ),
}

test_values = compare(CASES)


@pytest.mark.parametrize("dtype", ["int8", "uint16", "uint32", "uint64"])
def test_every_width_wraps_and_compares(dtype):
    info = np.iinfo(dtype)
    body = """
        a = Add(x, y)  b = Sub(y, x)  c = Mul(x, y)  d = Div(x, y)  e = Mod(x, y)  f = Abs(x)
        g = Sign(x)  h = Less(x, y)  i = Max(x, y)  j = Clip(x, , top)  k = BitwiseXor(x, y)
        l = BitShift<direction = "LEFT">(x, y)  m = BitShift<direction = "RIGHT">(x, y)
        """
    x = given([info.max, info.min, info.max - 1, 5], dtype)
    y = given([3, 100, info.max, 1], dtype)
    check(Case(body, x=x, y=y, top=np.array(9, dtype), opset=28, reference=True))


def test_a_power_has_the_dtype_of_its_base():
    check(
        Case(
            "a = Pow(whole, real)  b = Pow(whole, half)  c = Pow(sign, odd)  d = Pow(whole, byte)",
            whole=given([9, 49, 3, 10]),
            real=given([0.5, 2.0, 20.0, 1.5]),
            sign=given([-1.0, 1.0]),
            odd=given([2**24 + 1]),
            byte=given([3], "uint8"),
            half=0.5,
            reference=True,
        )
    )


def test_a_constant_exponent_needs_no_power():
    case = Case("a = Pow(x, two)  b = Pow(x, half)", x=floats(4), two=2.0, half=[0.5])
    assert "core.pow" not in str(taper.lower(case.make_model(), to="core"))


def test_a_zero_remainder_has_the_sign_of_the_divisor():
    case = Case("z = Mod(x, y)", x=given([4.0, -4.0, -0.0]), y=given([-2.0, 2.0, 1.0]), opset=28)
    (z,) = run_on_cpu(case)
    assert np.signbit(z).tolist() == [True, False, False]


def test_old_broadcasting_starts_at_an_axis():
    case = Case("z = Sub<broadcast = 1, axis = 1>(x, y)", x=floats(2, 3, 3), y=floats(3), opset=6)
    x, y = case.make_inputs().values()
    (z,) = run_on_cpu(case)
    np.testing.assert_array_equal(z, x - y[:, None])


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("y = Add(x, n)", "one dtype, but are float32 and int64"),
        ("y = Sqrt(n)", "must hold floats, but is int64"),
        ("y = And(n, n)", "must be bool, but is int64"),
        ("y = Clip(x, x)", "a bound must have one element"),
        ('y = BitShift<direction = "UP">(n, n)', "not 'UP'"),
        ("y = Sum()", "at least one input"),
        ("y = Div(n, n)", "integer division by zero"),
    ],
)
def test_errors(body, message):
    case = Case(body, x=floats(2), n=given([1, 0]))
    with pytest.raises(taper.Error, match=message):
        run_on_cpu(case)
