"""`argsort` and `bitcast`, which both depend on how a type is encoded."""

import itertools
import math

import numpy as np
import pytest

from tests.core.graph import ELEMENTS, FLOATS, INTEGERS, NUMBERS, Graph, numpy_dtype
from tests.core.paths import check, small


def with_ties(element, *shape):
    """Few distinct values, with both ends of the type's range."""
    pool = [False, True]
    if element in FLOATS:
        pool = [math.nan, -math.nan, math.inf, -math.inf, 0.0, -0.0, 1.5, -2.0]
    if element in INTEGERS:
        limits = np.iinfo(numpy_dtype(element))
        pool = [limits.min, limits.min + 1, 0, 5, limits.max - 1, limits.max]
    return np.random.default_rng(shape).choice(np.array(pool, numpy_dtype(element)), shape)


def sort_both_ways(graph, x, axis):
    graph.output(graph.argsort(x, axis))
    graph.output(graph.argsort(x, axis, descending=True))


def test_every_type_sorts(path):
    graph = Graph()
    for element in ELEMENTS:
        sort_both_ways(graph, graph.input(with_ties(element, 23), element), 0)
    check(graph, path)


@pytest.mark.parametrize("shape", [(3, 70, 2), (1, 2, 257), (4, 0, 3)])
def test_every_axis_of_open_size_sorts(path, shape):
    graph = Graph(dynamic=True)
    x = graph.input(with_ties("f32", *shape), "f32")
    for axis in range(3):
        graph.output(graph.argsort(x, axis, descending=axis == 1))
    check(graph, path)


@pytest.mark.parametrize(
    ("element", "shape", "descending"),
    [
        ("f16", (1, 2), False),
        ("f32", (67, 2), False),
        ("i1", (67, 2), True),
        ("f32", (11, 9000), False),
        ("f32", (13, 9000), True),
        ("ui8", (9, 13000), False),
    ],
)
def test_the_expansion_sorts(element, shape, descending):
    """Up to 2^20 pairs it counts, and beyond that it is a network."""
    graph = Graph()
    graph.output(graph.argsort(graph.input(with_ties(element, *shape), element), 0, descending))
    check(graph, "tosa")


def width(element):
    return int(element.lstrip("bfsiu"))


@pytest.mark.parametrize("dynamic", [False, True], ids=["static", "dynamic"])
def test_bitcast(path, dynamic):
    graph = Graph(dynamic)
    sizes = graph.sizes(19)
    for source, target in itertools.permutations(NUMBERS, 2):
        if width(source) == width(target):
            x = graph.input(small(19, element=source), source, sizes)
            graph.output(graph.bitcast(x, target), signed_zeros=True)
    check(graph, path)
