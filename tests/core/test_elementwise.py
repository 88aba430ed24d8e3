"""Every elementwise op on every type it takes, against NumPy, PyTorch and exact integers."""

import math
import operator

import numpy as np
import pytest

from tests.core.graph import ELEMENTS, FLOATS, INTEGERS, Graph, convert, numpy_dtype
from tests.core.paths import EXACT_PATHS, check, float_limits

EXACT_UNARY = {
    "abs": np.abs,
    "neg": np.negative,
    "floor": np.floor,
    "ceil": np.ceil,
    "trunc": np.trunc,
    "round_even": np.rint,
    "sqrt": np.sqrt,
}
EXACT_BINARY = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "rem": np.fmod,
}
ROUNDED_UNARY = {
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "erf": np.vectorize(math.erf),
    "erfc": np.vectorize(math.erfc),
    **{name: getattr(np, name) for name in ["exp", "expm1", "log", "log1p", "log2"]},
    **{name: getattr(np, name) for name in ["sin", "cos", "tan", "sinh", "cosh", "tanh"]},
    **{name: getattr(np, f"arc{name[1:]}") for name in ["asin", "acos", "atan"]},
}
COMPARISONS = {name: getattr(operator, name) for name in ("eq", "ne", "lt", "le")}
ULPS = 8


