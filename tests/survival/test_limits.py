"""Input beyond the limits is refused in a process whose memory and processor time are capped."""

import itertools
import re
import subprocess
import sys

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

import taper

#: Either cap ends the process with a signal or a MemoryError, and so fails the test.
CAPPED = """
import resource, sys
import onnx, taper._compiler, taper.cli
pages = int(open("/proc/self/statm").read().split()[0])
resource.setrlimit(resource.RLIMIT_AS, (pages * resource.getpagesize() + 2**31,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
sys.exit(taper.cli.main(sys.argv[1:]))
"""
SMALL = "!torch.vtensor<[4],f32>"
ANY = "!torch.vtensor<*,f32>"


def function(body, argument=SMALL, result=ANY, name="@main"):
    return f"func.func {name}(%x: {argument}) -> {result} {{\n{body}\nreturn %y : {result}\n}}\n"


def identity(type):
    return function(f"%y = torch.aten.neg %x : {type} -> {type}", type, type)


def with_list(operator, *numbers):
    lines = [f"%n{i} = torch.constant.int {number}" for i, number in enumerate(numbers)]
    names = ", ".join(f"%n{i}" for i in range(len(numbers)))
    types = ", ".join(["!torch.int"] * len(numbers))
    lines.append(f"%list = torch.prim.ListConstruct {names} : ({types}) -> !torch.list<int>")
    lines.append(f"%y = torch.aten.{operator} %x, %list : {SMALL}, !torch.list<int> -> {ANY}")
    return function("\n".join(lines))


def calls(depth, each):
    def define(level):
        values = ["%x", *(f"%v{i}" for i in range(1, each)), "%y"]
        lines = [
            f"{values[i + 1]} = func.call @f{level + 1}({values[i]}) : ({SMALL}) -> {SMALL}"
            for i in range(each)
        ]
        if level == depth:
            lines = [f"%y = torch.aten.neg %x : {SMALL} -> {SMALL}"]
        return function("\n".join(lines), SMALL, SMALL, f"{'private ' * bool(level)}@f{level}")

    return "".join(map(define, range(depth + 1)))


def branches(depth):
    inner = f"torch.aten.neg %x : {SMALL} -> {SMALL}"
    for level in range(depth):
        inner = (
            f"torch.prim.If %c -> ({SMALL}) {{\n%v{level} = {inner}\n"
            f"torch.prim.If.yield %v{level} : {SMALL}\n"
            f"}} else {{\ntorch.prim.If.yield %x : {SMALL}\n}}"
        )
    return function(f"%c = torch.constant.bool true\n%y = {inner}", SMALL, SMALL)


def make_model(nodes, constants=(), functions=(), inputs=(("x", TensorProto.FLOAT, [4]),)):
    weights = [numpy_helper.from_array(np.array(value), name) for name, value in constants]
    declared = [helper.make_tensor_value_info(*each) for each in inputs]
    graph = helper.make_graph(nodes, "g", declared, [onnx.ValueInfoProto(name="y")], weights)
    opsets = [helper.make_opsetid("", 20), helper.make_opsetid("own", 1)]
    return helper.make_model(graph, opset_imports=opsets, functions=functions)


def one_node(operator, *constants):
    named = [(f"c{i}", each) for i, each in enumerate(constants)]
    return make_model([helper.make_node(operator, ["x", *dict(named)], ["y"])], named)


def onnx_calls(depth, each):
    def body(level):
        if level == depth:
            return [helper.make_node("Neg", ["x"], ["y"])]
        values = ["x", *(f"v{i}" for i in range(1, each)), "y"]
        return [
            helper.make_node(f"f{level + 1}", [values[i]], [values[i + 1]], domain="own")
            for i in range(each)
        ]

    opsets = make_model([]).opset_import
    functions = [
        helper.make_function("own", f"f{level}", ["x"], ["y"], body(level), opsets)
        for level in range(1, depth + 1)
    ]
    return make_model(body(0), functions=functions)


def many_nodes(count):
    model, values = make_model([]), ["x", *(f"v{i}" for i in range(1, count)), "y"]
    for before, after in itertools.pairwise(values):
        model.graph.node.add(op_type="Neg", input=[before], output=[after])
    return model


