"""AArch64 code under qemu-user, against eager PyTorch.

Where the operands are small integers, every sum is exact and any difference is a fault.
"""

import platform

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import taper
from tests.codegen.support import integers, normal
from tests.core.paths import compare, parse, torch_dtype
from tests.core.random_graph import RandomGraph
from tests.cross.programs import NeonProgram, prepare

EXACT = {"rtol": 0, "atol": 0}


@pytest.fixture
def build(tmp_path):
    def build(function, *inputs, to="core", **options):
        return NeonProgram(taper.lower(function, inputs, to=to, **options), tmp_path)

    return build


def check(program, function, *inputs, kernel="", **tolerances):
    expected = function(*inputs)
    expected = [expected] if isinstance(expected, torch.Tensor) else list(expected)
    torch.testing.assert_close(program(*inputs), expected, equal_nan=True, **tolerances)
    assert any(each.startswith(kernel) for each in program.kernels), program.kernels


def check_with_weight(build, function, x, weight, frozen, kernel):
    def apply(x):
        return function(x, weight)

    source, inputs = (apply, [x]) if frozen else (function, [x, weight])
    check(build(source, *inputs), source, *inputs, kernel=kernel, **EXACT)


@pytest.mark.parametrize("frozen", [False, True])
@pytest.mark.parametrize(
    ("rows", "depth", "columns"), [(1, 515, 203), (37, 67, 1), (49, 130, 131), (7, 1101, 19)]
)
def test_matrix_products(build, rows, depth, columns, frozen):
    x, weight = integers(rows, depth), integers(columns, depth)
    check_with_weight(build, lambda x, w: F.linear(x, w).relu(), x, weight, frozen, "")


@pytest.mark.parametrize("dtype", [torch.float64, torch.int32, torch.float16, torch.bfloat16])
def test_products_of_other_types(build, dtype):
    x, weight = integers(11, 23).to(dtype), integers(23, 21).to(dtype)
    check_with_weight(build, torch.matmul, x, weight, True, "matmul")


@pytest.mark.parametrize("frozen", [False, True])
def test_dynamic_rows(build, frozen):
    weight = integers(45, 70)
    others = [] if frozen else [weight]
    function = (lambda x: x @ weight) if frozen else (lambda x, w: x @ w)
    shapes = ({0: torch.export.Dim("rows")}, *[None] * len(others))
    program = build(function, integers(9, 45), *others, dynamic_shapes=shapes)
    for rows in [1, 6, 101]:
        check(program, function, integers(rows, 45), *others, kernel="matmul", **EXACT)


@pytest.mark.parametrize("frozen", [False, True])
@pytest.mark.parametrize(
    ("filter", "stride", "groups", "kernel"),
    [
        ((21, 10, 3, 3), 2, 1, "convolution"),
        ((10, 1, 3, 3), 1, 10, "depthwise"),
        ((10, 1, 7, 7), 2, 10, "depthwise"),
    ],
)
def test_convolutions(build, filter, stride, groups, kernel, frozen):
    def function(x, w):
        return F.conv2d(x, w, None, stride, filter[-1] // 2, groups=groups)

    check_with_weight(build, function, integers(2, 10, 13, 17), integers(*filter), frozen, kernel)


def test_winograd(build):
    x, w = normal(1, 35, 15, 18), normal(42, 35, 3, 3)
    x[0, 3, 5, 6], x[0, 0, 14, 17] = torch.nan, torch.inf
    program = build(lambda x: F.conv2d(x, w, padding=1), x)
    windows = F.unfold(x.double(), 3, padding=1)[0]
    expected = (w.double().flatten(1)[..., None] * windows).sum(1).view(1, 42, 15, 18).float()
    largest = expected[expected.isfinite()].abs().max().item()
    check(program, lambda _: expected, x, kernel="winograd", rtol=0, atol=1e-5 * largest)


@pytest.mark.parametrize("is_causal", [False, True])
def test_attention(build, is_causal):
    def function(q, k, v):
        return F.scaled_dot_product_attention(q, k, v, is_causal=is_causal)

    def exact(*inputs):
        return function(*(x.double() for x in inputs)).float()

    inputs = normal(2, 31, 19), normal(2, 77, 19), normal(2, 77, 35)
    check(build(function, *inputs), exact, *inputs, kernel="attention")


def test_reductions(build):
    def function(x, long):
        pooled = F.max_pool2d(x, 3, 2)
        return x.sum(-1), x.sum(1), x.amax((0, 2)), x.argmin(-1), pooled, long.sum(), long.sum(0)

    inputs = integers(3, 37, 29), integers(20_011, 5)
    check(build(function, *inputs), function, *inputs, kernel="reduce", **EXACT)


def test_a_long_sum_keeps_its_precision(build):
    x = torch.full([300_001], 0.1)
    check(build(lambda x: x.sum(), x), lambda x: x.double().sum().float(), x)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.int8])
def test_transposing_maps(build, dtype):
    def function(x, y):
        return x.transpose(1, 2).contiguous(), y + x.permute(2, 0, 1)

    inputs = integers(3, 67, 45).to(dtype), integers(45, 3, 67).to(dtype)
    check(build(function, *inputs), function, *inputs, **EXACT)


def floats_of_every_size():
    patterns = torch.arange(-(2**31), 2**31, 200_003).int().view(torch.float32)
    special = torch.tensor([0.0, -0.0, 1.0, torch.inf, -torch.inf, torch.nan, 88.72283, 88.72284])
    return torch.cat([patterns, torch.linspace(-5, 5, 10_001), special])


