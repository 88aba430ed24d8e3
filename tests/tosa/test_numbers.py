"""Where TOSA's reciprocals, undefined cases and 32 bits could change a number."""

import itertools
import re
import warnings

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import taper
from tests.core.paths import parse
from tests.ops.harness import INF, NAN
from tests.tosa.test_export import validate

LOWEST, HIGHEST = -(2**63), 2**63 - 1


def export(function, *inputs, **options):
    """The module, and the export's warnings."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        module = taper.lower(function, inputs, to="tosa", options=options)
    return module, [str(each.message) for each in caught if "TOSA" in str(each.message)]


def assert_equal(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=0, atol=0, equal_nan=True)


def pairs(values, dtype=torch.float32):
    return torch.tensor(list(itertools.product(values, values)), dtype=dtype).T.contiguous()


#: No two share an op, so the correction of one cannot serve another.
ROUNDED = [
    lambda x: (x / x * 255).to(torch.uint8),
    lambda x: (x / 255 * 255).to(torch.uint8),
    lambda x: x / x >= 1,
    lambda x: (x / x).reshape(5, 51).clamp(0, 5).int(),
    lambda x: (x / x).sum().floor(),
    lambda x: (x / x).acos(),
    lambda x: (x * x).sqrt().int(),
    lambda x: torch.stack([2 * x, 3 * x, 6 * x]).norm(dim=0) == 7 * x,
    lambda x: F.avg_pool1d(x[:, None].repeat(1, 41), 41).int(),
    lambda x: F.avg_pool2d(x[:, None, None].repeat(1, 7, 7), 7, 3, 3).floor(),
]


def rounded(rows):
    return tuple(function(x) for function, x in zip(ROUNDED, rows, strict=True))


def rows_to_round():
    return torch.arange(1.0, 256.0).repeat(len(ROUNDED), 1)


def test_a_last_bit_does_not_change_an_integer():
    rows = rows_to_round()
    module, _ = export(rounded, rows)
    validate(module)
    assert_equal(taper.compile(module)(rows), rounded(rows))


def test_quotients_and_roots_round_as_in_pytorch():
    def function(x, y):
        return x / y, x / 3, x / -0.1, x.sqrt(), torch.zeros_like(y) / y

    torch.manual_seed(0)
    edges = pairs([0.0, -0.0, 2.0**-140, 1.0, -4.0, 2.0**127, INF, -INF, NAN])
    x, y = torch.cat([edges, torch.randn(2, 5000) * 10.0 ** torch.randint(-9, 9, (2, 5000))], 1)
    results = taper.compile(export(function, x, y)[0])(x, y)
    # Doubles round correctly, whichever vector code PyTorch has for floats.
    x, y = x.double(), y.double()
    wide = x / y, x / 3, x / torch.tensor(-0.1).item(), x.sqrt(), torch.zeros_like(y) / y
    for actual, expected in zip(results, wide, strict=True):
        assert_equal(actual, expected.float())
        assert_equal(actual.signbit()[expected == 0], expected.signbit()[expected == 0])


def test_softmax_norms_and_what_feeds_a_product_get_no_correction():
    def function(x):
        return F.layer_norm(x, (5,)) > 0, x.softmax(1).argmax(1), (x / x.sqrt()) @ x.T

    assert "tosa.abs" not in str(export(function, torch.ones(3, 5))[0])


def powers(operands):
    x, y = operands
    return x**y, x.exp2(), x**2.5, x**-3, x.log2()


def hard_powers():
    return pairs([0.0, -0.0, 0.5, 1.0, -1.0, 2.0, -2.0, 3.0, -3.0, -0.5, INF, -INF, NAN])


def wrapping(operands):
    x, y = operands
    divisor = torch.where((y == 0) | (y == -1), 2, y)
    return x + y, x - y, x * y, -x, x.abs(), x // divisor, x % divisor, x.fmod(divisor)


def hard_integers():
    return pairs([0, 1, -1, 5, -7, 2**30, 2**31 - 1, -(2**31), 1 - 2**31], torch.int32)


@pytest.mark.parametrize(("function", "make"), [(powers, hard_powers), (wrapping, hard_integers)])
def test_what_tosa_leaves_undefined(function, make):
    x = make()
    module, _ = export(function, x)
    validate(module)
    torch.testing.assert_close(taper.compile(module)(x), function(x), equal_nan=True)


def test_only_a_sum_that_can_overflow_is_made_to_wrap():
    x = torch.ones(3, dtype=torch.int32)
    assert "bitwise_xor" in str(export(lambda x: x + 1, x)[0])
    assert "bitwise_xor" not in str(export(lambda x: x.clamp(0, 9) + 1, x)[0])


def test_each_narrowing_on_the_way_is_in_one_warning():
    def function(n, x):
        wide = n.long()
        return (
            n.sum().float(),
            n.cumsum(0).float(),
            n.prod().float(),
            (wide * 100000).float(),
            (wide << 20).float(),
            (wide - wide.flip(0)).float(),
            x.long().float(),
            wide.masked_fill(n > 1, LOWEST).float(),
            wide == HIGHEST,
        )

    _, [message] = export(function, torch.ones(3, dtype=torch.int32), torch.ones(3))
    found = re.findall(r"test_numbers\.py:(\d+).*: an (i64 value|extreme)", message)
    first = function.__code__.co_firstlineno + 3
    kinds = ["i64 value"] * 7 + ["extreme"] * 2
    assert sorted((int(line), kind) for line, kind in found) == list(enumerate(kinds, first))


def test_what_provably_fits_gives_no_warning():
    def function(n, x):
        positions = (x > 0).cumsum(0) * 2 + torch.arange(3)
        unbounded = n.long().clamp(LOWEST, HIGHEST)
        return positions.float(), x[n], x.argmax().int(), (n.long() * 3).int(), unbounded.float()

    assert export(function, torch.ones(3, dtype=torch.int32), torch.ones(3))[1] == []


def test_a_constant_that_overflows_on_the_way_is_folded():
    def function(x):
        return x + (torch.arange(100) * 10**9 * 3).float() + torch.arange(100) * 10**9 // 10**8

    x = torch.zeros(100)
    module, messages = export(function, x)
    assert messages == []
    assert_equal(taper.compile(module)(x), function(x))


def test_a_double_that_becomes_infinite_is_named():
    x = torch.ones(3, dtype=torch.float64)
    _, [message] = export(lambda x: x.masked_fill(x > 1, -1e300), x, narrow_f64=True)
    assert re.search(r"test_numbers\.py.*an f64 constant becomes infinite", message)


def test_a_long_range_is_computed():
    def function(x):
        return x + torch.arange(70001, dtype=torch.int32)

    x = torch.tensor(3, dtype=torch.int32)
    assert_equal(taper.compile(export(function, x)[0])(x), function(x))


def source(body, result, resources=""):
    text = f"func.func @main() -> {result} {{\n{body}\nreturn %0 : {result}\n}}\n{resources}"
    return parse(text.replace("$T", result))


@pytest.mark.filterwarnings("ignore:.*the TOSA export narrows")
@pytest.mark.parametrize(
    ("body", "result"),
    [
        ("%0 = core.iota : $T", "tensor<2000000000xsi64>"),
        ("%0 = core.constant dense<1> : $T", "tensor<50000x50000xsi64>"),
    ],
)
def test_a_huge_constant_is_never_spelt_out(body, result):
    with pytest.raises(taper.UnsupportedError, match="level=none lifts"):
        taper.lower(source(body, result), to="tosa")
    module = taper.lower(source(body, result), to="tosa", options={"level": "none"})
    assert len(str(module)) < 10**6


SHORT = '{-# dialect_resources: { builtin: { w: "0x080000000100000000000000" } } #-}'


@pytest.mark.parametrize(
    ("body", "result", "message"),
    [
        ("%0 = core.iota : $T", "tensor<3000000000xsi64>", "cannot count up to 3000000000"),
        ("%0 = core.constant dense_resource<w> : $T", "tensor<4xsi64>", "has only 8 bytes"),
        ("%0 = core.constant dense_resource<w> : $T", "tensor<4xf32>", "has only 8 bytes"),
        ("%0 = arith.constant 1.0 : $T", "f80", "not one of core's"),
        (
            "%1 = core.constant dense<0.1> : tensor<50000x50000xf64>\n"
            "%0 = core.reduce sum %1 [0, 1] : tensor<50000x50000xf64> -> $T",
            "tensor<f64>",
            "no f64",
        ),
    ],
)
def test_a_refusal_gives_its_reason(body, result, message):
    with pytest.raises(taper.UnsupportedError, match=message):
        taper.lower(source(body, result, SHORT), to="tosa")


@pytest.mark.parametrize(
    ("x", "options", "remedy"),
    [
        (torch.ones(3).bfloat16(), {}, "add bf16 to the option extensions"),
        (torch.ones([3] * 7), {}, "the option level=none"),
        (torch.ones(3), {"profiles": ["pro_int"]}, "add pro_fp to the option profiles"),
    ],
)
def test_a_complaint_of_the_validator_names_its_remedy(x, options, remedy):
    model = nn.Sequential(nn.Linear(3, 3, dtype=x.dtype), nn.Tanh())
    with pytest.raises(taper.UnsupportedError, match=remedy) as raised:
        export(model, x, **options)
    assert "tosa.const" not in str(raised.value)


class Lookup(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("ids", torch.arange(100).flip(0))

    def forward(self, x):
        return x[self.ids]


def test_a_narrowed_weight_keeps_its_name():
    model = Lookup()
    _, weights = export(model, torch.ones(100))[0].split_weights()
    assert list(weights) == ["ids"]
    assert weights["ids"].tolist() == model.ids.tolist()
