"""Scalars, checks, composites and control flow."""

import math

import pytest
import torch

import taper
from tests.core.paths import EXACT_PATHS, parse, run

SCALARS = """
func.func @main(%x: tensor<?xf32>, %n: i64, %r: f64, %flag: i1)
    -> (tensor<si64>, tensor<f64>, tensor<i1>, i64, f64, i1) {
  %size = core.dim %x, 0 : tensor<?xf32>
  %count = arith.index_cast %size : index to i64
  %quotient = arith.floordivsi %n, %count : i64
  %root = math.sqrt %r : f64
  %less = arith.cmpi slt, %n, %count : i64
  %0 = core.from_scalar %size : index -> tensor<si64>
  %1 = core.from_scalar %r : f64 -> tensor<f64>
  %2 = core.from_scalar %flag : i1 -> tensor<i1>
  return %0, %1, %2, %quotient, %root, %less : tensor<si64>, tensor<f64>, tensor<i1>, i64, f64, i1
}
"""


def test_scalars(path):
    results = [x.item() for x in run(SCALARS, path, torch.ones(3), -7, 6.25, True)]
    assert results == [3, 6.25, True, -3, 2.5, True]
    *results, root, less = (x.item() for x in run(SCALARS, path, torch.ones(1), 2**40, -1.0, False))
    assert results == [1, -1.0, False, 2**40]
    assert math.isnan(root)
    assert not less


READS = """
func.func @main(%n: tensor<si64>, %r: tensor<f64>, %flag: tensor<i1>) -> (i64, f64, i1) {
  %0 = core.neg %n : tensor<si64>
  %1 = core.to_scalar %0 : tensor<si64> -> i64
  %2 = core.to_scalar %r : tensor<f64> -> f64
  %3 = core.to_scalar %flag : tensor<i1> -> i1
  return %1, %2, %3 : i64, f64, i1
}
"""


def test_scalars_from_tensors(path):
    arguments = torch.tensor(2**40), torch.tensor(0.1, dtype=torch.float64), torch.tensor(True)
    assert [x.item() for x in run(READS, path, *arguments)] == [-(2**40), 0.1, True]


#: Keeps the elements below a limit, then drops leading ones while their sum exceeds it.
SIZES_FROM_DATA = """
func.func @main(%x: tensor<?xf32>, %limit: tensor<f32>) -> (tensor<?xf32>, tensor<?xf32>) {
  %n = core.dim %x, 0 : tensor<?xf32>
  %limits = core.broadcast %limit [] sizes(%n) : tensor<f32> -> tensor<?xf32>
  %below = core.lt %x, %limits : tensor<?xf32>
  %ones = core.cast %below : tensor<?xi1> -> tensor<?xsi64>
  %total = core.reduce sum %ones [0] : tensor<?xsi64> -> tensor<si64>
  %count = core.to_scalar %total : tensor<si64> -> index
  %order = core.argsort descending %below axis 0 : tensor<?xi1> -> tensor<?xsi64>
  %first = core.slice %order[0] steps [1] sizes(%count) : tensor<?xsi64> -> tensor<?xsi64>
  %kept = core.gather %x[%first] axes [0] at 0 : tensor<?xf32>, tensor<?xsi64> -> tensor<?xf32>
  %rest = scf.while (%y = %kept) : (tensor<?xf32>) -> tensor<?xf32> {
    %sum = core.reduce sum %y [0] : tensor<?xf32> -> tensor<f32>
    %over = core.lt %limit, %sum : tensor<f32>
    %more = core.to_scalar %over : tensor<i1> -> i1
    scf.condition(%more) %y : tensor<?xf32>
  } do {
  ^bb0(%y: tensor<?xf32>):
    %size = core.dim %y, 0 : tensor<?xf32>
    %one = arith.constant 1 : index
    %fewer = arith.subi %size, %one : index
    %0 = core.slice %y[1] steps [1] sizes(%fewer) : tensor<?xf32> -> tensor<?xf32>
    scf.yield %0 : tensor<?xf32>
  }
  %left = core.dim %rest, 0 : tensor<?xf32>
  %same = arith.cmpi eq, %left, %count : index
  %chosen = scf.if %same -> tensor<?xf32> {
    scf.yield %x : tensor<?xf32>
  } else {
    %both = arith.addi %left, %count : index
    %0 = core.concat %rest, %kept axis 0 sizes(%both)
        : tensor<?xf32>, tensor<?xf32> -> tensor<?xf32>
    scf.yield %0 : tensor<?xf32>
  }
  return %kept, %chosen : tensor<?xf32>, tensor<?xf32>
}
"""


