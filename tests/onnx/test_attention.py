"""Attention, FlexAttention, RotaryEmbedding, LinearAttention and CausalConvWithState."""

import numpy as np
import pytest

import taper
from tests.onnx.harness import (
    B,
    Case,
    M,
    N,
    Symbol,
    assert_same,
    bools,
    compare,
    floats,
    given,
    ints,
    positive,
    run_onnxruntime,
    weights,
)

PAST, TOTAL, STEPS = Symbol("P", (3, 0)), Symbol("T", (8, 7)), Symbol("S", (3, 0))
#: Subgraphs of FlexAttention that do not commute with the softmax.
DOUBLE = "g (float s) => (float t) { t = Add(s, s) }"
SQUARE = "g (float u) => (float w) { w = Mul(u, u) }"

CASES = {
    "decoder": Case(
        """
        y, keys, values = Attention<q_num_heads=4, kv_num_heads=2, is_causal=1>(
            q, k, v, mask, past_k, past_v)
        """,
        opset=23,
        q=floats(B, N, 16),
        k=floats(B, N, 8),
        v=floats(B, N, 6),
        mask=bools(B, 1, N, TOTAL),
        past_k=floats(B, 2, PAST, 4),
        past_v=floats(B, 2, PAST, 3),
    ),
    # ONNX's evaluator caps the scores of mode 0 too, against the specification.
    "raw_scores": Case(
        "y, _k, _v, scores = Attention<softcap=1.5>(q, k, k)",
        opset=23,
        q=floats(1, 2, 3, 4),
        k=floats(1, 1, 5, 4),
    ),
    "window_in_a_padded_cache": Case(
        """
        y = Attention<left_window_size=2, right_window_size=1>(q, k, k, short, "", "", lengths)
        """,
        opset=25,
        reference=True,
        q=floats(B, 2, 3, 4),
        k=floats(B, 2, M, 4),
        short=floats(3, N),
        lengths=ints(B, low=1, high=6),
    ),
    "flex": Case(
        f"""
        a = ai.onnx.preview.FlexAttention<score_mod={DOUBLE}>(q, k, k)
        b = ai.onnx.preview.FlexAttention<prob_mod={DOUBLE}>(q, k, k)
        c = ai.onnx.preview.FlexAttention<score_mod={DOUBLE}, prob_mod={SQUARE}>(q, k, k)
        """,
        reference=True,
        q=floats(B, 2, N, 4),
        k=floats(B, 1, M, 4),
    ),
    "rotary": Case(
        """
        a = RotaryEmbedding<num_heads=2, rotary_embedding_dim=4>(x, cos, sin, ids)
        b = RotaryEmbedding<num_heads=3, interleaved=1>(x, cos, sin, ids)
        """,
        opset=23,
        x=floats(B, N, 12),
        ids=ints(B, N, low=0, high=9),
        cos=weights(9, 2),
        sin=weights(9, 2)[::-1],
    ),
}

RECURRENT = {
    "linear_attention": Case(
        """
        y, state, states = LinearAttention<q_num_heads=2, kv_num_heads=2, v_num_heads=4>(
            q, k, v, past, decay, beta)
        """,
        opset=29,
        reference=True,
        q=floats(B, STEPS, 6),
        k=floats(B, STEPS, 6),
        v=floats(B, STEPS, 8),
        past=floats(B, 4, 3, 2),
        decay=floats(B, STEPS, 12),
        beta=positive(B, STEPS, 1),
    ),
    "causal_conv": Case(
        'y, state = CausalConvWithState<dilation=2, activation="silu">(x, w, bias, past)',
        opset=29,
        reference=True,
        x=floats(B, 3, STEPS),
        past=floats(B, 3, 4),
        w=weights(3, 1, 3),
        bias=weights(3),
    ),
}

test_values = compare(CASES | RECURRENT)


@pytest.mark.parametrize("attributes", ["", "<is_causal=1>"])
def test_plain_attention_is_the_composite(attributes):
    case = Case(f"y = Attention{attributes}(x, x, x)", opset=23, x=floats(2, 2, 3, 4))
    text = str(taper.lower(case.make_model(), to="core"))
    assert 'composite "attention"' in text
    assert "has_bias = false" in text
    assert f"is_causal = {str(bool(attributes)).lower()}" in text


def test_a_row_without_keys_is_zero_even_if_its_query_is_nan():
    query = np.float32([[[[np.nan, 1], [1, 2]]]])
    case = Case(
        "y = Attention(q, k, k, mask)",
        opset=24,
        q=given(query),
        k=weights(1, 1, 2, 2),
        mask=[[False, False], [True, False]],
    )
    [y] = taper.compile(case.make_model()).call_flat([query], tensors=False)
    assert_same([y[0, 0]], [np.stack([np.zeros(2, "float32"), weights(1, 1, 2, 2)[0, 0, 0]])])


def test_a_mask_of_one_column_broadcasts_in_opset_23():
    x = floats(1, 1, 2, 4)
    short = Case("y = Attention(x, x, x, mask)", opset=23, x=x, mask=[[True], [True]])
    plain = Case("y = Attention(x, x, x)", opset=23, x=x)
    inputs = plain.make_inputs()
    actual = taper.compile(short.make_model()).call_flat([inputs["x"]], tensors=False)
    assert_same(actual, run_onnxruntime(plain.make_model(), inputs))


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("y = Attention(x, x, x)", "'q_num_heads' is missing"),
        ("y = Attention<q_num_heads=0, kv_num_heads=1>(x, x, x)", "positive number of heads"),
        ("y = Attention<q_num_heads=3, kv_num_heads=3>(x, x, x)", "does not split into 3 heads"),
        ("y = Attention(h, h, x)", "`V` must have 4 dims"),
        ('y = Attention(h, h, h, "", h)', "must be given together"),
        ("y = Attention(h, h, h, x)", "longer than the 3 keys"),
        ("y = RotaryEmbedding(h, x, x)", "half as many columns"),
        ("y, s = LinearAttention<q_num_heads=1, kv_num_heads=1>(x, x, x)", "`decay` goes with"),
        ("y, s = LinearAttention<q_num_heads=1, kv_num_heads=2>(x, x, x)", "may be a multiple"),
        ("y, s = CausalConvWithState(x, x)", "`weight` must have the shape"),
    ],
)
def test_invalid_nodes(body, message):
    case = Case(body, opset=29, x=floats(2, 3, 4), h=floats(2, 2, 3, 4))
    with pytest.raises(taper.Error, match=message):
        taper.compile(case.make_model())
