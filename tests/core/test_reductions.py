"""Reductions and contractions. Small whole numbers make every order of adding exact."""

import math

import numpy as np
import pytest

from tests.core.graph import COMBINERS, ELEMENTS, FLOATS, NUMBERS, Graph, Window, subsets
from tests.core.paths import check, small

static_and_dynamic = pytest.mark.parametrize("dynamic", [False, True], ids=["static", "dynamic"])


def window(rank, stride=1, dilation=1, low=0, high=0):
    def per_axis(entry):
        return [entry] * rank if isinstance(entry, int) else entry

    return Window(*map(per_axis, (stride, dilation, low, high)))


def convolved(graph, *operands):
    """A convolution may run on transformed operands, which rounds."""
    result = graph.convolution(*operands)
    rounds = result.element == "f32" and result.value.size
    graph.output(result, atol=1e-5 * np.abs(result.value).max() if rounds else 0)


@pytest.mark.parametrize("element", ELEMENTS)
def test_every_type_reduces_and_scans(path, element):
    graph = Graph()
    x = graph.input(small(6, 19, element=element), element)
    empty = graph.input(small(3, 0), element)
    # Few factors, so that no order of multiplying overflows a half.
    signs = np.where(np.arange(6 * 19).reshape(6, 19) % 17 == 0, 2, np.sign(small(6, 19) + 0.5))
    factors = graph.input(signs, element) if element in FLOATS else x
    for combiner in ["max", "min"] if element == "i1" else COMBINERS:
        operand = factors if combiner == "product" else x
        graph.output(graph.reduce(combiner, empty, [1]))
        for axis in range(2):
            graph.output(graph.reduce(combiner, operand, [axis]))
            graph.output(graph.scan(combiner, operand, axis))
    check(graph, path)


@static_and_dynamic
@pytest.mark.parametrize("shape", [(3, 5, 37), (1, 1, 1), (4, 0, 9), (17, 8, 2)], ids=str)
def test_every_choice_of_axes(path, dynamic, shape):
    graph = Graph(dynamic)
    x = graph.input(small(*shape), "f32")
    for axes in subsets(3):
        graph.output(graph.reduce("sum", x, axes))
        graph.output(graph.reduce("max", x, axes))
    for axis in range(3):
        graph.output(graph.scan("sum", x, axis))
    check(graph, path)


@pytest.mark.parametrize("element", FLOATS)
def test_nan_and_infinity_survive(path, element):
    values = small(19, 19).astype("float64")
    for row in range(0, 19, 3):
        values[row, row] = math.nan
    values[1, 18], values[2, 0], values[4], values[5, 7] = math.inf, -math.inf, -math.inf, math.inf
    graph = Graph()
    x = graph.input(values, element)
    for combiner in ("sum", "max", "min"):
        graph.output(graph.reduce(combiner, x, [0]))
        graph.output(graph.reduce(combiner, x, [1]))
        graph.output(graph.scan(combiner, x, 1))
        image = graph.reshape(x, [1, 1, 19, 19])
        graph.output(graph.window_reduce(combiner, image, [2, 3], window(2, low=1, high=1)))
    check(graph, path)


@static_and_dynamic
@pytest.mark.parametrize("element", ["f16", "bf16", "f32"])
def test_long_sums_keep_their_small_terms(path, dynamic, element):
    """Added in order in its own type, each total would be off by a thousandth or more."""
    graph = Graph(dynamic)
    rows = graph.input(np.full((2, 300_000), 0.1), element)
    columns = graph.input(np.full((300_000, 2), 0.1), element)
    rtol = 1e-5 if element == "f32" else 2**-7
    graph.output(graph.reduce("sum", rows, [1]), rtol=rtol)
    graph.output(graph.reduce("sum", columns, [0]), rtol=rtol)
    graph.output(graph.scan("sum", rows, 1), rtol=rtol)
    check(graph, path)


@pytest.mark.parametrize("element", NUMBERS)
def test_every_type_contracts(path, element):
    graph = Graph()
    x, y = (graph.input(small(*shape, element=element), element) for shape in [(7, 9), (9, 19)])
    graph.output(graph.matmul(x, y))
    image = graph.input(small(1, 2, 5, 9, element=element), element)
    taps = graph.input(small(3, 2, 3, 2, element=element), element)
    convolved(graph, image, taps, window(2, low=1))
    for combiner in ("sum", "max", "min"):
        graph.output(graph.window_reduce(combiner, image, [2, 3], window(2, low=1, high=1)))
    check(graph, path)