@pytest.mark.parametrize("function", [torch.exp, torch.log, torch.tanh, torch.erf])
def test_polynomials_are_within_three_ulps(build, function):
    x = floats_of_every_size()
    [actual] = build(lambda x: function(x), x)(x)
    exact = function(x.double())
    rounded = exact.float()
    finite = rounded.isfinite()
    torch.testing.assert_close(actual[~finite], rounded[~finite], equal_nan=True)
    assert torch.equal(actual[finite].signbit(), rounded[finite].signbit())
    size = rounded.abs()
    ulp = torch.nextafter(size, torch.tensor(torch.inf)).double() - size
    assert ((actual - exact).abs() / ulp)[finite].max() <= 3


def test_calls_of_libm(build):
    def function(x, y):
        return x.sin(), torch.atan2(x, y), x.abs() ** y, x.double().erf(), x.fmod(y)

    inputs = normal(103), normal(103, seed=1)
    check(build(function, *inputs), function, *inputs)


def test_multiplication_and_addition_round_apart(build):
    def function(x, y, z):
        return x * y + z

    inputs = [normal(1001, seed=seed) for seed in range(3)]
    check(build(function, *inputs), function, *inputs, **EXACT)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_sixteen_bit_floats(build, dtype):
    def function(every, other, wide):
        widened = every.float(), every.double()
        narrowed = wide.to(dtype), wide.double().to(dtype)
        return *widened, *narrowed, every + other, every * other, every / other, every < other

    every = torch.arange(-(2**15), 2**15).short().view(dtype)
    # Ties in both types are among the wide values.
    ties = torch.arange(0x3F80_0000, 0x3F90_0000, 0x1000).int().view(torch.float32)
    inputs = every, normal(2**16).to(dtype), torch.cat([floats_of_every_size(), ties])
    check(build(function, *inputs), function, *inputs, **EXACT)


def test_nan_and_infinity(build):
    def function(x):
        pairs = torch.maximum(x, x.T), torch.minimum(x, x.T), x / x.T, x == x.T, x < x.T
        rows = x.amax(1), x.argmax(1), x.sum(1), x.softmax(1), x.sort(stable=True).indices
        return *pairs, *rows, x.relu(), x.isnan(), x @ x.T

    x = integers(9, 9)
    x[0, 3], x[1, 8], x[2, 5], x[4] = torch.nan, torch.inf, -torch.inf, -torch.inf
    check(build(function, x), function, x)


def test_a_bad_index_is_reported_as_on_the_host(build):
    table, bad = normal(10, 6), torch.tensor([1, 12, 3])

    def function(indices):
        return F.embedding(indices, table)

    good = torch.tensor([1, 9, 3])
    program = build(function, good)
    check(program, function, good, **EXACT)
    with pytest.raises(taper.Error, match="12") as on_host:
        taper.compile(function, (good,))(bad)
    with pytest.raises(taper.Error) as emulated:
        program(bad)
    assert str(emulated.value) == str(on_host.value)


def test_a_failed_guard_names_its_sizes(build):
    def function(x):
        return x * 2

    shapes = ({0: torch.export.Dim("rows", max=20)},)
    program = build(function, normal(5), dynamic_shapes=shapes)
    with pytest.raises(taper.Error, match="21") as on_host:
        taper.compile(function, (normal(5),), dynamic_shapes=shapes)(normal(21))
    with pytest.raises(taper.Error) as emulated:
        program(normal(21))
    assert str(emulated.value) == str(on_host.value)


@torch.no_grad()
def test_a_network(build):
    torch.manual_seed(0)
    network = nn.Sequential(
        nn.Conv2d(3, 32, 3, stride=2, padding=1),
        nn.BatchNorm2d(32),
        nn.ReLU(),
        nn.Conv2d(32, 32, 3, padding=1),
        nn.SiLU(),
        nn.Conv2d(32, 32, 3, padding=1, groups=32),
        nn.MaxPool2d(2),
        nn.Flatten(2),
        nn.TransformerEncoderLayer(64, 2, 48, activation="gelu", batch_first=True),
        nn.Flatten(),
        nn.Linear(32 * 64, 10),
    ).eval()
    x = normal(1, 3, 32, 32)
    check(build(network, x), network, x, kernel="winograd")


def test_a_linalg_module(build):
    x, weight = integers(5, 9), integers(9, 7)
    [actual] = build(lambda x: (x @ weight).relu(), x, to="linalg")(x)
    assert torch.equal(actual, (x @ weight).relu())


@pytest.mark.parametrize("seed", range(200, 216))
def test_random_graphs(tmp_path, seed):
    graph = RandomGraph(seed).build()
    arguments = [torch.tensor(x.value).to(torch_dtype(x.element)) for x in graph.arguments]
    results = NeonProgram(parse(graph.text()), tmp_path)(*arguments)
    for actual, result in zip(results, graph.results, strict=True):
        compare(actual, result)


def test_code_for_another_processor_is_refused(tmp_path):
    native = taper.lower(lambda x: x + 1, (normal(3),), to="core")._native
    path = tmp_path / "program.taper"
    with pytest.raises(taper.Error, match="compiled for x86_64, but this processor is aarch64"):
        prepare(native.cross_compile("avx2")[0], [], path)
    code = native.cross_compile("neon")[0]
    with pytest.raises(taper.Error, match=r"features that this processor lacks \(sve2\)"):
        prepare(code.replace(b"neon", b"sve2", 1), [], path)
    with pytest.raises(taper.Error, match="unknown processor 'vax'"):
        native.cross_compile("vax")


@pytest.mark.skipif(platform.machine() != "x86_64", reason="needs a host of the other kind")
def test_the_host_reads_and_refuses_a_saved_program(build):
    program = build(lambda x: x + 1, normal(3))
    with pytest.raises(taper.Error, match="compiled for aarch64, but this processor is x86_64"):
        taper.load(program.path)
