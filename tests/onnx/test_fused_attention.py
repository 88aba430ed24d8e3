"""Attention, QAttention, MultiHeadAttention and RotaryEmbedding of com.microsoft."""

import numpy as np
import pytest

import taper
from tests.onnx.fused import check_against, fused
from tests.onnx.harness import B, M, N, Symbol, check, compare, floats, ints, weights

PAST, TOTAL, TWICE = Symbol("P", (3, 0)), Symbol("T", (8, 7)), Symbol("B2", (4, 2))
PROJECTION = {"x": floats(B, N, 6), "w": weights(6, 24) / 2, "b": weights(24)}
TABLES = {"cos": weights(16, 2), "sin": weights(16, 2)[::-1]}


def flags(*shape):
    return ints(*shape, low=0, high=4, dtype="int32")


#: These also go through the exports.
test_exports = compare(
    {
        "gpt2": fused(
            # With this filter, a token that sees no key averages all, the future included.
            """
            y, present = ms.Attention<num_heads=2, unidirectional=1,
                mask_filter_value=-3.4028235e38>(x, w, b, mask, past)
            """,
            **PROJECTION,
            mask=ints(B, TOTAL, low=0, high=2, dtype="int32"),
            past=floats(2, B, 2, PAST, 4),
        )
    }
)

