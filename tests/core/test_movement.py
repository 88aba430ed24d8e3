"""The sources, and the ops that move elements about."""

import itertools

import numpy as np
import pytest

from tests.core.graph import COMBINERS, ELEMENTS, PAD_MODES, Graph, Size, subsets
from tests.core.paths import check, distinct, small

static_and_dynamic = pytest.mark.parametrize("dynamic", [False, True], ids=["static", "dynamic"])


@pytest.mark.parametrize("element", ELEMENTS)
def test_every_type_moves(path, element):
    graph = Graph()
    x = graph.input(distinct(3, 19, element=element), element)
    rows = graph.input([2, 0, 2, 1], "si64")
    fill = graph.input(1, element)
    for result in [
        x,
        graph.weight(x.value, element),
        graph.literal(x.value, element),
        graph.full(1, element, [2, 9]),
        graph.reshape(x, [57]),
        graph.transpose(x, [1, 0]),
        graph.broadcast(x, [0, 1], [3, 19, 2]),
        graph.slice(x, [1, 1], [1, 2], [2, 9]),
        graph.reverse(x, [1]),
        graph.pad(x, [1, 2], [0, 3], fill),
        graph.pad(x, [1, 2], [0, 3], "reflect"),
        graph.concat([x, x], 1),
        graph.gather(x, [rows], [1], 1),
        graph.scatter(x, graph.input(distinct(4, 19, element=element), element), [rows], [0], 0),
    ]:
        graph.output(result)
    check(graph, path)


@static_and_dynamic
def test_iota(path, dynamic):
    for count in (0, 1, 7, 100):
        graph = Graph(dynamic)
        graph.output(graph.iota(graph.size(count)))
        check(graph, path)


@static_and_dynamic
@pytest.mark.parametrize("shape", [(2, 3, 4), (1, 1, 1), (3, 0, 5), (5, 17, 33)], ids=str)
def test_views(path, dynamic, shape):
    graph = Graph(dynamic)
    x = graph.input(distinct(*shape), "f32")
    a, b, c = x.sizes
    flat = graph.reshape(x, [graph.product([a, b, c])])
    turned = graph.transpose(x, [2, 0, 1])
    for result in [
        flat,
        graph.reshape(flat, [c, a, b]),
        graph.reshape(x, [a, graph.product([b, c])]),
        graph.reshape(x, [1, a, 1, b, c, 1]),
        graph.reshape(x, [b, a, c]),
        graph.reshape(turned, [graph.product([c, a]), b]),
        graph.reshape(turned, [b, graph.product([a, c])]),
        graph.broadcast(x, [0, 2, 3], [a, c, b, c, 2]),
        graph.broadcast(graph.reshape(x, [a, 1, b, c]), [0, 1, 2, 3], [a, b, b, c]),
        *(graph.transpose(x, list(order)) for order in itertools.permutations(range(3))),
        *(graph.reverse(x, axes) for axes in subsets(3)),
    ]:
        graph.output(result)
    check(graph, path)


@static_and_dynamic
def test_tensors_without_axes(path, dynamic):
    graph = Graph(dynamic)
    x = graph.input(5, "f32")
    ones = graph.sizes(1, 1)
    for result in [
        graph.reshape(x, ones),
        graph.reshape(graph.input([[7]], "f32", ones), []),
        graph.broadcast(x, [], graph.sizes(2, 3)),
        graph.transpose(x, []),
        graph.slice(x, [], [], []),
        graph.reverse(x, []),
        graph.apply("neg", -x.value, x),
    ]:
        graph.output(result)
    check(graph, path)


def test_refine_between_static_and_dynamic(path):
    graph = Graph(dynamic=True)
    x = graph.refine(graph.input(distinct(2, 3), "f32"), [2, 3])
    graph.output(graph.apply("neg", -x.value, x))
    graph.output(graph.refine(x, graph.sizes(2, 3)))
    check(graph, path)


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))), ids=str)
def test_memory_order_of_arguments_and_results(path, order):
    graph = Graph(dynamic=True)
    sizes = [graph.size(3), Size(10), graph.size(9)]
    x = graph.input(distinct(3, 10, 9), "f32", sizes, order)
    graph.output(x, order=order[::-1])
    graph.output(graph.apply("neg", -x.value, x), order=order)
    graph.output(graph.reshape(x, [graph.product(sizes)]))
    check(graph, path)


@static_and_dynamic
def test_slice(path, dynamic):
    for start, step, count in [
        (0, 1, 40),
        (3, 1, 17),
        (1, 2, 20),
        (39, 5, 1),
        (2, 3, 0),
        (40, 1, 0),
    ]:
        graph = Graph(dynamic)
        x = graph.input(distinct(40, 40), "f32")
        first, taken = graph.sizes(start, count)
        graph.output(graph.slice(x, [first, 0], [step, 1], [taken, x.sizes[1]]))
        graph.output(graph.slice(x, [1, first], [3, step], [2, taken]))
        check(graph, path)