TOO_LARGE = "too many elements; the limit is 1152921504606846975"
CASES = {
    "declared rank": (
        lambda: identity(f"!torch.vtensor<{[1] * 129},f32>"),
        "rank of 129; the limit",
    ),
    "computed rank": (lambda: with_list("view", 4, *[1] * 5000), "rank of 5001; the limit is 128"),
    "declared size": (lambda: identity(f"!torch.vtensor<{[2**40] * 2},f32>"), TOO_LARGE),
    "size that would wrap to 0": (lambda: with_list("repeat", 2**62), TOO_LARGE),
    "size that would wrap to 4": (lambda: one_node("Tile", [2**62 + 1]), TOO_LARGE),
    "padding that would wrap": (lambda: one_node("Pad", [2**63 - 1] * 2), "are too large"),
    "product that would wrap": (lambda: one_node("Expand", [2**32, 2**32, 4]), TOO_LARGE),
    "result beyond memory": (lambda: one_node("Tile", [2**40]), "out of memory"),
    "result beyond the cap": (lambda: one_node("Expand", [2**28, 4]), "out of memory"),
    "brackets": (
        lambda: identity("!torch.list<" * 10**5 + "int" + ">" * 10**5),
        ":1: .* 256 levels",
    ),
    "branches": (lambda: branches(65), "deeper than 64 levels"),
    "chain of calls": (lambda: calls(10_000, 1), "deeper than 64 levels"),
    "tree of calls": (lambda: calls(60, 2), "more than 500000 operators"),
    "chain of ONNX calls": (lambda: onnx_calls(10_000, 1), "deeper than 64 levels"),
    "tree of ONNX calls": (lambda: onnx_calls(60, 2), "the limit is 500,000"),
    "nodes": (lambda: many_nodes(500_001), "has 500,001 nodes; the limit is 500,000"),
}


def write(source, folder):
    path = folder / ("model.mlir" if isinstance(source, str) else "model.onnx")
    path.write_bytes(source.encode() if isinstance(source, str) else source.SerializeToString())
    return path


def run_capped(*arguments):
    done = subprocess.run(
        [sys.executable, "-c", CAPPED, *arguments], capture_output=True, text=True
    )
    assert done.returncode == 1, done.stderr[-2000:]
    assert done.stderr.startswith("taper: ")
    return done.stderr


@pytest.mark.parametrize("name", CASES)
def test_is_refused(tmp_path, name):
    make, message = CASES[name]
    assert re.search(message, run_capped("bench", write(make(), tmp_path), "--runs=1"))


@pytest.mark.parametrize(
    ("operator", "sizes"),
    [("Tile", [2**62 + 1]), ("Tile", [2**62]), ("Pad", [2**63 - 1] * 2), ("Expand", [2**62, 4])],
)
def test_a_size_that_comes_at_run_time_does_not_wrap(operator, sizes):
    inputs = [("x", TensorProto.FLOAT, [4]), ("sizes", TensorProto.INT64, [len(sizes)])]
    nodes = [
        helper.make_node(operator, ["x", "sizes"], ["t"]),
        helper.make_node("Size", ["t"], ["y"]),
    ]
    program = taper.compile(make_model(nodes, inputs=inputs))
    with pytest.raises(taper.Error, match=r"too many elements|are too large"):
        program(np.ones(4, "float32"), np.array(sizes))


def test_a_range_does_not_wrap():
    inputs = [(name, TensorProto.INT64, []) for name in "abc"]
    program = taper.compile(make_model([helper.make_node("Range", "abc", ["y"])], inputs=inputs))
    far = 6 * 10**18
    assert program(*map(np.array, (far, far + 2, 1))).tolist() == [far, far + 1]
    with pytest.raises(taper.Error, match="is too large"):
        program(*map(np.array, (-far, far, 10**18)))


@pytest.mark.parametrize(
    "make",
    [
        lambda: branches(63),
        lambda: calls(63, 1),
        lambda: onnx_calls(63, 1),
        lambda: function(
            with_list("view", 4, *[1] * 127)
            .split("\n", 1)[1]
            .split("return")[0]
            .replace("%y", "%v")
            + f"%y = torch.aten.squeeze %v : {ANY} -> {ANY}\n"
        ),
    ],
)
def test_what_is_within_the_limits_runs(tmp_path, make):
    x = np.arange(4, dtype="float32")
    np.testing.assert_array_equal(np.abs(taper.compile(write(make(), tmp_path))(x)), x)
