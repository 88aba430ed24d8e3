"""Whole graphs as ONNX Runtime's two optimisers leave them, against ONNX Runtime."""

import re
from collections import Counter

import numpy as np
import onnx
import onnxruntime
import pytest
from huggingface_hub import hf_hub_download
from onnxruntime.quantization import quantize_dynamic
from onnxruntime.transformers.optimizer import optimize_model

import taper
from benchmarks.models import TOLERANCE

Level = onnxruntime.GraphOptimizationLevel
WIDTH, HEADS, LAYERS, WORDS, PLACES = 32, 4, 2, 50, 16

#: GPT-2 as PyTorch's TorchScript exporter spelt it, which is the only form that the optimiser
#: knows. `@` stands for the number of the layer, and `^` for the next.
GPT2_BLOCK = """
    normed@ = LayerNormalization(x@, gain1@, shift1@)
    product@ = MatMul(normed@, qkv_weight@)
    qkv@ = Add(product@, qkv_bias@)
    q@, k@, v@ = Split<axis=2>(qkv@)
    q_split@ = Reshape(q@, by_head)
    k_split@ = Reshape(k@, by_head)
    v_split@ = Reshape(v@, by_head)
    q_heads@ = Transpose<perm=[0, 2, 1, 3]>(q_split@)
    k_heads@ = Transpose<perm=[0, 2, 1, 3]>(k_split@)
    v_heads@ = Transpose<perm=[0, 2, 1, 3]>(v_split@)
    k_past@ = Gather(past@, zero)
    v_past@ = Gather(past@, one)
    keys@ = Concat<axis=2>(k_past@, k_heads@)
    values@ = Concat<axis=2>(v_past@, v_heads@)
    k_present@ = Unsqueeze(keys@, axis0)
    v_present@ = Unsqueeze(values@, axis0)
    present@ = Concat<axis=0>(k_present@, v_present@)
    columns@ = Transpose<perm=[0, 1, 3, 2]>(keys@)
    dots@ = MatMul(q_heads@, columns@)
    scores@ = Div(dots@, root)
    sizes@ = Shape(scores@)
    queries@ = Slice(sizes@, axis2, axis3)
    total@ = Slice(sizes@, axis3, axis4)
    query_count@ = Squeeze(queries@, axis0)
    key_count@ = Squeeze(total@, axis0)
    skipped@ = Sub(key_count@, query_count@)
    first@ = Unsqueeze(skipped@, axis0)
    rows@ = Slice(triangle, first@, total@, axis2)
    visible@ = Slice(rows@, axis0, total@, axis3)
    causal@ = Where(visible@, scores@, hidden)
    masked@ = Add(causal@, padding)
    weights@ = Softmax<axis=3>(masked@)
    mixed@ = MatMul(weights@, values@)
    by_token@ = Transpose<perm=[0, 2, 1, 3]>(mixed@)
    merged@ = Reshape(by_token@, by_token)
    flat@ = Reshape(merged@, by_row)
    projected@ = Gemm(flat@, out_weight@, out_bias@)
    attended@ = Reshape(projected@, shape)
    middle@ = Add(attended@, x@)
    renormed@ = LayerNormalization(middle@, gain2@, shift2@)
    raised@ = MatMul(renormed@, up_weight@)
    wide@ = Add(raised@, up_bias@)
    half@ = Mul(wide@, one_half)
    cube@ = Pow(wide@, three)
    small@ = Mul(cube@, cubic)
    inner@ = Add(wide@, small@)
    scaled@ = Mul(inner@, linear)
    bent@ = Tanh(scaled@)
    gate@ = Add(bent@, unit)
    gelu@ = Mul(half@, gate@)
    lowered@ = MatMul(gelu@, down_weight@)
    narrow@ = Add(lowered@, down_bias@)
    x^ = Add(middle@, narrow@)
"""


