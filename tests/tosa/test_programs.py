"""What TOSA has no op for: remainders, scalars, control flow, wide integers and dynamic sizes."""

import itertools

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import taper
from tests.core.paths import parse
from tests.ops.harness import INF, NAN, assert_same
from tests.tosa.runner import INT64, load, lower
from tests.tosa.test_export import Residual, export, validate

pytestmark = pytest.mark.filterwarnings("ignore:.*the TOSA export narrows")


def hard_remainders():
    """Every pair of some edges, and random bits, whose quotients are of every size."""
    edges = [0.0, -0.0, 1e-45, 3e-39, 0.1, 1.0, -3.0, 2.0**24 - 1, 2.0**24, -3.4e38, INF, NAN]
    torch.manual_seed(0)
    bits = torch.randint(-(2**31), 2**31, (20000, 2), dtype=torch.int32).view(torch.float32)
    pairs = torch.cat([torch.tensor(list(itertools.product(edges, edges))), bits])
    return pairs.T.contiguous().unbind()


def test_the_remainder_is_exact():
    x, y = hard_remainders()
    module = taper.lower(torch.fmod, (x, y), to="tosa")
    validate(module)
    # PyTorch's vector code overflows on a quotient beyond f32.
    actual, expected = taper.compile(module)(x, y), x.double().fmod(y.double()).float()
    torch.testing.assert_close(actual, expected, rtol=0, atol=0, equal_nan=True)
    assert torch.equal(actual.signbit()[expected == 0], expected.signbit()[expected == 0])


def test_empty_intermediates_vanish():
    def function(x):
        none = x[:, :0]
        return torch.cat([none, x], 1) + none.prod(1)[:, None] + none @ none.T + F.pad(none, (1, 2))

    export(function, torch.randn(3, 3))


def test_one_element_of_a_weight():
    weight = torch.arange(6.0).view(2, 3)
    export(lambda x: x * weight[1:, 2:] + weight[0, 1], torch.randn(3))


def test_empty_arguments_and_results_get_stand_ins():
    def function(x, none):
        return x[:0], x + none.sum(), none + 1

    inputs = torch.ones(3), torch.ones(2, 0, dtype=torch.uint8)
    with pytest.warns(UserWarning, match="stands for argument 'none', result 0, result 2"):
        module = taper.lower(function, inputs, to="tosa")
    torch.testing.assert_close(taper.compile(module)(*inputs), function(*inputs))


@pytest.mark.parametrize("accumulate", [False, True])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bool])
def test_a_scatter_of_few_rows_compares_only_its_indices(accumulate, dtype):
    cache, rows = (torch.randn(n, 3).relu().to(dtype) for n in (4096, 5))
    index = torch.tensor([7, 4095, 7, 0, 7])
    text = export(lambda x, i, y: x.index_put((i,), y, accumulate), cache, index, rows)
    assert "tosa.scatter" in text
    assert "4096x5" not in text


SCALARS = """
func.func @main(%x: tensor<4x9xf32>, %y: tensor<f32>, %a: i64, %b: i64)
    -> (tensor<4x3xf32>, i64, i64, i1) {
  %down = arith.floordivsi %a, %b : i64
  %up = arith.ceildivsi %a, %b : i64
  %size = math.absi %down : i64
  %start = arith.index_cast %size : i64 to index
  %part = core.slice %x[0, %start] steps [1, 2] : tensor<4x9xf32> -> tensor<4x3xf32>
  %wide = core.cast %y : tensor<f32> -> tensor<f64>
  %item = core.to_scalar %wide : tensor<f64> -> f64
  %half = arith.constant 0.5 : f64
  %large = arith.cmpf ogt, %item, %half : f64
  %0 = core.from_scalar %item : f64 -> tensor<f64>
  %1 = core.cast %0 : tensor<f64> -> tensor<f32>
  %2 = core.broadcast %1 [] : tensor<f32> -> tensor<4x3xf32>
  %3 = core.mul %part, %2 : tensor<4x3xf32>
  %4 = arith.select %large, %down, %a : i64
  return %3, %4, %up, %large : tensor<4x3xf32>, i64, i64, i1
}
"""


