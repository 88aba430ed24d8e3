"""The quantised operators of com.microsoft."""

import numpy as np
import pytest

import taper
from tests.onnx.harness import B, Case, N, compare, floats, given, ints, weights
from tests.onnx.test_quantization import s8, scales, u8


def table(*shape, low=0, high=256, dtype="uint8"):
    return np.random.default_rng([3, *shape]).integers(low, high, shape).astype(dtype)


GRIDS = {"s": 0.031, "z": np.uint8(121), "t": 0.047, "u": np.uint8(99)}

CASES = {
    "blocked_weights": Case(
        """
        a = com.microsoft.MatMulNBits<K = 40, N = 5, block_size = 16>(x, w4, s)
        b = com.microsoft.MatMulNBits<K = 40, N = 5, block_size = 16>(x, w4, s, z4, "", bias)
        c = com.microsoft.MatMulNBits<K = 40, N = 5, block_size = 16>(x, w4, s, real)
        d = com.microsoft.MatMulNBits<K = 40, N = 5, block_size = 16, bits = 8>(x, w8, s, z8)
        e = com.microsoft.MatMulNBits<K = 40, N = 5, block_size = 16, bits = 2>(x, w2, s, z2)
        f = com.microsoft.MatMulNBits<K = 48, N = 5, block_size = 16>(whole, w4, s, "", groups)
        """,
        x=floats(B, N, 40),
        w2=table(5, 3, 4),
        w4=table(5, 3, 8),
        w8=table(5, 3, 16),
        z2=table(5, 1),
        z4=table(10),
        z8=table(5, 3),
        real=weights(5, 3),
        s=scales(5, 3),
        bias=weights(5),
        # With groups, ONNX Runtime 1.32 misreads zero points.
        whole=floats(N, 48),
        groups=table(48, high=3, dtype="int32"),
    ),
    "blocked_tables": Case(
        """
        a = com.microsoft.GatherBlockQuantized<block_size = 16>(bytes, i, s3, packed)
        b = com.microsoft.GatherBlockQuantized<block_size = 16, bits = 8>(bytes, i, s2)
        c = com.microsoft.GatherBlockQuantized<block_size = 16>(signed, i, s2, zeros)
        d = com.microsoft.GatherBlockQuantized<block_size = 16, gather_axis = 1>(signed, j, s2)
        e = com.microsoft.GatherBlockQuantized<block_size = 0>(eights, i, one)
        """,
        refused={"tosa": "cannot reach the bits of a float"},
        i=ints(B, N, low=-8, high=8),
        j=given([3, -1, 17], "int32"),
        bytes=table(6, 24),
        packed=table(6, 2),
        signed=table(6, 24, low=-8, high=8, dtype="int4"),
        zeros=table(6, 2, low=-8, high=8, dtype="int4"),
        eights=weights(6, 24, dtype="float8_e4m3fn"),
        s2=scales(6, 2),
        s3=scales(6, 3),
        one=scales(1, 1),
    ),
    "products": Case(
        """
        a = com.microsoft.DynamicQuantizeMatMul(x, w, sw, zw, bias)
        b = com.microsoft.MatMulIntegerToFloat(q, w, s, sw, z, zw, bias)
        c = com.microsoft.QGemm<alpha = 0.7>(q, s, z, w, sw, zw, offsets)
        d = com.microsoft.QGemm<transB = 1>(q, s, z, wt, s, z, "", coarse, u)
        e = com.microsoft.QuantizeLinear(x, s, z)
        f = com.microsoft.DequantizeLinear<axis = 1>(w, sw, zw)
        """,
        x=floats(B, N, 12),
        q=u8(N, 12),
        w=s8(12, 5),
        wt=u8(5, 12),
        sw=scales(5),
        zw=s8(5),
        bias=weights(5),
        offsets=table(5, dtype="int32"),
        coarse=0.3,
        **GRIDS,
    ),
    "elementwise": Case(
        """
        a = com.microsoft.QLinearAdd(x, s, z, y, t, u, t, z)
        b = com.microsoft.QLinearMul(x, s, z, y, t, u, t, z)
        c = com.microsoft.QLinearSigmoid(x, s, z, fine, zero)
        d = com.microsoft.QLinearLeakyRelu<alpha = 0.1>(x, s, z, t, u)
        e = com.microsoft.QLinearSoftmax<opset = 13, axis = 1>(x, s, z, fine, zero)
        f = com.microsoft.QLinearSoftmax<opset = 11, axis = 1>(x, s, z, fine, zero)
        g = com.microsoft.QLinearConcat<axis = -1>(t, u, x, s, z, x, t, u)
        h = com.microsoft.QLinearWhere(mask, x, s, z, y, t, u, t, z)
        ties = com.microsoft.QLinearAdd(x, fine, z, y, fine, u, twice, z)
        """,
        x=u8(2, N, 8),
        y=u8(8),
        mask=table(8, high=2, dtype="bool"),
        fine=1 / 256,
        twice=1 / 128,
        zero=np.uint8(0),
        **GRIDS,
    ),
    "pools": Case(
        """
        a = com.microsoft.QLinearGlobalAveragePool(x, s, z, t, u)
        b = com.microsoft.QLinearGlobalAveragePool<channels_last = 1>(x, s, z, t, u)
        c = com.microsoft.QLinearAveragePool<kernel_shape = [3, 2], pads = [1, 0, 1, 1]>(
            x, s, z, t, u)
        d = com.microsoft.QLinearAveragePool<
            kernel_shape = [2, 2], strides = [2, 2], channels_last = 1>(x, s, z, t, u)
        """,
        x=u8(B, 4, 7, 6),
        **GRIDS,
    ),
}

test_values = compare(CASES)


@pytest.mark.parametrize(
    ("node", "message"),
    [
        ("MatMulNBits<K = 16, N = 3, block_size = 16>(x, w, s)", "must have 3 rows of 8"),
        ("MatMulNBits<K = 16, N = 2, block_size = 0>(x, w, s)", "must be a positive int32"),
        ("MatMulNBits<K = 16, N = 2, block_size = 16, weight_prepacked = 1>(x, w, s)", "GPU"),
        ("QLinearSigmoid(x, one, one, one)", "must both be int8 or uint8"),
    ],
)
def test_errors(node, message):
    case = Case(f"y = com.microsoft.{node}", x=floats(16), w=table(2, 1, 8), s=scales(2), one=1.0)
    with pytest.raises(taper.Error, match=message):
        taper.compile(case.make_model())
