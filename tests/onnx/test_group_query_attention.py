"""com.microsoft's GroupQueryAttention: one program serves prompts, chunks and single tokens."""

import numpy as np
import pytest

import taper
from tests.onnx.fused import check_against, fused
from tests.onnx.harness import (
    B,
    N,
    Symbol,
    assert_same,
    compare,
    floats,
    given,
    ints,
    run_onnxruntime,
    weights,
)

ROOM, TOTAL, KEYS = Symbol("P", (0, 0)), Symbol("T", (5, 5)), Symbol("K", (5, 5))
HEADS = "num_heads=4, kv_num_heads=2"
CACHE = "past_k, past_v, last, total"
TABLES = {"cos": weights(16, 8), "sin": weights(16, 8)[::-1]}

#: The call's tokens, the room in the past, and each sequence's length after the call.
CALLS = [
    (5, 0, [5, 5]),
    (5, 0, [5, 2]),
    (4, 9, [4, 3]),
    (1, 5, [6, 3]),
    (1, 9, [7, 2]),
    (3, 4, [7]),
    (3, 9, [5]),
]


def make_case(body, **more):
    return fused(
        body,
        q=floats(B, N, 64),
        k=floats(B, KEYS, 32),
        v=floats(B, KEYS, 32),
        past_k=floats(B, 2, ROOM, 16),
        past_v=floats(B, 2, ROOM, 16),
        last=ints(B, dtype="int32"),
        total=given(0, "int32"),
        **TABLES,
        **more,
    )


def make_inputs(case, length, room, ends, keys=None):
    rng = np.random.default_rng(length)
    sizes = {"B": len(ends), "N": length, "P": room, "T": max(ends)}
    sizes["K"] = length if keys is None else keys
    inputs = {
        name: each.fill(rng, [sizes[x.name] if isinstance(x, Symbol) else x for x in each.shape])
        for name, each in case.inputs.items()
    }
    return inputs | {"last": np.int32(ends) - 1, "total": np.array(max(ends), "int32")}


def run(program, inputs):
    return program.call_flat(list(inputs.values()), tensors=False)


@pytest.fixture(scope="module")
def plain():
    case = make_case(
        f"""
        y, keys, values = ms.GroupQueryAttention<{HEADS}, do_rotary=1>(q, k, v, {CACHE}, cos, sin)
        """
    )
    model = case.make_model("dynamic")
    return case, model, taper.compile(model)


@pytest.mark.parametrize("call", [*CALLS, (1, 6, [6, 4], 0), (3, 3, [3], 0)], ids=str)
def test_rotary(plain, call):
    case, model, program = plain
    inputs = make_inputs(case, *call)
    assert_same(run(program, inputs), run_onnxruntime(model, inputs))


def test_unused_rows_of_the_cache_are_not_read(plain):
    case, _, program = plain
    inputs = make_inputs(case, 1, 9, [7, 2])
    expected = run(program, inputs)
    inputs["past_k"][1, :, 1:] = inputs["past_v"][1, :, 1:] = np.nan
    assert_same(run(program, inputs), expected)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"last": np.int32([6, 2])}, "`seqlens_k` must be from 0 to 5, but holds 6"),
        ({"total": np.array(2**31 - 1, "int32")}, "`total_sequence_length` must be from 1 to 6"),
    ],
)
def test_lengths_are_checked(plain, change, message):
    case, _, program = plain
    with pytest.raises(taper.Error, match=message):
        run(program, make_inputs(case, 1, 5, [6, 3]) | change)


OPTIONS = {
    "window": make_case(
        f"""
        y, keys, values, weights = ms.GroupQueryAttention<{HEADS}, local_window_size=2, softcap=2.0,
            scale=0.2, do_rotary=1, rotary_interleaved=1, qk_output=2>(
            q, k, v, {CACHE}, cos, sin, ids, bias, sinks)
        """,
        ids=ints(B, N, low=0, high=9),
        bias=floats(B, 1, N, TOTAL),
        sinks=weights(4),
    ),
    "packed": make_case(
        f"""
        y, keys, values, scores = ms.GroupQueryAttention<{HEADS}, smooth_softmax=1, qk_output=1>(
            qkv, "", "", {CACHE})
        z, _k, _v = ms.GroupQueryAttention<{HEADS}, causal=0>(qkv, "", "", {CACHE})
        """,
        qkv=floats(B, N, 128),
    ),
}


@pytest.mark.parametrize("name", OPTIONS)
def test_options(name):
    model = OPTIONS[name].make_model("dynamic")
    program = taper.compile(model)
    for call in CALLS:
        inputs = make_inputs(OPTIONS[name], *call)
        assert_same(run(program, inputs), run_onnxruntime(model, inputs))


def test_padded_chunks():
    case = make_case(
        f"""
        y, keys, values = ms.GroupQueryAttention<{HEADS}, do_rotary=1>(
            q, k, v, {CACHE}, cos, sin, "", "", "", "", "", "", "", counts)
        """,
        counts=ints(B, dtype="int32"),
    )
    model, ends, counts = case.make_model("dynamic"), [7, 4, 2], [3, 1, 2]
    inputs = make_inputs(case, 3, 9, ends) | {"counts": np.int32(counts)}

    def keep_specified(y, *caches):
        rows = [y[i, :count] for i, count in enumerate(counts)]
        return rows + [cache[i, :, :end] for cache in caches for i, end in enumerate(ends)]

    actual, expected = run(taper.compile(model), inputs), run_onnxruntime(model, inputs)
    assert_same(keep_specified(*actual), keep_specified(*expected))


PROMPT = {
    "q": floats(1, 3, 64),
    "k": floats(1, 3, 32),
    "last": np.int32([2]),
    "total": np.int32(3),
}


def test_norms_of_queries_and_keys():
    node = f'y, keys, values = ms.GroupQueryAttention<{HEADS}>({{}}, k, "", "", last, total{{}})'
    check_against(
        node.format("q, k", ', ""' * 7 + ", qw, kw"),
        "".join(
            f"""
            _{x}1 = Reshape({x}, split)
            _{x}2 = SimplifiedLayerNormalization<epsilon=1e-6>(_{x}1, {x}w)
            _{x}3 = Reshape(_{x}2, flat)
            """
            for x in "qk"
        )
        + node.format("_q3, _k3", ""),
        **PROMPT,
        qw=weights(16),
        kw=weights(16)[::-1],
        split=[0, 0, -1, 16],
        flat=[0, 0, -1],
    )


test_exports = compare(
    {
        "token": fused(
            f"y, keys, values = ms.GroupQueryAttention<{HEADS}>(q, k, k, past, past, last, total)",
            q=floats(2, 1, 32),
            k=floats(2, 1, 16),
            past=floats(2, 2, 3, 8),
            last=given([3, 1], "int32"),
            total=np.int32(4),
        )
    }
)


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        ("num_heads=4, kv_num_heads=3", "cannot share 3"),
        ("num_heads=4, kv_num_heads=0", "cannot share 0"),
        (f"{HEADS}, sliding_window_cache=1", "a cache that holds only the window"),
        (f'{HEADS}, k_quant_type="PER_TENSOR"', "a quantised cache"),
    ],
)
def test_refusals(attributes, message):
    case = fused(
        f'y = ms.GroupQueryAttention<{attributes}>(q, k, k, "", "", last, total)', **PROMPT
    )
    with pytest.raises(taper.Error, match=message):
        taper.compile(case.make_model())