def make_gpt2():
    def number(text):
        return "".join(text.replace("@", str(i)).replace("^", str(i + 1)) for i in range(LAYERS))

    cache = f"float[2, batch, {HEADS}, {{}}, {WIDTH // HEADS}]"
    model = onnx.parser.parse_model(f"""
        <ir_version: 8, opset_import: ["": 17]>
        gpt2 (int64[batch, length] input_ids, int64[batch, length] position_ids,
              float[batch, total] attention_mask {number(f", {cache.format('past')} past@")})
          => (float[batch, length, {WORDS}] logits {number(f", {cache.format('total')} present@")})
        {{
            tokens = Gather(words, input_ids)
            positions = Gather(places, position_ids)
            x0 = Add(tokens, positions)
            shape = Shape(x0)
            mask3 = Unsqueeze(attention_mask, axis1)
            mask4 = Unsqueeze(mask3, axis2)
            inverse = Sub(unit, mask4)
            padding = Mul(inverse, hidden)
            {number(GPT2_BLOCK)}
            last = LayerNormalization(x{LAYERS}, gain, shift)
            logits = MatMul(last, head)
        }}""")
    shapes = {"words": (WORDS, WIDTH), "places": (PLACES, WIDTH), "head": (WIDTH, WORDS)}
    shapes |= dict.fromkeys(
        f"gain shift {number('gain1@ shift1@ gain2@ shift2@ ')}".split(), (WIDTH,)
    )
    for i in range(LAYERS):
        for name, rows, columns in (("qkv", 1, 3), ("out", 1, 1), ("up", 1, 4), ("down", 4, 1)):
            shapes[f"{name}_weight{i}"] = (rows * WIDTH, columns * WIDTH)
            shapes[f"{name}_bias{i}"] = (columns * WIDTH,)
    rng = np.random.default_rng(0)
    values = {name: rng.normal(0, 0.4, shape) for name, shape in shapes.items()}
    values |= {f"axis{i}": [i] for i in range(5)}
    values |= {"by_head": [0, 0, HEADS, WIDTH // HEADS], "by_token": [0, 0, WIDTH]}
    values |= {"by_row": [-1, WIDTH], "zero": 0, "one": 1, "root": (WIDTH / HEADS) ** 0.5}
    values |= {"triangle": np.tri(PLACES, dtype=bool)[None, None], "hidden": -1e4, "unit": 1.0}
    values |= {"one_half": 0.5, "three": 3.0, "cubic": 0.044715, "linear": (2 / np.pi) ** 0.5}
    for name, value in values.items():
        array = np.asarray(value)
        array = array.astype("float32") if array.dtype.kind == "f" else array
        model.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
    return model


def draw_step(batch, length, past):
    rng = np.random.default_rng(length)
    mask = np.ones((batch, past + length))
    mask[1:, 1:2] = 0
    cache = (2, batch, HEADS, past, WIDTH // HEADS)
    return {
        "input_ids": rng.integers(0, WORDS, (batch, length)),
        "position_ids": np.tile(np.arange(past, past + length), (batch, 1)),
        "attention_mask": mask,
    } | {f"past{i}": rng.standard_normal(cache) for i in range(LAYERS)}


def draw_text(batch, length):
    mask = np.arange(length) < length - np.arange(batch)[:, None] * (length // 4)
    ids = np.random.default_rng(length).integers(1000, 30000, mask.shape) * mask
    return {"input_ids": ids, "attention_mask": mask, "token_type_ids": ids % 2}


STEPS = [draw_step(*each) for each in [(1, 5, 0), (1, 1, 5), (3, 4, 0), (2, 1, 9), (2, 3, 4)]]
TEXTS = [draw_text(*each) for each in [(1, 1), (3, 33), (2, 128)]]


def open_session(path, level=Level.ORT_DISABLE_ALL, save_as=""):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level, options.log_severity_level = level, 3
    options.optimized_model_filepath = str(save_as)
    return onnxruntime.InferenceSession(path, options)


def optimise_in_session(source, path):
    open_session(source, Level.ORT_ENABLE_EXTENDED, path)


def optimise_offline(source, path, **options):
    optimize_model(str(source), opt_level=0, **options).save_model_to_file(str(path))


def check(path, feeds, fused):
    """The file holds the operators `fused`, and one program serves every feed."""
    graph = onnx.load(path).graph
    assert set(fused.split()) <= {node.op_type for node in graph.node}
    program, session = taper.compile(path), open_session(path)
    dtypes = {
        each.name: onnx.helper.tensor_dtype_to_np_dtype(each.type.tensor_type.elem_type)
        for each in graph.input
    }
    used = set()
    for feed in feeds:
        inputs = {name: feed[name].astype(dtype) for name, dtype in dtypes.items()}
        used.add(program.resolve(inputs)[0])
        results = program.call_flat(list(inputs.values()), tensors=False)
        for actual, expected in zip(results, session.run(None, inputs), strict=True):
            assert actual.shape == expected.shape
            assert np.abs(actual - expected).max() <= TOLERANCE * np.abs(expected).max()
    assert len(used) == 1


@pytest.fixture
def minilm():
    return hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")


@pytest.fixture
def gpt2(tmp_path):
    onnx.save(make_gpt2(), tmp_path / "gpt2.onnx")
    return tmp_path / "gpt2.onnx"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "optimised.onnx"


def test_minilm_offline(minilm, path):
    optimise_offline(minilm, path, model_type="bert", num_heads=12, hidden_size=384)
    check(path, TEXTS, "Attention EmbedLayerNormalization SkipLayerNormalization BiasGelu")
    text = taper.lower(path, to="core").text(weights=False)
    found = Counter(re.findall(r'core\.composite "(\w+)"', text))
    assert found == {"attention": 6, "gelu": 6, "layer_norm": 13}


def test_minilm_in_session(minilm, path):
    optimise_in_session(minilm, path)
    check(path, TEXTS, "BiasGelu")


def test_gpt2_offline(gpt2, path):
    optimise_offline(gpt2, path, model_type="gpt2", num_heads=HEADS, hidden_size=WIDTH)
    check(path, STEPS, "Attention SkipLayerNormalization FastGelu")


def test_gpt2_quantised(gpt2, path):
    optimise_offline(gpt2, path, model_type="gpt2", num_heads=HEADS, hidden_size=WIDTH)
    quantize_dynamic(path, path, op_types_to_quantize=["Attention"], reduce_range=True)
    check(path, STEPS, "QAttention")


def test_gpt2_in_session(gpt2, path):
    optimise_in_session(gpt2, path)
    check(path, STEPS, "FusedMatMul FastGelu")