def edge_values(element, subnormals=True):
    if element == "i1":
        return np.array([False, True])
    if element in FLOATS:
        limits = float_limits(element)
        subnormal = limits.tiny * limits.eps if subnormals else 0
        sizes = [0, subnormal, limits.tiny, 1e-3, 0.5, 1, 1.5, 2, 2.5, 3, 100, limits.max, math.inf]
        return convert([*sizes, *np.negative(sizes, dtype="float64"), math.nan], element)
    limits = np.iinfo(numpy_dtype(element))
    near = [0, 1, 2, 3, 7, 100, limits.bits - 1, limits.bits, limits.max - 1, limits.max]
    return wrap([*near, *(-n for n in near), limits.max // 2 + 1, limits.min], element)


def wrap(integers, element):
    return convert(np.array([n % 2**64 for n in integers], "uint64"), element)


def all_pairs(graph, element, subnormals=True):
    values = edge_values(element, subnormals)
    x, y = (grid.flatten() for grid in np.meshgrid(values, values))
    sizes = graph.sizes(x.size)
    return graph.input(x, element, sizes), graph.input(y, element, sizes)


def rounded(element):
    limits = float_limits(element)
    # Halves are computed in f32, so only the last rounding can differ.
    ulps = 1 if limits.bits == 16 else ULPS
    return {"rtol": ulps * limits.eps, "atol": ulps * limits.eps * limits.tiny}


@pytest.fixture(autouse=True)
def _quiet_numpy():
    with np.errstate(all="ignore"):
        yield


@pytest.mark.parametrize("element", FLOATS)
def test_exact_float_ops(path, element):
    graph = Graph()
    x, y = all_pairs(graph, element, subnormals=path in EXACT_PATHS)
    for op, reference in EXACT_UNARY.items():
        graph.output(graph.apply(op, reference(x.wide), x), signed_zeros=True)
    for op, reference in {**EXACT_BINARY, "copy_sign": np.copysign}.items():
        graph.output(graph.apply(op, reference(x.wide, y.wide), x, y), signed_zeros=True)
    for op, reference in {"max": np.maximum, "min": np.minimum, **COMPARISONS}.items():
        graph.output(graph.apply(op, reference(x.wide, y.wide), x, y))
    check(graph, path)


@pytest.mark.parametrize("element", FLOATS)
@pytest.mark.parametrize("op", ROUNDED_UNARY)
@pytest.mark.parametrize("path", EXACT_PATHS)
def test_float_functions(path, op, element):
    magnitudes = np.concatenate([np.geomspace(1e-12, 1e9, 301), np.linspace(0, 12, 200)])
    near_limits = [1 - 2**-20, 1 + 2**-20, 87.3, 88.7, 88.8, 89.4, 100.5, 103.9, 709.7, 745.1]
    values = np.concatenate([magnitudes, near_limits, np.arange(1, 9) * math.pi / 2])
    graph = Graph()
    x = graph.input(np.concatenate([edge_values(element), values, -values]), element)
    result = graph.apply(op, ROUNDED_UNARY[op](x.wide), x)
    graph.output(result, signed_zeros=True, **rounded(element))
    check(graph, path)


@pytest.mark.parametrize("element", FLOATS)
def test_log2_is_exact_for_powers_of_two(path, element):
    limits = float_limits(element)
    least = limits.tiny * limits.eps if path in EXACT_PATHS else limits.tiny
    powers = np.arange(math.log2(least), math.frexp(limits.max)[1])
    graph = Graph()
    graph.output(graph.apply("log2", powers, graph.input(2.0**powers, element)))
    check(graph, path)


@pytest.mark.parametrize("element", FLOATS)
def test_pow_and_atan2(path, element):
    graph = Graph()
    x, y = all_pairs(graph, element, subnormals=path in EXACT_PATHS)
    for op, reference in {"pow": np.power, "atan2": np.arctan2}.items():
        result = graph.apply(op, reference(x.wide, y.wide), x, y)
        graph.output(result, signed_zeros=True, **rounded(element))
    check(graph, path)


def quotient(x, y):
    return x if y == 0 else abs(x) // abs(y) * (-1 if (x < 0) != (y < 0) else 1)


@pytest.mark.parametrize("element", INTEGERS)
def test_integer_ops(path, element):
    bits = np.iinfo(numpy_dtype(element)).bits
    binary = {
        **{name: getattr(operator, name) for name in ("add", "sub", "mul", "xor")},
        "and": operator.and_,
        "or": operator.or_,
        "max": max,
        "min": min,
        "div": quotient,
        "rem": lambda x, y: x - quotient(x, y) * (y or 1),
        "shift_left": lambda x, y: x << (y if 0 <= y < bits else bits),
        "shift_right": lambda x, y: x >> (y if 0 <= y < bits else bits),
        **COMPARISONS,
    }
    graph = Graph()
    x, y = all_pairs(graph, element)
    for op, reference in {"abs": abs, "neg": operator.neg, "not": operator.invert}.items():
        graph.output(graph.apply(op, wrap(map(reference, x.value.tolist()), element), x))
    for op, reference in binary.items():
        value = wrap(map(reference, x.value.tolist(), y.value.tolist()), element)
        graph.output(graph.apply(op, value, x, y))
    check(graph, path)


def test_bool_ops(path):
    graph = Graph()
    x, y = all_pairs(graph, "i1")
    graph.output(graph.apply("not", ~x.value, x))
    logic = {"and": operator.and_, "or": operator.or_, "xor": operator.xor}
    for op, reference in {**logic, "max": np.maximum, "min": np.minimum, **COMPARISONS}.items():
        graph.output(graph.apply(op, reference(x.value, y.value), x, y))
    check(graph, path)


@pytest.mark.parametrize("source", ELEMENTS)
def test_cast(path, source):
    values = edge_values(source, subnormals=path in EXACT_PATHS)
    if source in FLOATS:
        ties = [1 + 2**-8, 1 + 3 * 2**-8, 1 + 2**-11, 1 + 3 * 2**-11, 65520, 255.9, 3e9, -3e9, 1e18]
        values = convert([*values, *ties], source)
    graph = Graph()
    x = graph.input(values, source)
    # Other values give an unspecified integer.
    fitting = graph.input(values[np.abs(values.astype("float64")) < 2.0**63], source)
    for target in ELEMENTS:
        operand = fitting if source in FLOATS and target in INTEGERS else x
        graph.output(graph.cast(operand, target), signed_zeros=True)
    check(graph, path)


def test_cast_reaches_the_top_of_ui64(path):
    graph = Graph()
    for element in ("f32", "f64"):
        graph.output(graph.cast(graph.input([2.0**63, 1.5 * 2**63, 1.0], element), "ui64"))
    check(graph, path)


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("element", ELEMENTS)
def test_select_at_every_length(path, element, dynamic):
    """The lengths lie on both sides of each vector width."""
    rng = np.random.default_rng(0)
    for length in [0, 1, 3, 8, 15, 17, 64, 67, 1031] if dynamic else [0, 1, 67]:
        graph = Graph(dynamic)
        sizes = graph.sizes(2, length)
        condition = graph.input(rng.integers(0, 2, (2, length)), "i1", sizes)
        x, y = (rng.choice(edge_values(element), (2, length)) for _ in range(2))
        chosen = graph.select(
            condition, graph.input(x, element, sizes), graph.input(y, element, sizes)
        )
        graph.output(chosen, signed_zeros=True)
        check(graph, path)


@pytest.mark.parametrize("element", ["f16", "bf16"])
def test_halves_round_after_every_op(path, element, request):
    if (path, element) == ("stablehlo", "f16"):
        reason = "XLA computes (x + 1) - 1 as x"
        request.applymarker(pytest.mark.xfail(raises=AssertionError, reason=reason))
    graph = Graph()
    x = graph.input(np.linspace(1, 2, 37) * float_limits(element).eps, element)
    one = graph.full(1.0, element, x.sizes)
    total = graph.apply("add", x.wide + 1, x, one)
    graph.output(graph.apply("sub", total.wide - 1, total, one))
    check(graph, path)
