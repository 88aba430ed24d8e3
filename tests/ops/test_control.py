"""Branches, loops and numbers that depend on data."""

import itertools

import pytest
import torch

import taper
from tests.ops import harness
from tests.ops.harness import PATHS, assert_same

TYPES = """
!V = !torch.vtensor<[3],f32>
!D = !torch.vtensor<[?],f32>
!S = !torch.vtensor<[],f32>
!L = !torch.vtensor<[],si64>
!B = !torch.vtensor<[],i1>
!I = !torch.int
"""
CONSTANTS = """
  %zero = torch.constant.int 0
  %one = torch.constant.int 1
  %most = torch.constant.int 9223372036854775807
  %true = torch.constant.bool true
  %none = torch.constant.none
"""
X = torch.tensor([1.0, -2.0, 4.0])


@pytest.fixture
def text(tmp_path):
    def write(source):
        path = tmp_path / "function.mlir"
        path.write_text(TYPES + source.replace("{\n", "{" + CONSTANTS, 1))
        return path

    return write


def build(source, path):
    """The options are TOSA's, for its loops and for a float that a loop carries."""
    return harness.build(source, path, extensions=["controlflow"], narrow_f64=True)


def paths(*, open_sizes):
    """TOSA cannot compute sizes, and XLA's cannot depend on data."""
    chosen = [each for each in PATHS if each != "stablehlo"] if open_sizes else [*PATHS, "tosa"]
    return pytest.mark.parametrize("path", chosen)


BRANCH = """
func.func @f(%x: !V, %y: !V, %flag: !B) -> (!V, !V, !V) {
  %holds = torch.aten.Bool.Tensor %flag : !B -> !torch.bool
  %0:3 = torch.prim.If %holds -> (!V, !V, !I) {
    %1 = torch.aten.tanh %x : !V -> !V
    torch.prim.If.yield %1, %x, %one : !V, !V, !I
  } else {
    %1 = torch.aten.neg %x : !V -> !V
    torch.prim.If.yield %1, %y, %zero : !V, !V, !I
  }
  %2 = torch.aten.mul.Scalar %x, %0#2 : !V, !I -> !V
  return %0#0, %0#1, %2 : !V, !V, !V
}"""


@paths(open_sizes=False)
def test_branch(text, path):
    run = build(text(BRANCH), path)
    assert_same(run(X, X + 1, torch.tensor(True)), [X.tanh(), X, X])
    assert_same(run(X, X + 1, torch.tensor(False)), [-X, X + 1, X * 0])


CHECKED = """
func.func @f(%x: !D, %index: !L, %flag: !B) -> (!D, !S) {
  %i = torch.aten.item %index : !L -> !I
  %holds = torch.aten.is_nonzero %flag : !B -> !torch.bool
  %0 = torch.prim.If %holds -> (!D) {
    %1 = torch.aten.select.int %x, %zero, %i : !D, !I, !I -> !S
    %2 = torch.aten.unsqueeze %1, %zero : !S, !I -> !torch.vtensor<[1],f32>
    %3 = torch.tensor_static_info_cast %2 : !torch.vtensor<[1],f32> to !D
    torch.prim.If.yield %3 : !D
  } else {
    %1 = torch.aten.slice.Tensor %x, %zero, %i, %none, %one : !D, !I, !I, !torch.none, !I -> !D
    torch.prim.If.yield %1 : !D
  }
  %4 = torch.aten.$AFTER -> !S
  return %0, %4 : !D, !S
}"""


@paths(open_sizes=True)
def test_branches_of_different_sizes_check_only_what_they_run(text, path):
    run = build(text(CHECKED.replace("$AFTER", "sum %0, %none : !D, !torch.none")), path)
    for index, flag in (1, True), (-1, True), (1, False), (7, False):
        chosen = X[index][None] if flag else X[index:]
        assert_same(run(X, torch.tensor(index), torch.tensor(flag)), [chosen, chosen.sum()])


@pytest.mark.parametrize("path", ["interpreter", "cpu"])
def test_a_check_in_a_branch_does_not_stand_for_one_after_it(text, path):
    run = build(text(CHECKED.replace("$AFTER", "select.int %x, %zero, %i : !D, !I, !I")), path)
    for flag in (True, False):
        with pytest.raises(taper.Error, match=r"aten.select.int: .*\b7\b"):
            run(X, torch.tensor(7), torch.tensor(flag))


COUNTED = """
func.func @f(%x: !V, %count: !L, %flag: !B) -> (!V, !V) {
  %n = torch.aten.Int.Tensor %count : !L -> !I
  %starts = torch.aten.Bool.Tensor %flag : !B -> !torch.bool
  %half = torch.constant.float 0.5
  %0:4 = torch.prim.Loop %n, %starts, init(%x, %zero, %half, %true) {
  ^bb0(%i: !I, %acc: !V, %total: !I, %scale: !torch.float, %even: !torch.bool):
    %1 = torch.prim.If %even -> (!V) {
      %2 = torch.aten.add.Tensor %acc, %x, %i : !V, !V, !I -> !V
      torch.prim.If.yield %2 : !V
    } else {
      %2 = torch.aten.mul.Scalar %acc, %scale : !V, !torch.float -> !V
      torch.prim.If.yield %2 : !V
    }
    %3 = torch.aten.add.int %total, %i : !I, !I -> !I
    %4 = torch.aten.mul.float %scale, %half : !torch.float, !torch.float -> !torch.float
    %5 = torch.aten.__not__ %even : !torch.bool -> !torch.bool
    torch.prim.Loop.condition %true, iter(%1, %3, %4, %5 : !V, !I, !torch.float, !torch.bool)
  } : (!I, !torch.bool, !V, !I, !torch.float, !torch.bool) -> (!V, !I, !torch.float, !torch.bool)
  %6 = torch.aten.add.Scalar %x, %0#1, %one : !V, !I, !I -> !V
  return %0#0, %6 : !V, !V
}"""


