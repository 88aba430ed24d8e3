"""Compares ONNX definitions with ONNX Runtime on every path that can run them.

A table maps names to cases. A case is the body of a graph in ONNX's text syntax, and its inputs:

    CASES = {"transpose": Case("y = Transpose<perm=[1, 0]>(x)", x=floats(N, 3))}
    test_values = compare(CASES)

Every value whose name does not start with an underscore is an output. A plain array or list is an
initializer. A case with a symbol in a shape also runs with that size left open, at two sizes.
"""

import re
from dataclasses import dataclass

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

import taper

PATHS = ("cpu", "torch", "linalg", "stablehlo", "tosa")
#: (rtol, atol), by the bytes of a float.
TOLERANCES = {8: (1e-7, 1e-9), 4: (1e-4, 1e-5), 2: (2e-3, 1e-3)}


@dataclass(frozen=True)
class Symbol:
    name: str
    sizes: tuple[int, int]


B, N, M = Symbol("B", (2, 1)), Symbol("N", (5, 7)), Symbol("M", (6, 9))


@dataclass(frozen=True)
class Input:
    shape: tuple
    fill: object

    def make(self, rng, other):
        sizes = [x.sizes[other] if isinstance(x, Symbol) else x for x in self.shape]
        return np.asarray(self.fill(rng, sizes))


def floats(*shape, dtype="float32"):
    return Input(shape, lambda rng, sizes: rng.standard_normal(sizes).astype(dtype))


def positive(*shape, dtype="float32"):
    return Input(shape, lambda rng, sizes: rng.uniform(0.5, 1.5, sizes).astype(dtype))


def ints(*shape, low=-9, high=10, dtype="int64"):
    return Input(shape, lambda rng, sizes: rng.integers(low, high, sizes).astype(dtype))


def bools(*shape):
    return Input(shape, lambda rng, sizes: rng.random(sizes) < 0.5)


def to_array(values, dtype=None):
    """Python's floats become float32."""
    array = np.asarray(values, dtype)
    is_python = dtype is None and not isinstance(values, np.ndarray | np.generic)
    return array.astype("float32") if is_python and array.dtype == "float64" else array


def given(values, dtype=None):
    """An input with these values, which the compiler does not see."""
    array = to_array(values, dtype)
    return Input(array.shape, lambda rng, sizes: array)


def weights(*shape, dtype="float32"):
    return np.random.default_rng([1, *shape]).standard_normal(shape).astype(dtype)


class Case:
    """`refused` maps a path to words of the UnsupportedError that it must raise. `reference`
    takes ONNX's own evaluator, for what ONNX Runtime lacks."""

    def __init__(self, body, /, *, opset=21, refused=None, reference=False, **values):
        self.body, self.opset, self.values = body, opset, values
        self.refused, self.reference = refused or {}, reference
        self.inputs = {name: x for name, x in values.items() if isinstance(x, Input)}

    def modes(self):
        is_open = any(isinstance(s, Symbol) for x in self.inputs.values() for s in x.shape)
        return ["static", "dynamic"] if is_open else ["static"]

    def make_inputs(self, other=False):
        rng = np.random.default_rng(int(other))
        return {name: each.make(rng, other) for name, each in self.inputs.items()}

    def make_model(self, mode="static"):
        # The parser takes no name that starts with an underscore.
        body = re.sub(r"(?<![\w\"])_(?=\w)", "hidden_", self.body)
        nodes = onnx.parser.parse_graph(f"g () => () {{ {body} }}").node
        inputs = [
            helper.make_tensor_value_info(
                name,
                helper.np_dtype_to_tensor_dtype(array.dtype),
                array.shape
                if mode == "static"
                else [getattr(size, "name", size) for size in self.inputs[name].shape],
            )
            for name, array in self.make_inputs().items()
        ]
        names = [x for node in nodes for x in node.output if x and not x.startswith("hidden_")]
        initializers = [
            numpy_helper.from_array(to_array(value), name)
            for name, value in self.values.items()
            if name not in self.inputs
        ]
        outputs = [helper.make_empty_tensor_value_info(name) for name in names]
        opsets = [helper.make_opsetid("", self.opset)]
        opsets += [helper.make_opsetid(x, 1) for x in sorted({n.domain for n in nodes} - {""})]
        graph = helper.make_graph(nodes, "case", inputs, outputs, initializers)
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)


def run_onnxruntime(model, inputs):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, inputs)


def build(model, path, examples):
    """Makes a function from a list of arrays to the list of results."""
    if path == "cpu":
        program = taper.compile(model)
    elif path in ("torch", "linalg"):
        program = taper.compile(taper.lower(model, examples, to=path))
    else:
        return _build_export(taper.lower(model, examples, to="core"), path)
    return lambda inputs: program.call_flat(inputs, tensors=False)


def _build_export(module, path):
    # Their runners take PyTorch's tensors, and importing it is slow.
    import torch

    from tests.ops import harness

    run = harness.build(module, path)
    return lambda inputs: [x.numpy() for x in run(*(torch.from_numpy(x.copy()) for x in inputs))]


def assert_same(actual, expected, names=None):
    """Equal dtypes and shapes, equal integers, and floats within tolerance."""
    assert len(actual) == len(expected)
    for name, got, wanted in zip(names or range(len(actual)), actual, expected, strict=True):
        got, wanted = np.asarray(got), np.asarray(wanted)
        assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape), name
        if wanted.dtype.kind in "biu":
            np.testing.assert_array_equal(got, wanted, err_msg=str(name))
        else:
            rtol, atol = TOLERANCES.get(wanted.dtype.itemsize, (0, 0))
            pair = got.astype("float64"), wanted.astype("float64")
            np.testing.assert_allclose(*pair, rtol=rtol, atol=atol, err_msg=str(name))


def check(case, mode="static", path="cpu"):
    model = case.make_model(mode)
    examples = list(case.make_inputs().values())
    if path in case.refused:
        with pytest.raises(taper.UnsupportedError, match=case.refused[path]):
            build(model, path, examples)(examples)
        return
    run = build(model, path, examples)
    for other in (False, True) if mode == "dynamic" else (False,):
        inputs = case.make_inputs(other)
        expected = (
            ReferenceEvaluator(model).run(None, inputs)
            if case.reference
            else run_onnxruntime(model, inputs)
        )
        assert_same(run(list(inputs.values())), expected, [x.name for x in model.graph.output])


def run_on_cpu(case):
    """The results alone, for what no oracle runs."""
    return build(case.make_model(), "cpu", None)(list(case.make_inputs().values()))


def compare(cases):
    """The test that checks every case of a table. Dynamic sizes go through no export."""
    variants = [
        pytest.param(case, mode, path, id=f"{name}-{mode}-{path}")
        for name, case in cases.items()
        for mode in case.modes()
        for path in (PATHS if mode == "static" else ["cpu", "torch"])
    ]

    @pytest.mark.parametrize(("case", "mode", "path"), variants)
    def test(case, mode, path):
        check(case, mode, path)

    return test