@pytest.mark.parametrize("path", ["interpreter", "linalg"])
@pytest.mark.parametrize("limit", [0.0, 1.5, 4.5, 100.0])
def test_sizes_from_data(path, limit):
    x = torch.tensor([3.0, 9, 1, 4, 7, 2])
    kept = rest = x[x < limit]
    while rest.sum() > limit:
        rest = rest[1:]
    expected = [kept, x if len(rest) == len(kept) else torch.cat([rest, kept])]
    torch.testing.assert_close(run(SIZES_FROM_DATA, path, x, torch.tensor(limit)), expected)


CHECKS = """
func.func @main(%x: tensor<?xsi64>, %limit: i64) -> tensor<?xsi64> {
  %zero = arith.constant 0 : i64
  %positive = arith.cmpi sgt, %limit, %zero : i64
  core.assert %positive, "limit {0} is not in {1, 2, ...}"(%limit : i64) loc("model.py":3:1)
  %n = core.dim %x, 0 : tensor<?xsi64>
  %0 = core.from_scalar %limit : i64 -> tensor<si64>
  %1 = core.broadcast %0 [] sizes(%n) : tensor<si64> -> tensor<?xsi64>
  %valid = core.lt %x, %1 : tensor<?xsi64>
  %2 = core.guard %x, %valid, "{0} is not below {1}"(%limit : i64) : tensor<?xsi64>
      loc("model.py":4:1)
  %3 = core.neg %2 : tensor<?xsi64>
  return %3 : tensor<?xsi64>
}
"""


@pytest.mark.parametrize("path", EXACT_PATHS)
def test_a_failed_check_names_its_line_and_values(path):
    def shown(value):
        return r"\?" if path == "linalg" else value

    x = torch.arange(37)
    with pytest.raises(
        taper.Error, match=rf"model.py:3.*limit {shown(-2)} is not in {{1, 2, ...}}"
    ):
        run(CHECKS, path, x, -2)
    with pytest.raises(taper.Error, match=rf"model.py:4.*{shown(36)} is not below {shown(36)}"):
        run(CHECKS, path, x, 36)
    assert torch.equal(run(CHECKS, path, x, 37)[0], -x)


COMPOSITE = """
func.func @main(%x: tensor<?xf32>, %r: f64) -> (tensor<?xf32>, tensor<f32>) {
  %0:2 = core.composite "outer"(%x, %r) {} : (tensor<?xf32>, f64) -> (tensor<?xf32>, tensor<f32>) {
  ^bb0(%y: tensor<?xf32>, %s: f64):
    %1 = core.composite "inner"(%y) {} : (tensor<?xf32>) -> tensor<?xf32> {
    ^bb0(%z: tensor<?xf32>):
      %2 = core.mul %z, %z : tensor<?xf32>
      core.yield %2 : tensor<?xf32>
    }
    %3 = core.from_scalar %s : f64 -> tensor<f64>
    %4 = core.cast %3 : tensor<f64> -> tensor<f32>
    core.yield %1, %4 : tensor<?xf32>, tensor<f32>
  }
  %5 = core.neg %0#0 : tensor<?xf32>
  return %5, %0#1 : tensor<?xf32>, tensor<f32>
}
"""


def test_an_unknown_composite_means_its_body(path):
    x = torch.arange(5.0)
    squares, scalar = run(COMPOSITE, path, x, 0.5)
    assert torch.equal(squares, -x * x)
    assert scalar.item() == 0.5


CONTROL_FLOW = """
func.func @main(%x: tensor<?xui8>, %n: i64, %flag: i1) -> (tensor<?xui8>, tensor<?xui8>) {
  %zero = arith.constant 0 : i64
  %one = arith.constant 1 : i64
  %grown = scf.for %i = %zero to %n step %one iter_args(%y = %x) -> tensor<?xui8> : i64 {
    %size = core.dim %y, 0 : tensor<?xui8>
    %twice = arith.addi %size, %size : index
    %0 = core.not %y : tensor<?xui8>
    %1 = core.concat %y, %0 axis 0 sizes(%twice) : tensor<?xui8>, tensor<?xui8> -> tensor<?xui8>
    scf.yield %1 : tensor<?xui8>
  }
  %left, %doubled = scf.while (%k = %n, %y = %x) : (i64, tensor<?xui8>) -> (i64, tensor<?xui8>) {
    %more = arith.cmpi sgt, %k, %zero : i64
    scf.condition(%more) %k, %y : i64, tensor<?xui8>
  } do {
  ^bb0(%k: i64, %y: tensor<?xui8>):
    %fewer = arith.subi %k, %one : i64
    %0 = core.add %y, %y : tensor<?xui8>
    scf.yield %fewer, %0 : i64, tensor<?xui8>
  }
  %chosen = scf.if %flag -> tensor<?xui8> {
    %0 = core.max %doubled, %x : tensor<?xui8>
    scf.yield %0 : tensor<?xui8>
  } else {
    scf.yield %doubled : tensor<?xui8>
  }
  return %grown, %chosen : tensor<?xui8>, tensor<?xui8>
}
"""