@pytest.mark.parametrize("options", [{}, INT64], ids=["i32", "i64"])
def test_scalars_and_offsets(options):
    run, x = load(parse(SCALARS), **options), torch.randn(4, 9)
    for a, b, y in itertools.product((-7, 0, 6, 7), (-2, 3), (0.25, 3.0)):
        part = x[:, abs(a // b) :: 2][:, :3]
        expected = [part * y, a // b if y > 0.5 else a, -(-a // b), y > 0.5]
        assert_same(run(x, torch.tensor(y), a, b), expected)


def test_a_scalar_that_needs_f64_is_refused():
    with pytest.raises(taper.UnsupportedError, match="no f64"):
        lower(parse(SCALARS.replace("0.5 : f64", "0.1 : f64")))


BITS = """
func.func @main(%x: tensor<3xsi32>) -> tensor<3xTO> {
  %0 = core.bitcast %x : tensor<3xsi32> -> tensor<3xTO>
  return %0 : tensor<3xTO>
}
"""


def test_only_integers_give_their_bits():
    x = torch.tensor([-1, 5, -(2**31)], dtype=torch.int32)
    assert_same(load(parse(BITS.replace("TO", "ui32")))(x), [x.view(torch.uint32)])
    with pytest.raises(taper.UnsupportedError, match="bits of a float"):
        lower(parse(BITS.replace("TO", "f32")))


def test_the_int64_extension_keeps_every_bit():
    def function(n, x):
        exact = n // 7, n * 3, n >> 33, n.cumsum(0), n.bool(), n.to(torch.int8), n[n % 5].amax()
        return *exact, n.float(), x.long(), x[n % 5]

    n = torch.tensor([2**60 + 2**36 + 1, -(2**55) - 1, 2**32, 2**40 + 2**16 + 1, -13, -(2**63)])
    x = torch.tensor([-2.5, 3e9, -7e18, 2.0**62, 0.9, 16777215.0])
    module = taper.lower(function, (n, x), to="tosa", options=INT64)
    validate(module)
    assert "source_type" not in str(module)
    torch.testing.assert_close(taper.compile(module)(n, x), function(n, x), rtol=0, atol=0)


def test_uint32_keeps_its_top_bit():
    def function(n, x):
        return n.float(), x.to(torch.uint32), n.long()

    inputs = torch.tensor([7, 2**31 + 129, 2**32 - 1], dtype=torch.uint32), torch.tensor([2.5, 4e9])
    module = taper.lower(function, inputs, to="tosa", options=INT64)
    torch.testing.assert_close(taper.compile(module)(*inputs), function(*inputs), rtol=0, atol=0)
    with pytest.raises(taper.UnsupportedError, match="needs TOSA's extension int64"):
        taper.lower(function, inputs, to="tosa")


BRANCH_IN_LOOP = """
func.func @main(%x: tensor<3xui8>, %y: tensor<3xui8>, %n: i64) -> tensor<3xui8> {
  %one = arith.constant 1 : i64
  %two = arith.constant 2 : i64
  %end = arith.constant 8 : i64
  %offsets = core.constant dense<[1, 2, 250]> : tensor<3xui8>
  %0 = scf.for %i = %one to BOUND step %two iter_args(%z = %x) -> tensor<3xui8> : i64 {
    %early = arith.cmpi slt, %i, %n : i64
    %1 = scf.if %early -> tensor<3xui8> {
      %2 = core.mul %z, %y : tensor<3xui8>
      scf.yield %2 : tensor<3xui8>
    } else {
      %2 = core.add %z, %offsets : tensor<3xui8>
      scf.yield %2 : tensor<3xui8>
    }
    scf.yield %1 : tensor<3xui8>
  }
  return %0 : tensor<3xui8>
}
"""


@pytest.mark.parametrize(
    ("bound", "extensions"), [("%end", []), ("%end", ["controlflow"]), ("%n", ["controlflow"])]
)
def test_branches_and_counted_loops(bound, extensions):
    module = lower(parse(BRANCH_IN_LOOP.replace("BOUND", bound)), extensions=extensions)
    validate(module)
    assert ("tosa.cond_if" in str(module)) == ("tosa.while_loop" in str(module)) == bool(extensions)
    program = taper.compile(module)
    x, y, offsets = torch.tensor([[1, 20, 200], [3, 5, 7], [1, 2, 250]], dtype=torch.uint8)
    for n in 0, 4, 9:
        expected = x
        for i in range(1, n if bound == "%n" else 8, 2):
            expected = expected * y if i < n else expected + offsets
        assert_same(program.call_flat([x, y, n]), [expected])


WHILE = """
func.func @main(%x: tensor<?xf32>, %limit: tensor<f32>) -> (tensor<?xf32>, tensor<f32>) {
  %0:2 = scf.while (%y = %x) : (tensor<?xf32>) -> (tensor<?xf32>, tensor<f32>) {
    %sum = core.reduce sum %y [0] : tensor<?xf32> -> tensor<f32>
    %below = core.lt %sum, %limit : tensor<f32>
    %more = core.to_scalar %below : tensor<i1> -> i1
    scf.condition(%more) %y, %sum : tensor<?xf32>, tensor<f32>
  } do {
  ^bb0(%y: tensor<?xf32>, %sum: tensor<f32>):
    %1 = core.add %y, %x : tensor<?xf32>
    scf.yield %1 : tensor<?xf32>
  }
  return %0#0, %0#1 : tensor<?xf32>, tensor<f32>
}
"""


def test_a_loop_on_a_condition():
    run, x = load(parse(WHILE), extensions=["controlflow"]), torch.tensor([1.0, 2.0])
    for limit, times in (0.0, 1), (10.0, 4):
        assert_same(run(x, torch.tensor(limit)), [x * times, x.sum() * times])


@pytest.mark.parametrize(
    "text", [WHILE, BRANCH_IN_LOOP.replace("BOUND", "%n")], ids=["while", "for"]
)
def test_a_loop_names_its_extension(text):
    with pytest.raises(taper.UnsupportedError, match="needs TOSA's extension controlflow"):
        lower(parse(text))


def mixture(x):
    rows = torch.cat([x.cumsum(1), torch.ones_like(x), F.pad(x, (1, 1), "reflect")], 1)
    return rows[:, ::2].atan(), x.mean(0), x.T @ x, x.flatten().flip(0), x[-1]


BATCHED = {
    "cnn": lambda: (Residual().eval(), (3, 32, 32)),
    "mlp": lambda: (
        nn.Sequential(nn.Linear(4, 6), nn.GELU(), nn.LayerNorm(6), nn.Softmax(-1)),
        (3, 4),
    ),
    "mixture": lambda: (mixture, (5,)),
}
BATCH = ({0: torch.export.Dim.DYNAMIC},)


@pytest.mark.parametrize("name", BATCHED)
@torch.no_grad()
def test_a_dynamic_batch(name):
    torch.manual_seed(0)
    model, shape = BATCHED[name]()
    inputs = (torch.randn(2, *shape),)
    module = taper.lower(model, inputs, to="tosa", dynamic_shapes=BATCH, options={"level": "none"})
    validate(module)
    program = taper.compile(module)
    for batch in 2, 3:
        x = torch.randn(batch, *shape)
        torch.testing.assert_close(program(x), model(x), rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: x.cumsum(0), r"aten\.cumsum.*cannot state core\.scan"),
        (lambda x: x[1:], r"aten\.slice.*cannot slice to a dynamic size"),
        (lambda x: x + torch.arange(x.shape[0]), r"aten\.arange.*cannot count up to"),
    ],
)
def test_what_a_dynamic_size_rules_out_is_named(function, message):
    core = taper.lower(function, (torch.ones(4),), to="core", dynamic_shapes=BATCH)
    with pytest.raises(taper.UnsupportedError, match=rf"test_programs\.py.*{message}"):
        lower(core)