@paths(open_sizes=False)
def test_counted_loop(text, path):
    run = build(text(COUNTED), path)
    for count, starts in itertools.product((-1, 0, 1, 5), (True, False)):
        rounds, acc = range(count * starts), X
        for i in rounds:
            acc = acc * 0.5 ** (i + 1) if i % 2 else acc + i * X
        assert_same(run(X, torch.tensor(count), torch.tensor(starts)), [acc, X + sum(rounds)])


GROWING = """
func.func @f(%x: !V, %limit: !L, %count: !L) -> !D {
  %n = torch.aten.Int.Tensor %count : !L -> !I
  %bound = torch.aten.Int.Tensor %limit : !L -> !I
  %first = torch.aten.slice.Tensor %x, %zero, %zero, %one, %one : !V, !I, !I, !I, !I -> !D
  %0 = torch.prim.Loop $COUNT, %true, init(%first) {
  ^bb0(%i: !I, %acc: !D):
    %1 = torch.aten.add.Scalar %acc, %i, %one : !D, !I, !I -> !D
    %2 = torch.prim.ListConstruct %1, %x : (!D, !V) -> !torch.list<vtensor>
    %3 = torch.aten.cat %2, %zero : !torch.list<vtensor>, !I -> !D
    %4 = torch.aten.size.int %3, %zero : !D, !I -> !I
    %5 = torch.aten.lt.int %4, %bound : !I, !I -> !torch.bool
    torch.prim.Loop.condition $ON, iter(%3 : !D)
  } : (!I, !torch.bool, !D) -> !D
  return %0 : !D
}"""


@paths(open_sizes=True)
@pytest.mark.parametrize(("most", "goes_on"), [("%n", "%true"), ("%n", "%5"), ("%most", "%5")])
def test_loop_that_changes_a_size(text, path, most, goes_on):
    run = build(text(GROWING.replace("$COUNT", most).replace("$ON", goes_on)), path)
    for limit, count in (0, 3), (8, 0), (8, 2), (8, 5):
        acc = X[:1]
        for i in range(count) if most == "%n" else itertools.count():
            acc = torch.cat([acc + i, X])
            if goes_on != "%true" and len(acc) >= limit:
                break
        assert_same(run(X, torch.tensor(limit), torch.tensor(count)), [acc])


CONVERGING = """
func.func @f(%x: !V) -> !V {
  %0 = torch.prim.Loop %most, %true, init(%x) {
  ^bb0(%i: !I, %acc: !V):
    %1 = torch.aten.tanh %acc : !V -> !V
    %2 = torch.aten.max %1 : !V -> !S
    %half = torch.constant.float 0.5
    %3 = torch.aten.gt.Scalar %2, %half : !S, !torch.float -> !B
    %4 = torch.aten.Bool.Tensor %3 : !B -> !torch.bool
    torch.prim.Loop.condition %4, iter(%1 : !V)
  } : (!I, !torch.bool, !V) -> !V
  return %0 : !V
}"""


@paths(open_sizes=False)
def test_loop_on_a_condition_from_data(text, path):
    acc = X.tanh()
    while acc.max() > 0.5:
        acc = acc.tanh()
    assert_same(build(text(CONVERGING), path)(X), [acc])


NUMBERS = """
!M = !torch.vtensor<[2,1],f32>
!R = !torch.list<list<float>>
func.func @f(%a: !D, %b: !V, %m: !M) -> (!torch.bool, !I, !torch.float, !R) {
  %0 = torch.aten.equal %a, %b : !D, !V -> !torch.bool
  %1 = torch.aten.sum %b, %none : !V, !torch.none -> !S
  %2 = torch.aten.Int.Tensor %1 : !S -> !I
  %3 = torch.aten.FloatImplicit %1 : !S -> !torch.float
  %two = torch.constant.int 2
  %4 = torch.prim.tolist(%m, %two, %one) : !M, !I, !I -> !R
  return %0, %2, %3, %4 : !torch.bool, !I, !torch.float, !R
}"""


@pytest.mark.parametrize("path", ["interpreter", "cpu"])
def test_numbers_from_tensors(text, path):
    run = build(text(NUMBERS), path)
    b, m = X - 1.5, torch.tensor([[0.25], [-3.0]])
    for a in (b, X, b[:2], b[:1]):
        assert_same(run(a, b, m), [torch.equal(a, b), int(b.sum()), float(b.sum()), 0.25, -3.0])


def test_a_number_needs_one_element(text):
    source = """
    func.func @f(%x: !D) -> !torch.float {
      %0 = torch.aten.item %x : !D -> !torch.float
      return %0 : !torch.float
    }"""
    run = build(text(source), "interpreter")
    assert_same(run(X[1:2]), [-2.0])
    with pytest.raises(taper.Error, match=r"shape \[3\]; it must have one element"):
        run(X)


def first_rows(x, count):
    rows = count.item()
    torch._check(rows >= 0)
    torch._check(rows <= x.shape[0])
    return x[:rows] * 2, torch.ones(rows)


@paths(open_sizes=True)
@pytest.mark.parametrize("dtype", [torch.int64, torch.uint8])
def test_traced_item_as_a_size(path, dtype):
    x = torch.randn(4, 2)
    run = build(taper.fx.export_and_import(first_rows, x, torch.tensor(2, dtype=dtype)), path)
    for count in torch.tensor([0, 1, 4], dtype=dtype):
        assert_same(run(x, count), first_rows(x, count))