@static_and_dynamic
@pytest.mark.parametrize("batch", [(), (3,), (2, 1, 3), (0,)], ids=str)
def test_matmul(path, dynamic, batch):
    for m, k, n in [(1, 1, 1), (1, 33, 50), (13, 7, 1), (25, 40, 35), (3, 0, 4), (0, 5, 2)]:
        graph = Graph(dynamic)
        *outer, rows, depth, columns = graph.sizes(*batch, m, k, n)
        x = graph.input(small(*batch, m, k), "f32", [*outer, rows, depth])
        y = graph.input(small(*batch, k, n), "f32", [*outer, depth, columns])
        graph.output(graph.matmul(x, y))
        check(graph, path)


@static_and_dynamic
@pytest.mark.parametrize("shape", [(1, 70, 100), (7, 600, 17), (50, 3, 130)], ids=str)
def test_matmul_with_weights(path, dynamic, shape):
    m, k, n = shape
    graph = Graph(dynamic)
    x = graph.input(small(m, k), "f32", [graph.size(m), k])
    graph.output(graph.matmul(x, graph.weight(small(k, n), "f32")))
    graph.output(graph.matmul(graph.weight(small(n, k), "f32"), graph.transpose(x, [1, 0])))
    check(graph, path)


WINDOWS = {
    "plain": ([3, 3, 3], {}),
    "padded": ([3, 3, 3], {"low": 1, "high": 1}),
    "single": ([1, 1, 1], {}),
    "strided": ([3, 2, 1], {"stride": 2, "low": 1}),
    "dilated": ([2, 3, 2], {"dilation": 2, "high": 2}),
    "only padding": ([2, 2, 2], {"stride": 3, "low": 3, "high": 4}),
}


@static_and_dynamic
@pytest.mark.parametrize("rank", [1, 2, 3])
@pytest.mark.parametrize("kind", WINDOWS)
def test_window_reduce(path, dynamic, rank, kind):
    extents, options = WINDOWS[kind]
    graph = Graph(dynamic)
    shape = (2, 9, *[5, 6, 11][-rank:])
    for element, combiners in {"f32": ["sum", "max", "min"], "ui8": ["max"]}.items():
        x = graph.input(small(*shape, element=element), element)
        for combiner in combiners:
            graph.output(graph.window_reduce(combiner, x, extents[:rank], window(rank, **options)))
    check(graph, path)


@static_and_dynamic
@pytest.mark.parametrize("rank", [1, 2, 3])
@pytest.mark.parametrize("kind", WINDOWS)
def test_convolution(path, dynamic, rank, kind):
    extents, options = WINDOWS[kind]
    graph = Graph(dynamic)
    spatial = [4, 6, 9][-rank:]
    x = graph.input(small(2, 6, *spatial), "f32", [graph.size(2), 6, *graph.sizes(*spatial)])
    for features, groups in [(17, 1), (4, 2), (6, 6), (12, 6)]:
        values = small(features, 6 // groups, *extents[:rank])
        taps = (
            graph.weight(values, "f32")
            if features != 4
            else graph.input(values, "f32", values.shape)
        )
        convolved(graph, x, taps, window(rank, **options), groups)
    check(graph, path)


@pytest.mark.parametrize("groups", [1, 2])
def test_convolution_with_every_size_dynamic(path, groups):
    for batch in (2, 0):
        graph = Graph(dynamic=True)
        x = graph.input(small(batch, 4, 6, 7), "f32")
        per_group = graph.arith("floordivsi", x.sizes[1], groups)
        taps = graph.input(small(6, 4 // groups, 3, 2), "f32", [graph.size(6), per_group, 3, 2])
        convolved(graph, x, taps, window(2, stride=[1, 2], low=[1, 0]), groups)
        check(graph, path)


def test_padding_meets_an_infinite_tap(path, request):
    if path == "stablehlo":
        reason = "XLA skips the padding, where StableHLO's specification multiplies by zero"
        request.applymarker(pytest.mark.xfail(raises=AssertionError, reason=reason))
    graph = Graph()
    x = graph.input(np.ones((1, 1, 4)), "f32")
    taps = graph.input([[[math.inf, 1.0]]], "f32")
    graph.output(graph.convolution(x, taps, window(1, low=1)))
    check(graph, path)
