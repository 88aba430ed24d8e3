"""Branches, loops and sizes that depend on data, which cut a program into segments."""

import pytest
import torch

import taper
from tests.core.paths import parse, run

POSITIVES = """
func.func @main(%x: tensor<?xf32>) -> (tensor<?xf32>, i64, tensor<?xf32>) {
  %n = core.dim %x, 0 : tensor<?xf32>
  %zero = core.constant dense<0.0> : tensor<f32>
  %zeros = core.broadcast %zero [] sizes(%n) : tensor<f32> -> tensor<?xf32>
  %above = core.lt %zeros, %x : tensor<?xf32>
  %ones = core.cast %above : tensor<?xi1> -> tensor<?xsi64>
  %sum = core.reduce sum %ones [0] : tensor<?xsi64> -> tensor<si64>
  %count = core.to_scalar %sum : tensor<si64> -> index
  %number = core.to_scalar %sum : tensor<si64> -> i64
  %order = core.argsort descending %x axis 0 : tensor<?xf32> -> tensor<?xsi64>
  %first = core.slice %order[0] steps [1] sizes(%count) : tensor<?xsi64> -> tensor<?xsi64>
  %0 = core.gather %x[%first] axes [0] at 0 : tensor<?xf32>, tensor<?xsi64> -> tensor<?xf32>
  %1 = core.neg %x : tensor<?xf32>
  return %0, %number, %1 : tensor<?xf32>, i64, tensor<?xf32>
}
"""


@pytest.mark.parametrize("size", [0, 1, 2, 7, 64, 1001])
def test_a_size_that_depends_on_data(size):
    x = torch.randn(size, generator=torch.Generator().manual_seed(size))
    largest, count, negated = run(POSITIVES, "cpu", x)
    assert torch.equal(largest, x[x > 0].sort(descending=True).values)
    assert count == len(largest)
    assert torch.equal(negated, -x)


NESTED = """
func.func @main(%a: tensor<2x2xf32>, %b: tensor<2x2xf32>, %n: i64)
    -> (tensor<2x2xf32>, tensor<2x2xf32>, tensor<2x2xf32>) {
  %w = core.constant dense<[[1.0, 2.0], [0.0, -1.0]]> : tensor<2x2xf32>
  %turned = core.transpose %w [1, 0] : tensor<2x2xf32> -> tensor<2x2xf32>
  %outside = core.matmul %a, %w : tensor<2x2xf32>, tensor<2x2xf32> -> tensor<2x2xf32>
  %zero = arith.constant 0 : i64
  %one = arith.constant 1 : i64
  %two = arith.constant 2 : i64
  %0:3 = scf.for %i = %zero to %n step %one iter_args(%x = %a, %y = %b, %z = %b)
      -> (tensor<2x2xf32>, tensor<2x2xf32>, tensor<2x2xf32>) : i64 {
    %inner = scf.for %j = %zero to %i step %two iter_args(%u = %x) -> tensor<2x2xf32> : i64 {
      %product = core.matmul %u, %turned : tensor<2x2xf32>, tensor<2x2xf32> -> tensor<2x2xf32>
      %v = core.add %product, %outside : tensor<2x2xf32>
      scf.yield %v : tensor<2x2xf32>
    }
    %rest = arith.remsi %i, %two : i64
    %even = arith.cmpi eq, %rest, %zero : i64
    %chosen = scf.if %even -> tensor<2x2xf32> {
      scf.yield %inner : tensor<2x2xf32>
    } else {
      scf.yield %z : tensor<2x2xf32>
    }
    scf.yield %y, %chosen, %y : tensor<2x2xf32>, tensor<2x2xf32>, tensor<2x2xf32>
  }
  return %0#0, %0#1, %0#2 : tensor<2x2xf32>, tensor<2x2xf32>, tensor<2x2xf32>
}
"""


@pytest.mark.parametrize("count", [0, 1, 2, 7])
def test_nested_regions_exchange_and_repeat_their_values(count):
    a, b = torch.arange(8.0).view(2, 2, 2)
    w = torch.tensor([[1.0, 2.0], [0.0, -1.0]])
    x, y, z = a, b, b
    for i in range(count):
        for _ in range(0, i, 2):
            x = x @ w.T + a @ w
        x, y, z = y, z if i % 2 else x, y
    for actual, expected in zip(run(NESTED, "cpu", a, b, count), (x, y, z), strict=True):
        assert torch.equal(actual, expected)


ENDLESS = """
func.func @main(%x: tensor<si64>) -> tensor<si64> {
  %0 = scf.while (%y = %x) : (tensor<si64>) -> tensor<si64> {
    %true = arith.constant true
    scf.condition(%true) %y : tensor<si64>
  } do {
  ^bb0(%y: tensor<si64>):
    %value = core.to_scalar %y : tensor<si64> -> i64
    %limit = arith.constant 100 : i64
    %small = arith.cmpi slt, %value, %limit : i64
    core.assert %small, "{0} is too large"(%value : i64)
    %1 = core.add %y, %y : tensor<si64>
    scf.yield %1 : tensor<si64>
  }
  return %0 : tensor<si64>
}
"""


def test_a_failed_check_ends_a_loop():
    with pytest.raises(taper.Error, match="192 is too large"):
        run(ENDLESS, "cpu", torch.tensor(3))


def test_a_saved_program_keeps_its_control_flow(tmp_path):
    taper.compile(parse(POSITIVES)).save(tmp_path / "positives.taper")
    largest, *_ = taper.load(tmp_path / "positives.taper").call_flat([torch.tensor([1.0, -2, 3])])
    assert largest.tolist() == [3, 1]