@pytest.mark.parametrize("path", EXACT_PATHS)
@pytest.mark.parametrize(("count", "flag"), [(0, False), (3, False), (3, True)])
def test_control_flow(path, count, flag):
    x = grown = doubled = torch.tensor([1, 20, 200], dtype=torch.uint8)
    for _ in range(count):
        grown, doubled = torch.cat([grown, ~grown]), doubled + doubled
    results = run(CONTROL_FLOW, path, x, count, flag)
    assert torch.equal(results[0], grown)
    assert torch.equal(results[1], torch.maximum(doubled, x) if flag else doubled)


@pytest.mark.parametrize(
    ("op", "size", "message"),
    [
        ("core.add %x, %y : tensor<?xf32>", 0, "same type"),
        ("core.reshape %x sizes(%n) : tensor<?xf32> -> tensor<?xf32>", 4, r"\(C2\)"),
        ("core.reshape %x sizes(%n) : tensor<?xf32> -> tensor<?xf32>", -3, "negative size -3"),
        ("core.broadcast %y [0] sizes(%n) : tensor<?xf32> -> tensor<?xf32>", 3, "never stretches"),
        ("core.slice %x[%n] steps [1] sizes(%n) : tensor<?xf32> -> tensor<?xf32>", 2, r"\(C3\)"),
        ("core.pad reflect %x[0] sizes(%n) : tensor<?xf32> -> tensor<?xf32>", 6, r"\(C4\)"),
    ],
)
def test_the_interpreter_checks_what_the_verifier_could_not(op, size, message):
    text = f"""
    func.func @main(%x: tensor<?xf32>, %y: tensor<?xf32>, %size: i64) -> tensor<?xf32> {{
      %n = arith.index_cast %size : i64 to index
      %0 = {op}
      return %0 : tensor<?xf32>
    }}"""
    with pytest.raises(taper.Error, match=message):
        run(text, "interpreter", torch.ones(3), torch.ones(1), size)


def test_the_interpreter_checks_its_arguments():
    with pytest.raises(taper.Error, match="expected 2 arguments, but got 1"):
        run(COMPOSITE, "interpreter", torch.ones(3))
    with pytest.raises(taper.Error, match=r"argument 0 must be 'tensor<\?xf32>', not .*3x1xf32"):
        run(COMPOSITE, "interpreter", torch.ones(3, 1), 0.5)


@pytest.mark.parametrize("path", EXACT_PATHS)
def test_a_weight_without_data_is_an_error(path):
    text = """
    func.func @main() -> tensor<2xf32> {
      %0 = core.constant dense_resource<elided> : tensor<2xf32>
      return %0 : tensor<2xf32>
    }"""
    with pytest.raises(taper.Error, match="weight"):
        run(text, path)


@pytest.mark.parametrize(
    ("body", "error", "message"),
    [
        (
            "%0 = tensor.expand_shape %x [[0, 1]] output_shape [%n, %n]"
            " : tensor<?xf32> into tensor<?x?xf32>",
            taper.UnsupportedError,
            "one axis to two dynamic ones",
        ),
        (
            "%e = tensor.empty(%n, %n) : tensor<?x?xf32>  %0 = math.exp %e : tensor<?x?xf32>",
            taper.Error,
            "math.exp works on tensors outside a Linalg op",
        ),
    ],
)
def test_linalg_that_upstream_cannot_lower(body, error, message):
    text = f"""
    func.func @main(%x: tensor<?xf32>, %n: index) -> tensor<?x?xf32> {{
      {body}
      return %0 : tensor<?x?xf32>
    }}"""
    with pytest.raises(error, match=message):
        taper.compile(parse(text))


def test_the_export_reports_branches():
    text = """
    func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
      cf.br ^next
    ^next:
      %0 = core.neg %x : tensor<2xf32>
      return %0 : tensor<2xf32>
    }"""
    with pytest.raises(taper.UnsupportedError, match="use scf"):
        taper.lower(parse(text), to="linalg")