CASES = {
    "masks": fused(
        """
        ended = ms.Attention<num_heads=2>(x, w, b, ends)
        bounded = ms.Attention<num_heads=2, scale=0.3, mask_filter_value=-2.0>(x, w, b, bounds)
        square = ms.Attention<num_heads=2, qkv_hidden_sizes=[6, 6, 12], mask_filter_value=-3.0>(
            x, w, b, mask, "", bias)
        causal = ms.Attention<num_heads=2, unidirectional=1>(x, w, b, column)
        """,
        **PROJECTION,
        ends=ints(B, low=1, high=9, dtype="int32"),
        bounds=flags(TWICE),
        mask=flags(B, N, N),
        column=np.zeros((1, 1), "int32"),
        bias=floats(1, 2, N, N),
    ),
    "quantised": fused(
        """
        y, present = ms.QAttention<num_heads=2, unidirectional=1>(
            x, w, b, x_scale, w_scale, "", x_zero, w_zero, past)
        """,
        x=ints(B, N, 6, low=0, high=256, dtype="uint8"),
        past=floats(2, B, 2, PAST, 4),
        w=(weights(6, 24) * 15).astype("int8"),
        b=weights(24),
        x_scale=0.01,
        w_scale=np.linspace(0.01, 0.03, 24, dtype="float32"),
        x_zero=np.uint8(120),
        w_zero=np.arange(-12, 12, dtype="int8"),
    ),
    "multi_head": fused(
        """
        y, keys, values = ms.MultiHeadAttention<num_heads=2, unidirectional=1>(
            q, k, k, b, "", bias, past, past)
        cross = ms.MultiHeadAttention<num_heads=2, unidirectional=1>(q, other, wide)
        cached = ms.MultiHeadAttention<num_heads=2, mask_filter_value=-4.0>(
            q, heads, heads, b, mask)
        """,
        q=floats(B, N, 8),
        k=floats(B, N, 8),
        bias=floats(B, 1, N, TOTAL),
        past=floats(B, 2, PAST, 4),
        other=floats(B, M, 8),
        wide=floats(B, M, 10),
        heads=floats(B, 2, M, 4),
        mask=flags(B, M),
        b=weights(24),
    ),
    "rotary": fused(
        """
        a = ms.RotaryEmbedding(x, ids, cos, sin)
        b = ms.RotaryEmbedding<num_heads=1, rotary_embedding_dim=4, scale=2.0>(x, start, cos, sin)
        c = ms.RotaryEmbedding<interleaved=1>(heads, start, cos, sin)
        """,
        x=floats(B, N, 8),
        heads=floats(B, 3, N, 4),
        ids=ints(B, N, low=0, high=16),
        start=ints(1, low=1, high=9),
        **TABLES,
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_values(name):
    check(CASES[name], "dynamic")


def test_rotation_inside_attention():
    angles = np.arange(16)[:, None] / 10000 ** np.array([0, 0.5])
    check_against(
        """
        y, present = ms.Attention<num_heads=1, unidirectional=1, do_rotary=1,
            rotary_embedding_dim=4>(x, w, b, "", past)
        """,
        """
        _product = MatMul(x, w)
        _sum = Add(_product, b)
        _q, _k, _v = Split<axis=2, num_outputs=3>(_sum)
        _start = Shape<start=3, end=4>(past)
        _rq = ms.RotaryEmbedding<num_heads=1, rotary_embedding_dim=4>(_q, _start, cos, sin)
        _rk = ms.RotaryEmbedding<num_heads=1, rotary_embedding_dim=4>(_k, _start, cos, sin)
        _pk = Gather(past, zero)
        _pv = Gather(past, one)
        y, _keys, _values = ms.MultiHeadAttention<num_heads=1, unidirectional=1>(
            _rq, _rk, _v, "", "", "", _pk, _pv)
        _both = SequenceConstruct(_keys, _values)
        present = ConcatFromSequence<axis=0, new_axis=1>(_both)
        """,
        **PROJECTION,
        past=floats(2, B, 1, PAST, 8),
        cos=np.cos(angles).astype("float32"),
        sin=np.sin(angles).astype("float32"),
        zero=0,
        one=1,
    )


def test_a_mask_for_the_longest_sequence():
    mask = (weights(1, 1, 9, 9) > -0.5).astype("int32")
    node = "y, present = ms.Attention<num_heads=2, mask_filter_value=-3.0>(x, w, b, {}, past)"
    check_against(
        node.format("whole"),
        node.format("part"),
        **(PROJECTION | {"x": floats(1, 2, 6)}),
        past=floats(2, 1, 2, 3, 4),
        whole=mask,
        part=mask[0, :, 3:5, :5],
    )


def test_packed_projections():
    check_against(
        """
        y = ms.MultiHeadAttention<num_heads=2>(qkv, "", "", b)
        z = ms.MultiHeadAttention<num_heads=2>(q, kv)
        """,
        """
        _a, _b, _c = Split<axis=3, num_outputs=3>(qkv)
        _d, _e = Split<axis=3, num_outputs=2>(kv)
        """
        + "".join(f"_flat{x} = Reshape(_{x}, flat)\n" for x in "abcde")
        + """
        y = ms.MultiHeadAttention<num_heads=2>(_flata, _flatb, _flatc, b)
        z = ms.MultiHeadAttention<num_heads=2>(q, _flatd, _flate)
        """,
        qkv=floats(B, N, 2, 3, 4),
        q=floats(B, N, 8),
        kv=floats(B, M, 2, 2, 4),
        b=weights(24),
        flat=[0, 0, 8],
    )


def test_an_encoder_reaches_the_composite():
    case = fused("y = ms.Attention<num_heads=2>(x, w, b, mask)", **PROJECTION, mask=flags(B, N))
    assert 'composite "attention"' in str(taper.lower(case.make_model("dynamic"), to="core"))


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("y = ms.Attention<num_heads=3>(x, w, b)", "does not split into 3 heads"),
        ("y = ms.Attention<num_heads=2, qkv_hidden_sizes=[8, 8]>(x, w, b)", "3 positive sizes"),
        ("y = ms.Attention<num_heads=2, qkv_hidden_sizes=[8, 8, 4]>(x, w, b)", "do not split"),
        ("y = ms.Attention<num_heads=2>(x, w, b, three)", "must have 2, 4 or 8 elements"),
        ("y = ms.Attention<num_heads=2, past_present_share_buffer=1>(x, w, b)", "its buffer"),
        ("y = ms.MultiHeadAttention<num_heads=2>(x)", "`query` must have 5 dims"),
        ("y = ms.MultiHeadAttention<num_heads=2>(x, x, x, b)", "`bias` must have the shape"),
        ("y = ms.RotaryEmbedding<rotary_embedding_dim=4>(x, at, cos, sin)", "needs `num_heads`"),
    ],
)
def test_invalid_nodes(body, message):
    case = fused(body, **PROJECTION, **TABLES, three=flags(3), at=[0])
    with pytest.raises(taper.Error, match=message):
        taper.compile(case.make_model())
