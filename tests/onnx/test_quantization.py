"""The standard quantised operators, and those that pack and unpack."""

import numpy as np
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
    ints,
    positive,
    run_onnxruntime,
)


def u8(*shape):
    return ints(*shape, low=0, high=256, dtype="uint8")


def s8(*shape):
    """ONNX Runtime's products saturate on some processors unless one operand has 7 bits."""
    return ints(*shape, low=-64, high=64, dtype="int8")


def scales(*shape):
    return np.random.default_rng(2).uniform(0.01, 0.03, shape).astype("float32")


CASES = {
    "ties_and_extremes": Case(
        """
        a = QuantizeLinear(x, half, odd)
        b = QuantizeLinear(x, half)
        c = QuantizeLinear(x, half, short)
        d = DequantizeLinear(a, half, odd)
        """,
        x=given([0.25, 0.75, -0.25, -1.25, 1e10, -1e10, np.inf, -np.inf, 63.25, 0]),
        half=0.5,
        odd=np.int8(3),
        short=np.uint16(40001),
    ),
    "axes_and_blocks": Case(
        """
        a = QuantizeLinear<axis = -1>(x, s, z)
        b = DequantizeLinear<axis = 2>(a, s, z)
        c = QuantizeLinear<axis = 2, block_size = 4>(x, t, y)
        d = DequantizeLinear<axis = 2, block_size = 3>(c, t, y)
        _e = QuantizeLinear<axis = 2, output_dtype = 22>(x, s)
        e = DequantizeLinear<axis = 2>(_e, s)
        f = DequantizeLinear<axis = 0>(bias, s)
        """,
        x=floats(2, N, 6),
        s=scales(6) * 9,
        z=s8(6),
        t=positive(2, N, 2),
        y=u8(2, N, 2),
        bias=ints(6, low=-(2**30), high=2**30, dtype="int32"),
    ),
    "dynamic": Case(
        """
        a, b, c = DynamicQuantizeLinear(x)
        d, e, f = DynamicQuantizeLinear(p)
        g, h, i = DynamicQuantizeLinear(zeros)
        """,
        opset=11,
        x=floats(B, N, 8),
        p=positive(9),
        zeros=given([0.0, 0.0]),
    ),
    "products": Case(
        """
        a = MatMulInteger(x, w, zx, zw)
        b = MatMulInteger(x, w)
        c = QLinearMatMul(x, sx, zx, w, sw, zw, sy, zx)
        d = QLinearMatMul(v, sx, zx, w, sw, zw, sy, zx)
        """,
        opset=10,
        x=u8(B, N, 40),
        v=u8(40),
        w=s8(40, 6),
        zx=np.uint8(121),
        zw=s8(6),
        sx=0.02,
        sw=scales(6),
        sy=0.3,
    ),
    "rows": Case(
        "a = MatMulInteger(x, w, z)",
        reference=True,
        x=u8(2, N, 4),
        w=u8(4, 3),
        z=u8(2, N, 1),
    ),
    "convolutions": Case(
        """
        a = ConvInteger<pads = [1, 2, 0, 1], group = 2>(x, w, zx, zx)
        b = QLinearConv<auto_pad = "SAME_UPPER", strides = [2, 1], group = 2>(
            x, sx, zx, w, sw, zw, sy, zx, bias)
        """,
        opset=13,
        x=u8(B, 4, N, 6),
        w=u8(6, 2, 3, 3),
        zx=np.uint8(121),
        zw=np.full(6, 127, "uint8"),
        sx=0.02,
        sw=scales(6),
        sy=0.3,
        bias=ints(6, low=-9000, high=9000, dtype="int32"),
    ),
    "packing": Case(
        """
        _s = Shape<end = 1>(x)
        _n = Squeeze(_s)
        a = Pack<bits = 3, axis = 0>(x)
        b = Unpack<bits = 3, axis = 0>(a, _n)
        c = Pack<radix = 3, group_size = 39, output_type = 12>(x)
        d = Unpack<radix = 3, group_size = 39>(c, length)
        e = Pack<bits = 2, axis = 0>(x)
        f = Unpack<bits = 2, axis = 0>(e, _n)
        """,
        opset=29,
        refused={"tosa": "32-bit integers"},
        reference=True,
        x=ints(N, 100, low=0, high=3, dtype="uint8"),
        length=100,
    ),
}

test_values = compare(CASES)


def test_integers_are_those_of_onnxruntime():
    """A reciprocal, or a zero point that is added before rounding, would change some."""
    x = (np.arange(-4000, 4000) * 0.05).astype("float32")
    case = Case(
        "a = QuantizeLinear(x, s, z)  b, c, d = DynamicQuantizeLinear(x)  e = QuantizeLinear(n, s)",
        x=given(x),
        n=given(np.full(16, np.nan, "float32")),
        s=0.1,
        z=np.int16(7),
    )
    model, inputs = case.make_model(), case.make_inputs()
    actual, expected = taper.compile(model)(**inputs), run_onnxruntime(model, inputs)
    assert_same(actual, expected)
    assert actual[2] == expected[2]


GGUF = {
    32: {"q4_0": 18, "q4_1": 20, "q5_0": 22, "q5_1": 24, "q8_0": 34, "q8_1": 36, "iq4_nl": 18},
    64: {"q2_0": 18, "nvfp4": 36},
    128: {"q1_0": 18},
    256: {"q2_k": 84, "q3_k": 110, "q4_k": 144, "q5_k": 176, "q6_k": 210, "q8_k": 292},
}
GGUF[32] |= {"mxfp4": 17}
GGUF[256] |= {"iq4_xs": 136, "tq1_0": 54, "tq2_0": 66}


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("elements", GGUF)
def test_gguf_formats(elements):
    formats, blocks = GGUF[elements], 2**15 // elements
    shape = [blocks, elements]
    body = " ".join(
        f'y{name} = DequantizePacked<format = "gguf:{name}", shape = {shape}>({name})'
        for name in formats
    )
    inputs = {name: u8(blocks * size) for name, size in formats.items()}
    check(Case(body, opset=29, reference=True, **inputs))


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("y = QuantizeLinear(x, v)", "one for each of 3 places along axis 1"),
        ("y = QuantizeLinear<block_size = 2>(x, x)", "3 elements in blocks of 2"),
        ("y = QuantizeLinear<block_size = 2>(x, v)", "blocked scale or zero point"),
        ("y = QuantizeLinear<output_dtype = 1>(x, s)", "float32 is no type for quantised"),
        ("y = DequantizeLinear(q, s, s)", "the zero point must be uint8"),
        ("y = Pack<bits = 2, radix = 3>(q)", "either 'bits', or both"),
        ("y = Pack<radix = 2, group_size = 63>(q)", "must fit int64"),
        ("y = Unpack<bits = 4>(q, n)", "3 codes take 2 words, but there are 3"),
        ('y = DequantizePacked<format = "gguf:q4_0", shape = [32]>(q)', "vector of 18 bytes"),
        ('y = DequantizePacked<format = "gguf:iq2_s", shape = [256]>(q)', "format 'gguf:iq2_s'"),
    ],
)
def test_errors(body, message):
    case = Case(body, opset=29, x=floats(2, 3), q=u8(2, 3), v=[1.0, 2.0], s=1.0, n=3)
    with pytest.raises(taper.Error, match=message):
        taper.compile(case.make_model())