def test_slice_at_the_end_of_a_static_axis(path):
    graph = Graph(dynamic=True)
    x = graph.input(distinct(4), "f32", [4])
    graph.output(graph.slice(x, [4], [1], graph.sizes(0)))
    check(graph, path)


@static_and_dynamic
@pytest.mark.parametrize("mode", ["constant", *PAD_MODES])
def test_pad(path, dynamic, mode):
    widest = {"constant": 9, "reflect": -1, "replicate": 9, "circular": 0}[mode]
    for shape in [(2, 3, 19), (1, 1, 1)]:
        most = [size + widest for size in shape]
        for low, high in [(most, most), ([0, 0, most[2]], [most[0], 0, 0]), ([0] * 3, [0] * 3)]:
            graph = Graph(dynamic)
            x = graph.input(distinct(*shape), "f32")
            fill = graph.input(-2, "f32") if mode == "constant" else mode
            graph.output(graph.pad(x, graph.sizes(*low), graph.sizes(*high), fill))
            check(graph, path)


@static_and_dynamic
def test_constant_pad_of_nothing(path, dynamic):
    graph = Graph(dynamic)
    x = graph.input(distinct(2, 0), "f32")
    graph.output(graph.pad(x, [1, 2], [0, 9], graph.literal(3.0, "f32")))
    check(graph, path)


@static_and_dynamic
@pytest.mark.parametrize("axis", range(3))
def test_concat(path, dynamic, axis):
    for lengths in [(1, 9, 20), (0, 3, 0), (0, 0, 0), (8, 16, 8)]:
        graph = Graph(dynamic)
        shared = graph.sizes(2, 3, 11)
        parts = []
        for index, length in enumerate(lengths):
            sizes = [*shared[:axis], graph.size(length), *shared[axis + 1 :]]
            values = distinct(*(size.value for size in sizes)) + 1000 * index
            parts.append(graph.input(values, "f32", sizes))
        graph.output(graph.concat(parts, axis))
        graph.output(graph.concat([parts[1], parts[1]], axis))
        graph.output(graph.concat(parts[:1], axis))
        check(graph, path)


def indices_for(graph, axes, shape):
    """Some repeat, and some lie far outside every axis."""
    rng = np.random.default_rng(len(axes))
    choices = [0, 1, 1, 2, 3, 10, -1, 2**32 + 1, 2**63 - 1, -(2**63)]
    sizes = graph.sizes(*shape)
    return [graph.input(rng.choice(choices, shape), "si64", sizes) for _ in axes]


@static_and_dynamic
@pytest.mark.parametrize("shape", [(), (13,), (2, 9), (0,)], ids=str)
def test_gather(path, dynamic, shape):
    graph = Graph(dynamic)
    x = graph.input(distinct(3, 4, 11), "f32")
    for axes in subsets(3):
        indices = indices_for(graph, axes, shape)
        for position in range(4 - len(axes)):
            graph.output(graph.gather(x, indices, axes, position))
    check(graph, path)


@static_and_dynamic
def test_an_empty_axis_is_never_touched(path, dynamic):
    graph = Graph(dynamic)
    x = graph.input(distinct(0, 9), "si32")
    index = graph.input([0, 10**9], "si64")
    where = f"{x.name}[{index.name}] axes [0] at 0"
    types = f"{x.type}, {index.type}"
    sizes = [index.sizes[0], x.sizes[1]]
    found = graph.op(f"core.gather {where} : {types} -> $type", "si32", sizes, np.zeros((2, 9)))
    # The values are unspecified, so only a bound on them can be checked.
    least = graph.full(-(2**31), "si32", sizes)
    graph.output(graph.apply("le", np.ones((2, 9)), least, found))
    text = f"core.scatter {found.name} into {where} : {found.type} into {types}"
    graph.output(graph.op(text, "si32", x.sizes, x.value))
    check(graph, path)


@static_and_dynamic
@pytest.mark.parametrize("shape", [(), (13,), (2, 9), (0,)], ids=str)
def test_scatter_applies_updates_in_order(path, dynamic, shape):
    graph = Graph(dynamic)
    x = graph.input(-distinct(3, 4, 11), "f32")
    for axes, position in [([0], 0), ([0], 2), ([1], 1), ([2], 0), ([0, 2], 1), ([0, 1, 2], 0)]:
        indices = indices_for(graph, axes, shape)
        _, sizes, places = graph.look_up(x, indices, axes, position)
        updates = graph.input(distinct(*places.shape), "f32", sizes)
        graph.output(graph.scatter(x, updates, indices, axes, position))
    graph.output(x, "the input afterwards")
    check(graph, path)


@pytest.mark.parametrize("element", ELEMENTS)
def test_scatter_combines(path, element):
    graph = Graph()
    x = graph.input(small(3, 11, element=element), element)
    updates = graph.input(small(5, 11, element=element), element)
    index = graph.input([2, 0, 2, 2, 0], "si64")
    for combiner in ["max", "min"] if element == "i1" else COMBINERS:
        graph.output(graph.scatter(x, updates, [index], [0], 0, combiner))
    check(graph, path)
